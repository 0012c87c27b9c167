//! What a run tells the reports.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BinaryId, Device, Instance, TestResult};

#[derive(Debug)]
pub(crate) enum Event {
    Started(Arc<Instance>),
    /// Its body has begun on these devices.
    Leased(Arc<Instance>, Vec<Device>),
    /// It has run for [`SLOW_SECONDS`].
    Slow(Arc<Instance>),
    /// Captured output, as it comes, where the user has asked to see it live.
    Output(Vec<u8>),
    Finished(Arc<Instance>, Box<TestResult>),
    /// Something that the user should know now, such as a wait for a device.
    Notice(String),
    /// A line for the summary.
    Remark(String),
    /// The run has stopped using this device.
    Sick(SickDevice),
    /// A test that was still running on a sick device has passed there, so the run uses it again.
    Recovered(String),
    /// Something that fails the run, and is no one test's result.
    Problem(Option<BinaryId>, String),
    /// No more is coming right now.
    Waiting,
    /// Time has passed.
    Tick,
}

/// Journals store this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SickDevice {
    pub device: String,
    /// Those that failed on it, and passed on another.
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

/// How the problem begins that a signal causes. Unlike the others, it is no fault in what the run did get to.
pub const INTERRUPTED: &str = "the run was interrupted by";

pub const SLOW_SECONDS: u64 = 60;

pub(crate) trait Observer {
    /// Breaks if there is no point in going on, as when standard output is closed.
    fn observe(&mut self, event: &Event) -> ControlFlow<()>;
}
