//! What the macros declared, which `inventory` gathers; rustc's own list; and the manifest made of both.
//! Only this module and `worker` touch the statics.
//!
//! The items are `pub` only for the macros' sake, and reach them through `__private`.

#![allow(missing_docs, reason = "the few items that users see have theirs")]

mod built_in;
mod defaults;
mod expand;
mod manifest;
mod package;
mod params;
mod spares;
mod target;
mod values;

use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use libtest_mimic::Trial;

pub use self::built_in::{Bencher, Panics};
pub(crate) use self::built_in::{adopt, panics_abort};
pub(crate) use self::manifest::{manifest, probes};
pub(crate) use self::package::find_target;
pub use self::params::{NameByDebug, NameByDisplay, Named, Param};
pub(crate) use self::params::{Params, ParamsBody};
pub(crate) use self::spares::Spares;
pub use self::spares::{KeepNothing, KeepVec, List};
pub use self::target::Target;

pub use self::values::{HookValue, ProbeValue};
use crate::model::{ById, Class, Exports, Fact, Kind, Mpi, Stage, TestIndex};

inventory::collect!(Test);
inventory::collect!(Defaults);
inventory::collect!(Probe);
inventory::collect!(Hook);

// Every process of one binary finds these in the same order.
pub(crate) static TESTS: LazyLock<ById<TestIndex, &Test>> = LazyLock::new(|| {
    let mut tests = collect();
    tests.extend(built_in::tests());
    tests.into()
});
pub(crate) static PROBES: LazyLock<Vec<&Probe>> = LazyLock::new(collect);

fn collect<T: inventory::Collect>() -> Vec<&'static T> {
    inventory::iter::<T>.into_iter().collect()
}

/// In the order of the source.
pub(crate) fn hooks(stage: Stage) -> Vec<&'static Hook> {
    let mut hooks = collect::<Hook>();
    hooks.retain(|hook| hook.stage == stage);
    hooks.sort_by_key(|hook| hook.place);
    hooks
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    pub types: &'static [&'static str],
    pub place: Place,
    pub attrs: &'static [Attr],
    pub body: Body,
}

pub enum Body {
    Unit(fn()),
    Returns(fn() -> ExitCode),
    Bench(fn(&mut Bencher) -> ExitCode),
    Params(ParamsBody),
    Trials(fn() -> Vec<Trial>),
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
    Env { changes: &'static [Change], when: Option<Quoted> },
    Variants(&'static [Variant]),
    Requires(Quoted),
    Xfail { when: Option<Quoted>, reason: Option<&'static str> },
    Tags(&'static [&'static str]),
    Timeout(Duration),
    Retries(u32),
    Alone,
    Locks(&'static [&'static str]),
    SharedLocks(&'static [&'static str]),
    Isolated { main_thread: bool },
    DependsOn { from: &'static str, paths: &'static [Quoted] },
    Mpi(Mpi),
    Preserve(&'static [&'static str]),
    Wrap(&'static [&'static str]),
    Ignore(Option<&'static str>),
    ShouldPanic(Option<&'static str>),
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub count: u32,
    pub when: Option<Quoted>,
    pub shared: bool,
}

/// A variable's name, and its value unless it is to be unset.
pub(crate) type Change = (&'static str, Option<&'static str>);

/// A named set of changes to the environment, made by [`variant!`](crate::variant) so that several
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
