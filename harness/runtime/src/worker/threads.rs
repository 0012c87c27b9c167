//! Tells the running test's threads from those that earlier tests have left in this process.
//!
//! A thread belongs to the test that was running when the thread started. That costs each test one
//! clock reading, and a thread's start time is looked up only after a panic, a skip or a crash.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::try_lock_briefly;
use crate::protocol::{ThreadOrigin, Ticket};
use crate::sys::{Thread, ThreadStartTime};

/// The tests that this process has run, in order, each with its thread and start time.
static TESTS: Mutex<Tests> = Mutex::new(Tests { begun: Vec::new(), running: None });

struct Tests {
    begun: Vec<(Ticket, Thread, ThreadStartTime)>,
    running: Option<Ticket>,
}

thread_local! {
    /// The test whose body and hooks this thread runs.
    static OWN: Cell<Option<Ticket>> = const { Cell::new(None) };
}

fn tests() -> MutexGuard<'static, Tests> {
    TESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records which test is running. A test counts as running from its call until its result is sent.
pub(super) fn set_running(test: Option<Ticket>) {
    tests().running = test;
}

/// Registers the calling thread as the test's own. Must be called before any of the user's code.
pub(super) fn enter(test: Ticket) {
    OWN.set(Some(test));
    let thread = Thread::current();
    tests().begun.push((test, thread, ThreadStartTime::now(thread)));
}

/// Returns the thread that runs the current test's body. Returns `None` rather than wait for a lock
/// that a crashed thread may hold.
pub(super) fn own_thread() -> Option<Thread> {
    let tests = try_lock_briefly(&TESTS)?;
    tests
        .begun
        .last()
        .filter(|(test, ..)| Some(*test) == tests.running)
        .map(|&(_, thread, _)| thread)
}

pub(super) fn is_own_thread_of(test: Ticket) -> bool {
    OWN.get() == Some(test)
}

pub(super) fn origin_of_current() -> ThreadOrigin {
    let tests = tests();
    match tests.running.is_some_and(is_own_thread_of) {
        true => ThreadOrigin::Own,
        false => tests.origin_of_other(Thread::current()),
    }
}

pub(super) fn origin_of_crashed(thread: Thread) -> ThreadOrigin {
    let tests = tests();
    match tests.begun.last() {
        Some(&(test, own, _)) if Some(test) == tests.running && own == thread => ThreadOrigin::Own,
        _ => tests.origin_of_other(thread),
    }
}

impl Tests {
    fn origin_of_other(&self, thread: Thread) -> ThreadOrigin {
        if self.begun.iter().all(|&(test, ..)| Some(test) == self.running) {
            return ThreadOrigin::Started;
        }
        match thread
            .birth()
            .and_then(|birth| self.begun.iter().rfind(|(.., start)| *start <= birth))
        {
            Some(&(test, ..)) if Some(test) == self.running => ThreadOrigin::Started,
            Some((test, ..)) => ThreadOrigin::Leftover(test.job),
            None => ThreadOrigin::Unknown,
        }
    }
}
