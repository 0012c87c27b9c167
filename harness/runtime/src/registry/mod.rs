//! What the macros declared, which `inventory` gathers; rustc's own list; and the manifest made of both.
//! The items are `pub` only for the macros' sake, and the statics are private to this crate.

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

inventory::collect!(Test);
inventory::collect!(Defaults);
inventory::collect!(Probe);
inventory::collect!(Provider);
inventory::collect!(Hook);
inventory::collect!(Around);
inventory::collect!(TestCrate);

// Every process of one binary finds these in the same order.
pub(crate) static TESTS: LazyLock<ById<TestIndex, &Test>> = LazyLock::new(|| {
    let mut tests = collect();
    tests.extend(built_in::tests());
    tests.into()
});
pub(crate) static PROBES: LazyLock<Vec<&Probe>> = LazyLock::new(collect);

pub(crate) static PROVIDERS: LazyLock<Vec<&Provider>> = LazyLock::new(collect);

/// What a doctest declares is an example, and no part of the run of rustdoc's runner.
fn collect<T: inventory::Collect>() -> Vec<&'static T> {
    if built_in::has_doctests() { Vec::new() } else { inventory::iter::<T>.into_iter().collect() }
}

/// Describes the crate that rustc's list is of. hwtest's first macro in that crate declares it.
pub struct TestCrate {
    pub describe: fn() -> Compiled,
}

pub fn test_crate() -> Option<Compiled> {
    collect::<TestCrate>().first().map(|it| (it.describe)())
}

/// In the order of the source.
pub(crate) fn hooks(stage: Stage) -> Vec<&'static Hook> {
    let mut hooks = collect::<Hook>();
    hooks.retain(|hook| hook.stage == stage);
    hooks.sort_by_key(|hook| hook.place);
    hooks
}

/// The `#[around_each]` functions of a test, outermost first.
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
pub struct Place {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

/// Text from an attribute that is understood only at run time, and where it stands.
#[derive(Clone, Copy, Debug)]
pub struct Quoted {
    pub text: &'static str,
    pub place: Place,
}

/// A test function, with its generics filled in.
pub struct Test {
    /// `crate::module::function`, or for a test of rustc's list `module::function`.
    pub path: &'static str,
    /// Each generic, and the name of what it is filled in with.
    pub types: &'static [(&'static str, &'static str)],
    pub place: Place,
    pub attrs: &'static [Attr],
    pub body: Body,
}

pub enum Body {
    Unit(fn()),
    Returns(fn() -> ExitCode),
    Bench(fn(&mut Bencher) -> ExitCode),
    /// rustdoc's runner makes these. As in libtest, a failing exit code counts as a panic.
    Doctest {
        run: fn() -> ExitCode,
        is_only_compiled: bool,
    },
    Params(ParamsBody),
    #[cfg(feature = "trials")]
    Trials(fn() -> Vec<libtest_mimic::Trial>),
}

pub struct Defaults {
    pub module: &'static str,
    /// Whether that is a function's path, of which a macro may make a test or a module of tests.
    pub is_function: bool,
    /// Whether it stands in the crate that rustc's list is of.
    pub has_harness: bool,
    pub place: Place,
    pub attrs: &'static [Attr],
}

pub enum Attr {
    Class(Class),
    Gpu(Gpu),
    NoGpu,
    Env {
        changes: &'static [Change],
        when: Option<Quoted>,
    },
    Variants(&'static [Variant]),
    Requires {
        condition: Quoted,
        reason: Option<&'static str>,
    },
    Xfail {
        when: Option<Quoted>,
        reason: Option<&'static str>,
        matches: Option<Quoted>,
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
        paths: &'static [Quoted],
    },
    Mpi {
        ranks: &'static [u32],
        is_list: bool,
        optional: bool,
    },
    Preserve(&'static [&'static str]),
    Wrap(&'static [&'static str]),
    Agree(Judge),
    Ignore(Option<&'static str>),
    ShouldPanic(Option<&'static str>),
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub count: Count,
    pub when: Option<Quoted>,
    pub shared: bool,
    pub from: Option<(PathOf, Place)>,
    pub memory: Option<Quoted>,
    pub each: bool,
    pub also_cpu: bool,
}

/// The body of an `::agreement` instance. The attribute names it, so that only a
/// binary with such a test links it.
pub(crate) type Judge = fn(&[Sibling]) -> Outcome;

/// Gives the path of a function, which no constant can.
type PathOf = fn() -> &'static str;

/// A variable's name, what to do to it, and with which text.
pub(crate) type Change = (&'static str, Edit, &'static str);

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
    pub(crate) changes: &'static [Change],
}

pub const fn variant(name: &'static str, changes: &'static [Change]) -> Variant {
    Variant { name, changes }
}

pub struct Probe {
    pub name: &'static str,
    pub place: Place,
    pub kind: Kind,
    pub run: fn() -> Result<Option<Fact>, String>,
}

pub struct Hook {
    pub stage: Stage,
    pub name: &'static str,
    pub place: Place,
    pub run: fn() -> Result<Exports, String>,
}

pub struct Provider {
    pub name: &'static str,
    pub place: Place,
    pub run: fn() -> Result<Vec<Device>, String>,
}

pub struct Around {
    pub name: &'static str,
    pub module: &'static str,
    /// Whether it stands in the crate that rustc's list is of.
    pub has_harness: bool,
    pub place: Place,
    pub run: fn(AssertUnwindSafe<&mut dyn FnMut()>),
}
