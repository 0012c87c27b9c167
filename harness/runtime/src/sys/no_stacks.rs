//! Stubs for `unix/stacks.rs`. Reading another thread's stack is supported only on Linux.

use std::time::Duration;

use super::Trace;

pub const LAST_OWN_FRAME: &str = "";

#[derive(Clone, Copy, PartialEq)]
pub struct Thread;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct ThreadStartTime;

impl ThreadStartTime {
    pub fn now(_: Thread) -> Self {
        Self
    }
}

impl Thread {
    pub fn birth(self) -> Option<ThreadStartTime> {
        None
    }

    pub fn current() -> Self {
        Self
    }

    pub fn is_unwinding(self) -> bool {
        false
    }
}

pub fn watch_for_crashes() {}

pub fn wait_out_a_crash() {}

pub fn prepare_to_exit() {}

pub fn report_crash(_: impl FnOnce(Thread), _: impl FnOnce(Trace)) {}

pub fn other_stacks(_: Duration) -> Vec<Trace> {
    Vec::new()
}
