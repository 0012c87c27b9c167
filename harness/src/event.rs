//! What a run tells the reports.

use std::ops::ControlFlow;

use crate::outcome::TestResult;
use crate::plan::Instance;

#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    Started(&'a Instance),
    /// It has run for [`SLOW_SECONDS`].
    Slow(&'a Instance),
    /// Captured output, as it comes, where the user has asked to see it live.
    Output(&'a [u8]),
    Finished(&'a Instance, &'a TestResult),
    /// Something that the user should know now, such as a wait for a device.
    Notice(&'a str),
    /// Something that fails the run, and is no one test's result.
    Problem(&'a str),
    /// No more is coming right now.
    Waiting,
    /// Time has passed.
    Tick,
}

pub(crate) const SLOW_SECONDS: u64 = 60;

pub(crate) trait Observer {
    /// Breaks if there is no point in going on, as when standard output is closed.
    fn observe(&mut self, event: Event) -> ControlFlow<()>;
}
