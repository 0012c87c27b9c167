//! What tests call. All of it works from any thread of the test.

pub mod command;

use std::path::PathBuf;
use std::process::Termination;
use std::task::{Context, Poll, Waker};

use crate::model::{Device, Fact};
use crate::worker::{self, context};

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
    match worker::fact(name) {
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
