//! The functions that tests call. They all work from any thread of the test.

use std::path::PathBuf;
use std::process::Termination;
use std::task::{Context, Poll, Waker};

use hwtest_runtime::model::{Device, Fact};
use hwtest_runtime::text::{after_path, some_of};
use hwtest_runtime::worker::context;
use hwtest_runtime::{program, sys};

/// Returns the running test's temporary directory.
///
/// The directory starts empty, and is not shared with other instances of the test or with retries.
/// The ranks of an MPI test do share it. It is removed when the test passes. When the test fails,
/// it is kept and its path is printed. To keep files after a pass, see
/// [`#[preserve]`](macro@crate::preserve) and `--keep-output`.
///
/// The directory is under `TEST_TMPDIR`, or else the system's temporary directory.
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
/// Panics if no test is running, or if the directory cannot be created.
#[track_caller]
pub fn dir() -> PathBuf {
    match context::directory() {
        Ok(path) => path,
        Err(error) => panic!("the test's directory could not be made: {error}"),
    }
}

/// Returns the directory of a test that the running test [depends on](macro@crate::depends_on), so
/// that you can check the files it produced. The directory exists until all dependent tests have
/// finished.
///
/// Write `test` as you wrote it in `#[depends_on]`. If the dependency has several instances, name
/// one of them: `dir_of("records::sampling")`.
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
/// Panics unless `test` names exactly one dependency that has called [`dir`].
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

/// Returns the path of an example program that cargo built along with the tests.
///
/// ```no_run
/// hwtest::command(hwtest::example("transpose")).arg("--size=64").run();
/// ```
///
/// # Panics
///
/// Panics if the example has not been built. `cargo test` builds all examples, unless you select a
/// target with a flag such as `--test ops`.
#[track_caller]
pub fn example(name: &str) -> PathBuf {
    hwtest_runtime::start::require_processes();
    find_built_target("example", "examples/", name)
}

/// Returns the path of one of the package's binaries. Unlike `env!("CARGO_BIN_EXE_name")`, this
/// also works when the tests run from an archive on another machine.
///
/// ```no_run
/// hwtest::command(hwtest::program("solver")).arg("--steps=3").run();
/// ```
///
/// # Panics
///
/// Panics if the binary has not been built. Cargo builds a package's binaries for the targets in
/// `tests/` and `benches/`.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    hwtest_runtime::start::require_processes();
    // Cargo sets this variable at run time since Rust 1.94.
    match std::env::var_os(format!("CARGO_BIN_EXE_{name}")) {
        Some(path) => path.into(),
        None => find_built_target("bin", "", name),
    }
}

/// Finds a built target in `folder` under cargo's profile directory, such as `target/debug`. `kind`
/// is `bin` or `example`, for the cargo command that the panic message suggests.
#[track_caller]
fn find_built_target(kind: &str, folder: &str, name: &str) -> PathBuf {
    let own = program::path().unwrap_or_default();
    let file = format!("{folder}{name}{}", std::env::consts::EXE_SUFFIX);
    // The depth of a test binary below the profile directory depends on cargo's version.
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

/// Returns the devices that the running test has leased with [`#[gpu]`](macro@crate::gpu), in the
/// order in which the vendor's runtime numbers them in this process.
///
/// The list is empty in a test without a lease, and in an MPI rank that runs on another node.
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

/// Looks up a fact about the machine, or returns `None` if the fact is absent here.
///
/// `name` is written as in a condition: `rocm`, `exe(gdb)`, or the name of a
/// [`#[probe]`](macro@crate::probe) function. If the test has a lease, a fact about devices
/// describes the leased ones.
///
/// ```
/// assert_eq!(hwtest::fact("os").unwrap().to_string(), std::env::consts::OS);
/// ```
///
/// # Panics
///
/// Panics if `name` is not a known fact, or if the fact's probe fails.
#[track_caller]
pub fn fact(name: &str) -> Option<Fact> {
    match crate::start::fact(name) {
        Ok(fact) => fact,
        Err(error) => panic!("{error}"),
    }
}

/// Returns this process's rank in an [`#[mpi]`](macro@crate::mpi) test, and 0 in any other test.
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

/// Returns the index in [`devices`] of the device that this MPI rank should use. The index is also
/// the device number for the vendor's runtime, as in `cudaSetDevice`.
///
/// The leased devices are assigned round-robin to the ranks on their node. Returns `None` without a
/// lease, and on other nodes.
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

/// Runs `body` as a part of the test with its own result, reported under `name`. Returns whether
/// the subtest passed.
///
/// The test continues after a subtest fails or skips. If any subtest failed, the test fails at its
/// end.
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

/// Implements [`skip!`](crate::skip).
#[track_caller]
pub fn skip(reason: std::fmt::Arguments) -> ! {
    context::skip(reason.to_string())
}

/// Polls a future once and returns its output. The macros mark a synchronous test `async` to get it
/// past `#[test_case]`, and call this to run its body, which never awaits.
pub fn at_once<T>(body: impl Future<Output = T>) -> T {
    match std::pin::pin!(body).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the body was written without `await`"),
    }
}
