//! A test binary's `main`, and the choice of its supervisor.

use std::process::ExitCode;

#[cfg(all(
    feature = "engine",
    not(miri),
    any(target_os = "linux", target_os = "macos", windows)
))]
use hwtest_engine as supervisor;
use hwtest_runtime::model::{Compiled, Fact, Target};
use hwtest_runtime::registry::{self, Panics, Test};
use hwtest_runtime::start;
#[cfg(not(all(
    feature = "engine",
    not(miri),
    any(target_os = "linux", target_os = "macos", windows)
)))]
use hwtest_runtime::start::installed as supervisor;

/// The body of the `main` that [`main!`](crate::main) defines. `root` is the crate's root file.
pub fn main(root: &'static str, compiled: Compiled, cfg: Option<&[&str]>) -> ExitCode {
    let cfg = cfg.map(|all| all.iter().map(|&option| option.into()).collect());
    let target = Target { root: root.into(), compiled: Some(compiled), cfg, ..Target::default() };
    start::main(target, std::env::args_os().collect(), supervisor::supervise).into()
}

/// The body of the `main` that rustc generates, which passes its list of tests.
pub fn main_with_list(list: Vec<Test>, root: &'static str, panics: Panics) -> u8 {
    registry::adopt(list, panics);
    let compiled = registry::test_crate();
    let target = Target { root: root.into(), has_rustcs_main: true, compiled, ..Target::default() };
    start::main(target, std::env::args_os().collect(), supervisor::supervise)
}

/// The body of the `main` that rustdoc generates for merged doctests. It has the command line compiled in.
pub fn main_with_doctests(list: Vec<Test>, arguments: &[String]) -> u8 {
    registry::adopt(list, Panics::Unwind);
    let target = Target { is_rustdocs: true, ..Target::default() };
    start::main(target, arguments.iter().map(Into::into).collect(), supervisor::supervise)
}

#[track_caller]
pub(crate) fn fact(name: &str) -> Result<Option<Fact>, String> {
    start::fact(name, supervisor::answer)
}
