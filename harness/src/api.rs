//! What tests call. All of it works from any thread of the test.

use std::path::PathBuf;
use std::process::Termination;
use std::task::{Context, Poll, Waker};

use hwtest_runtime::model::{Device, Fact};
use hwtest_runtime::text::{after_path, some_of};
use hwtest_runtime::worker::context;
use hwtest_runtime::{program, sys};

/// The running test's own directory.
///
/// It is empty at first, and no other instance or attempt has it. It is removed after a pass, and
/// kept after a failure, with its path shown; see [`#[preserve]`](macro@crate::preserve) and
/// `--keep-output`. The ranks of an MPI test share one.
///
/// ```
/// #[hwtest::test]
/// fn writes_a_trace() {
///     std::fs::write(hwtest::dir().join("trace.json"), "{}").unwrap();
/// }
/// ```
///
/// # Panics
///
/// Outside a test, or if the directory cannot be made.
#[track_caller]
pub fn dir() -> PathBuf {
    match context::directory() {
        Ok(path) => path,
        Err(error) => panic!("the test's directory could not be made: {error}"),
    }
}

/// The directory of a test that this one [depends on](macro@crate::depends_on), to check what that has produced.
/// It lives until all its dependants have ended.
///
/// Spell it as that attribute does. Where that test has several instances, name one: `dir_of("records::sampling")`.
///
/// ```
/// #[hwtest::test]
/// fn records() {
///     std::fs::write(hwtest::dir().join("trace.json"), "{}").unwrap();
/// }
///
/// #[hwtest::depends_on(records)]
/// fn has_a_trace() {
///     assert!(hwtest::dir_of("records").join("trace.json").exists());
/// }
/// ```
///
/// # Panics
///
/// Unless just one of its dependencies has that name, and has called [`dir`].
#[track_caller]
pub fn dir_of(test: &str) -> PathBuf {
    let all = context::inputs();
    let is_named = |(name, _): &&(String, PathBuf)| after_path(name, test).is_some();
    let named = Vec::from_iter(all.iter().filter(is_named));
    let names = |inputs: &[&(String, PathBuf)]| {
        some_of(&Vec::from_iter(inputs.iter().map(|(name, _)| name)))
    };
    match (&*named, &*all) {
        ([(_, path)], _) => path.clone(),
        ([], []) => {
            panic!("`{test}` is not in this test's `#[depends_on]`, or has made no directory")
        }
        ([], _) => panic!(
            "`{test}` is not among the dependencies that have a directory: {}",
            names(&Vec::from_iter(&all))
        ),
        (several, _) => panic!("`{test}` has several instances, so name one: {}", names(several)),
    }
}

/// The path of an example that cargo has built with the tests.
///
/// ```no_run
/// hwtest::command(hwtest::example("transpose")).arg("--size=64").run();
/// ```
///
/// # Panics
///
/// If it has not been built. `cargo test` builds all examples, unless it is given a target such as `--test ops`.
#[track_caller]
pub fn example(name: &str) -> PathBuf {
    hwtest_runtime::start::require_processes();
    built("example", "examples/", name)
}

/// The path of one of the package's programs. Unlike `env!("CARGO_BIN_EXE_name")`, it is also right in an archive.
///
/// ```no_run
/// hwtest::command(hwtest::program("solver")).arg("--steps=3").run();
/// ```
///
/// # Panics
///
/// If it has not been built. Cargo builds a package's programs for the targets in `tests/` and `benches/`.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    hwtest_runtime::start::require_processes();
    // Cargo sets this variable at run time since Rust 1.94.
    match std::env::var_os(format!("CARGO_BIN_EXE_{name}")) {
        Some(path) => path.into(),
        None => built("bin", "", name),
    }
}

/// A target of this kind, in this folder of the profile's directory.
#[track_caller]
fn built(kind: &str, folder: &str, name: &str) -> PathBuf {
    let own = program::path().unwrap_or_default();
    let file = format!("{folder}{name}{}", std::env::consts::EXE_SUFFIX);
    // How deep a test lies in its profile's directory depends on cargo's version.
    let mut directories = own.ancestors().skip(1).take(5);
    if let Some(found) =
        directories.clone().map(|it| it.join(&file)).find(|path| sys::is_executable(path))
    {
        return found;
    }
    let flag = if directories.any(|it| it.ends_with("release")) { " --release" } else { "" };
    panic!(
        "the {kind} `{name}` has not been built; run `cargo build{flag} --{kind} {name}`, or `cargo test` without a target"
    )
}

/// The devices that the running test has leased with [`#[gpu]`](macro@crate::gpu), in the order in
/// which the vendor's runtime numbers them here. Any other test has none, nor has an MPI rank on
/// another node.
///
/// ```
/// #[hwtest::gpu(count = 2)]
/// fn copies_between_peers() {
///     assert_eq!(hwtest::devices().len(), 2);
/// }
/// ```
pub fn devices() -> Vec<Device> {
    context::briefing().devices.clone()
}

/// A fact by its name in conditions, such as `rocm`, `exe(gdb)` or that of a
/// [`#[probe]`](macro@crate::probe), or `None` if the machine lacks it.
///
/// A device fact is that of the test's lease, if it has one.
///
/// ```
/// assert_eq!(hwtest::fact("os").unwrap().to_string(), std::env::consts::OS);
/// ```
///
/// # Panics
///
/// If there is no fact of that name, or its probe fails.
#[track_caller]
pub fn fact(name: &str) -> Option<Fact> {
    match crate::start::fact(name) {
        Ok(fact) => fact,
        Err(error) => panic!("{error}"),
    }
}

/// This process's rank in an [`#[mpi]`](macro@crate::mpi) test, and 0 in any other.
///
/// ```
/// #[hwtest::test]
/// #[hwtest::mpi(ranks = 2)]
/// fn has_a_rank() {
///     assert!(hwtest::rank() < 2);
/// }
/// ```
pub fn rank() -> usize {
    context::briefing().rank.map_or(0, |rank| rank.number as usize)
}

/// Which of the [`devices`] is this rank's own. It is also that device's number for the vendor's runtime,
/// as in `cudaSetDevice`.
///
/// The ranks on the lease's node take its devices in turn. It is `None` without a lease, and on other nodes.
///
/// ```
/// #[hwtest::gpu(count = 2)]
/// #[hwtest::mpi(ranks = 2)]
/// fn has_a_device_each() {
///     let own = &hwtest::devices()[hwtest::rank_device().unwrap()];
///     println!("rank {} is on {own}", hwtest::rank());
/// }
/// ```
pub fn rank_device() -> Option<usize> {
    let briefing = context::briefing();
    briefing.rank.map_or(0, |rank| rank.local as usize).checked_rem(briefing.devices.len())
}

/// Runs a part of a test, and reports it under `name`. Says whether it passed.
///
/// The test goes on after a part that fails or skips, and fails in the end if one has failed.
///
/// ```
/// #[hwtest::test]
/// fn parses() {
///     for text in ["1", "22", "333"] {
///         hwtest::subtest(text, || assert!(text.parse::<u16>().is_ok()));
///     }
/// }
/// ```
pub fn subtest<T: Termination>(name: impl AsRef<str>, body: impl FnOnce() -> T) -> bool {
    context::subtest(name.as_ref(), || body().report().into())
}

/// The body of [`skip!`](crate::skip).
#[track_caller]
pub fn skip(reason: std::fmt::Arguments) -> ! {
    context::skip(reason.to_string())
}

/// The result of a body that is `async` only in name, to get it past `#[test_case]`.
pub fn at_once<T>(body: impl Future<Output = T>) -> T {
    match std::pin::pin!(body).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the body was written without `await`"),
    }
}
