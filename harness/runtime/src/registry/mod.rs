//! The registry of tests, probes and hooks: the static data that the macros emit and `inventory`
//! collects, plus rustc's own list of tests.
//!
//! The types are `pub` only so that macro output can name them. Each `Declared…` type has
//! an owned, serializable counterpart in `model`. The statics are private to this crate.

mod built_in;
mod defaults;
mod manifest;
mod params;
mod spares;
mod values;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) use self::built_in::panics_abort;
pub use self::built_in::{Bencher, Panics, adopt};
pub(crate) use self::manifest::{manifest, probes, providers};
pub use self::params::{NameByDebug, NameByDisplay, Named, Param};
pub(crate) use self::params::{Params, ParamsBody};
pub(crate) use self::spares::Spares;
pub use self::spares::{KeepNothing, KeepVec, List};
pub use self::values::{HookValue, ProbeValue, ProviderValue};
use crate::environment::Edit;
use crate::model::{
    ById, Class, Compiled, Count, Device, Exports, Fact, Kind, Outcome, Sibling, Stage, TestIndex,
};

inventory::collect!(DeclaredTest);
inventory::collect!(Defaults);
inventory::collect!(DeclaredProbe);
inventory::collect!(DeclaredProvider);
inventory::collect!(DeclaredHook);
inventory::collect!(Around);
inventory::collect!(TestCrate);

// These lists have the same order in every process of one binary, so an index identifies an item.
pub(crate) static TESTS: LazyLock<ById<TestIndex, &DeclaredTest>> = LazyLock::new(|| {
    let mut tests = collect();
    tests.extend(built_in::tests());
    tests.into()
});
pub(crate) static PROBES: LazyLock<Vec<&DeclaredProbe>> = LazyLock::new(collect);

pub(crate) static PROVIDERS: LazyLock<Vec<&DeclaredProvider>> = LazyLock::new(collect);

/// Returns all registered items of type `T`. In rustdoc's runner it returns none, because what a
/// doctest declares is only an example and must not join the run.
fn collect<T: inventory::Collect>() -> Vec<&'static T> {
    if built_in::has_doctests() { Vec::new() } else { inventory::iter::<T>.into_iter().collect() }
}

/// Describes the crate whose tests rustc listed. The first hwtest macro in that crate registers it.
pub struct TestCrate {
    pub describe: fn() -> Compiled,
}

pub fn test_crate() -> Option<Compiled> {
    collect::<TestCrate>().first().map(|it| (it.describe)())
}

/// Returns the set-up or the teardown functions, in source order.
pub(crate) fn hooks(stage: Stage) -> Vec<&'static DeclaredHook> {
    let mut hooks = collect::<DeclaredHook>();
    hooks.retain(|hook| hook.stage == stage);
    hooks.sort_by_key(|hook| hook.place);
    hooks
}

/// Returns the `#[around_each]` functions that apply to a test, outermost first.
pub(crate) fn around(test: TestIndex) -> Vec<&'static Around> {
    static ALL: LazyLock<Vec<&Around>> = LazyLock::new(|| {
        let mut all = collect::<Around>();
        all.sort_by_key(|hook| (hook.module.len(), hook.place));
        all
    });
    if ALL.is_empty() {
        return Vec::new();
    }
    let (path, is_built_in) = (TESTS[test].path, test.0 >= TESTS.len() - built_in::tests().len());
    let applies = |hook: &&Around| {
        let module = format!("{}::", hook.module);
        match module.split_once("::") {
            Some((_crate, within)) if is_built_in => hook.has_harness && path.starts_with(within),
            _ => path.starts_with(&module),
        }
    };
    ALL.iter().copied().filter(applies).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeclaredPlace {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

/// Text from an attribute that is parsed only at run time, with its source location.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredText {
    pub text: &'static str,
    pub place: DeclaredPlace,
}

/// A test function, with its generics filled in.
pub struct DeclaredTest {
    /// `crate::module::function`, or for a test of rustc's list `module::function`.
    pub path: &'static str,
    /// The name of each generic parameter, and the name of its argument.
    pub types: &'static [(&'static str, &'static str)],
    pub place: DeclaredPlace,
    pub attrs: &'static [Attr],
    pub body: DeclaredBody,
}

/// A test's function, by its signature.
pub enum DeclaredBody {
    Unit(fn()),
    Returns(fn() -> ExitCode),
    Bench(fn(&mut Bencher) -> ExitCode),
    /// A doctest from rustdoc's runner. As in libtest, a failing exit code counts as a panic.
    Doctest {
        run: fn() -> ExitCode,
        is_only_compiled: bool,
    },
    Params(ParamsBody),
    #[cfg(feature = "trials")]
    Trials(fn() -> Vec<libtest_mimic::Trial>),
}

/// Attributes that all tests under the path `module` inherit.
pub struct Defaults {
    pub module: &'static str,
    /// Whether `module` is really a function's path. Another macro may turn that function into a
    /// test or a module of tests.
    pub is_function: bool,
    /// Whether the defaults are in the crate whose tests rustc listed.
    pub has_harness: bool,
    pub place: DeclaredPlace,
    pub attrs: &'static [Attr],
}

/// An attribute as the macros emit it: the constant form of `model::Attribute`.
pub enum Attr {
    Class(Class),
    Gpu(DeclaredGpu),
    NoGpu,
    Env {
        changes: &'static [EnvEdit],
        when: Option<DeclaredText>,
    },
    Variants(&'static [Variant]),
    Requires {
        condition: DeclaredText,
        reason: Option<&'static str>,
    },
    Xfail {
        when: Option<DeclaredText>,
        reason: Option<&'static str>,
        matches: Option<DeclaredText>,
        strict: bool,
    },
    Tags(&'static [&'static str]),
    Timeout(Duration),
    Retries(u32),
    Cpus(u32),
    Alone,
    Locks(&'static [&'static str]),
    SharedLocks(&'static [&'static str]),
    Isolated {
        main_thread: bool,
    },
    DependsOn {
        from: &'static str,
        paths: &'static [DeclaredText],
    },
    Mpi {
        ranks: &'static [u32],
        is_list: bool,
        optional: bool,
    },
    Preserve(&'static [&'static str]),
    Wrap(&'static [&'static str]),
    Agree(AgreementBody),
    Ignore(Option<&'static str>),
    ShouldPanic(Option<&'static str>),
}

#[derive(Clone, Copy)]
pub struct DeclaredGpu {
    pub count: Count,
    pub when: Option<DeclaredText>,
    pub shared: bool,
    pub from: Option<(PathOf, DeclaredPlace)>,
    pub memory: Option<DeclaredText>,
    pub each: bool,
    pub also_cpu: bool,
}

/// The body of an `::agreement` instance, which compares the siblings' values. `#[agree]` supplies
/// the pointer, so that only binaries with such a test link the comparison code.
pub(crate) type AgreementBody = fn(&[Sibling]) -> Outcome;

/// Returns the path of a function, which cannot be computed in a constant.
type PathOf = fn() -> &'static str;

/// An environment variable's name, the operation on it, and the operand.
pub(crate) type EnvEdit = (&'static str, Edit, &'static str);

/// A named set of changes to the environment, made by `variant!` so that several
/// files can share it.
///
/// ```
/// const EAGER: hwtest::Variant = hwtest::variant!(eager("XLA_USE_EAGER_DEBUG_MODE=1"));
///
/// #[hwtest::variants(default, EAGER)]
/// fn add() {}
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub(crate) name: &'static str,
    pub(crate) changes: &'static [EnvEdit],
}

pub const fn variant(name: &'static str, changes: &'static [EnvEdit]) -> Variant {
    Variant { name, changes }
}

/// A `#[probe]` function.
pub struct DeclaredProbe {
    pub name: &'static str,
    pub place: DeclaredPlace,
    pub kind: Kind,
    pub run: fn() -> Result<Option<Fact>, String>,
}

/// A set-up or teardown function.
pub struct DeclaredHook {
    pub stage: Stage,
    pub name: &'static str,
    pub place: DeclaredPlace,
    pub run: fn() -> Result<Exports, String>,
}

/// A `#[provider]` function.
pub struct DeclaredProvider {
    pub name: &'static str,
    pub place: DeclaredPlace,
    pub run: fn() -> Result<Vec<Device>, String>,
}

/// An `#[around_each]` function, which wraps the tests under `module`.
pub struct Around {
    pub name: &'static str,
    pub module: &'static str,
    /// Whether the function is in the crate whose tests rustc listed.
    pub has_harness: bool,
    pub place: DeclaredPlace,
    pub run: fn(AssertUnwindSafe<&mut dyn FnMut()>),
}
