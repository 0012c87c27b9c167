//! Only on Linux can one thread read another's stack.

use std::time::Duration;

use super::Trace;

pub(crate) const LAST_OWN_FRAME: &str = "";

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Thread;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Birth;

impl Birth {
    pub(crate) fn now() -> Self {
        Self
    }
}

impl Thread {
    pub(crate) fn birth(self) -> Option<Birth> {
        None
    }

    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn is_unwinding(self) -> bool {
        false
    }
}

pub(crate) fn watch_for_crashes() {}

pub(crate) fn wait_out_a_crash() {}

pub(crate) fn prepare_to_exit() {}

pub(crate) fn report_crash(_: impl FnOnce(Thread), _: impl FnOnce(Trace)) {}

pub(crate) fn other_stacks(_: Duration) -> Vec<Trace> {
    Vec::new()
}
