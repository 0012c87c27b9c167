//! The panic hook, which tells a panic that only propagates a `skip!` from a real failure.
//!
//! Joining a thread that skipped returns an error, and unwrapping that error is a new panic. That
//! panic counts as the skip only if our hook has seen it, and has seen no other panic in the test.

use std::any::Any;
use std::panic;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{around, context, threads};
use crate::model::Panic;
use crate::protocol::{End, Payload, propagates_panic};
use crate::{registry, sys};

/// The payload with which `skip!` unwinds.
pub(super) struct Skipped;

/// How many panics only propagated the unwinding of another thread.
static PASSED_ON: AtomicUsize = AtomicUsize::new(0);
/// How many other panics there have been, except in threads that may be left over.
static OTHERS: AtomicUsize = AtomicUsize::new(0);
/// How many times our hook was replaced and dropped, after which it may have missed a panic.
static REPLACED: AtomicUsize = AtomicUsize::new(0);
static INSTALLED: AtomicBool = AtomicBool::new(false);

/// A guard that our hook owns, so that we notice when a test drops the hook.
struct Installed;

impl Drop for Installed {
    fn drop(&mut self) {
        REPLACED.fetch_add(1, SeqCst);
        INSTALLED.store(false, SeqCst);
    }
}

/// Installs our panic hook as a wrapper around the current one, unless it is still installed.
pub(super) fn watch() {
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    let (earlier, installed, process) = (panic::take_hook(), Installed, sys::process_id());
    panic::set_hook(Box::new(move |info| {
        let _ = &installed;
        let text = message(info.payload()).unwrap_or("Box<dyn Any>");
        // Do not look up the origin in a forked child, where the thread list's lock may be held
        // forever.
        let origin = (sys::process_id() == process).then(threads::origin_of_current);
        let is_from_running_test = origin.is_none_or(|origin| !origin.may_be_leftover());
        if propagates_panic(text) {
            PASSED_ON.fetch_add(1, SeqCst);
        } else if is_from_running_test {
            OTHERS.fetch_add(1, SeqCst);
        }
        if let Some(origin) = origin {
            context::note_panic(Panic::new(text, info.location().map(ToString::to_string)), origin);
        }
        earlier(info);
        if let Some(origin) = origin.filter(|_| registry::panics_abort()) {
            let blame = around::take_blame().filter(|_| is_from_running_test);
            context::end_before_abort(
                blame.unwrap_or(End::Panicked(describe(info.payload()))),
                origin,
            );
        }
        context::report_if_stuck(info.payload());
    }));
}

/// A snapshot of the global panic counters.
#[derive(Clone, Copy)]
pub(super) struct PanicCounts {
    passed_on: usize,
    others: usize,
    replaced: usize,
}

impl PanicCounts {
    pub(super) fn now() -> Self {
        Self {
            passed_on: PASSED_ON.load(SeqCst),
            others: OTHERS.load(SeqCst),
            replaced: REPLACED.load(SeqCst),
        }
    }

    /// Returns whether unwinding with `payload` is due only to a skip, with no real panic since
    /// this snapshot. The caller must already know that a thread has skipped.
    pub(super) fn is_skip(self, payload: &(dyn Any + Send)) -> bool {
        let now = Self::now();
        match payload.is::<Skipped>() {
            true => now.others == self.others,
            false => {
                message(payload).is_some_and(propagates_panic)
                    && now.passed_on > self.passed_on
                    && self.no_others_since()
            }
        }
    }

    /// Returns whether our hook has stayed installed and has seen no real panic since this
    /// snapshot.
    pub(super) fn no_others_since(self) -> bool {
        let now = Self::now();
        (now.others, now.replaced) == (self.others, self.replaced)
    }
}

pub(super) fn message(payload: &(dyn Any + Send)) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}

pub(super) fn describe(payload: &(dyn Any + Send)) -> Payload {
    match message(payload) {
        Some(text) => Payload::Text(text.to_owned()),
        None => Payload::Other(format!("{:?}", (*payload).type_id())),
    }
}
