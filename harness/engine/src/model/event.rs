//! The events that the supervisor sends to the reporters during a run.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BinaryId, Device, Instance, TestResult};

#[derive(Debug)]
pub(crate) enum Event {
    Started(Arc<Instance>),
    /// The test's body has started on these devices.
    Leased(Arc<Instance>, Vec<Device>),
    /// The test has been running for [`SLOW_SECONDS`].
    Slow(Arc<Instance>),
    /// Captured output, as it comes, where the user has asked to see it live.
    Output(Vec<u8>),
    Finished(Arc<Instance>, Box<TestResult>),
    /// Something that the user should know now, such as a wait for a device.
    Notice(String),
    /// A line for the summary.
    Remark(String),
    /// The run has stopped using a device that appears to be faulty.
    Sick(SickDevice),
    /// A test that was still running on a sick device has passed there, so the run uses it again.
    Recovered(String),
    /// An error that fails the run, but belongs to no single test.
    Problem(Option<BinaryId>, String),
    /// The supervisor is about to wait, so buffered output should be flushed.
    Waiting,
    /// Sent periodically, to refresh the progress display.
    Tick,
}

/// A device that the run has stopped using because it appears to be faulty. This type is part of
/// the journal format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SickDevice {
    pub device: String,
    /// The tests that failed on this device and then passed on another.
    pub tests: Vec<String>,
}

impl std::fmt::Display for SickDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "stopped using {}: {} failed on it, and passed on another",
            self.device,
            self.tests.join(", ")
        )
    }
}

/// The prefix of the error message for a run that a signal has interrupted. Code checks for it
/// because, unlike other errors, an interruption casts no doubt on the results so far.
pub const INTERRUPTED: &str = "the run was interrupted by";

/// How long a test runs before it is reported as slow.
pub const SLOW_SECONDS: u64 = 60;

/// Receives the events of a run.
pub(crate) trait Observer {
    /// Handles one event. Returns `Break` if the run should stop, for example because standard
    /// output is closed.
    fn observe(&mut self, event: &Event) -> ControlFlow<()>;
}
