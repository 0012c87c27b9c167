//! The entry points of a test binary. They also choose the supervisor: the linked engine where
//! there is one, and otherwise the installed `cargo-hwtest`.

use std::process::ExitCode;

#[cfg(all(
    feature = "engine",
    not(miri),
    any(target_os = "linux", target_os = "macos", windows)
))]
use hwtest_engine as supervisor;
use hwtest_runtime::model::{Compiled, Fact, Target};
use hwtest_runtime::registry::{self, DeclaredTest, Panics};
use hwtest_runtime::start;
#[cfg(not(all(
    feature = "engine",
    not(miri),
    any(target_os = "linux", target_os = "macos", windows)
)))]
use hwtest_runtime::start::installed as supervisor;

/// Implements the `main` that [`main!`](crate::main) defines. `root` is the crate's root file.
pub fn main(root: &'static str, compiled: Compiled, cfg: Option<&[&str]>) -> ExitCode {
    let cfg = cfg.map(|all| all.iter().map(|&option| option.into()).collect());
    let target = Target { root: root.into(), compiled: Some(compiled), cfg, ..Target::default() };
    start::main(target, std::env::args_os().collect(), supervisor::supervise).into()
}

/// Implements the `main` that rustc generates. `hwtest-libtest` calls this with rustc's list of
/// tests.
pub fn main_with_list(list: Vec<DeclaredTest>, root: &'static str, panics: Panics) -> u8 {
    registry::adopt(list, panics);
    let compiled = registry::test_crate();
    let target = Target { root: root.into(), has_rustcs_main: true, compiled, ..Target::default() };
    start::main(target, std::env::args_os().collect(), supervisor::supervise)
}

/// Implements the `main` that rustdoc generates for merged doctests. rustdoc compiles the command
/// line into the binary, so it arrives as `arguments`.
pub fn main_with_doctests(list: Vec<DeclaredTest>, arguments: &[String]) -> u8 {
    registry::adopt(list, Panics::Unwind);
    let target = Target { is_rustdocs: true, ..Target::default() };
    start::main(target, arguments.iter().map(Into::into).collect(), supervisor::supervise)
}

#[track_caller]
pub(crate) fn fact(name: &str) -> Result<Option<Fact>, String> {
    start::fact(name, supervisor::answer)
}
