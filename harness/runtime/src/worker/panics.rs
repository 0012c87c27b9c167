//! Tells a panic that only passes a `skip!` on from one that is a failure.
//!
//! Joining a thread that skipped gives an error, and unwrapping that is a new panic. It counts as
//! the skip only if our hook has seen it, and has seen no other panic in the test.

use std::any::Any;
use std::panic;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{around, context, threads};
use crate::model::Panic;
use crate::protocol::{End, Payload, passes_a_panic_on};
use crate::{registry, sys};

/// The payload with which `skip!` unwinds.
pub(super) struct Skipped;

static PASSED_ON: AtomicUsize = AtomicUsize::new(0);
static OTHERS: AtomicUsize = AtomicUsize::new(0);
/// The times that our hook was dropped, and so may have missed a panic.
static REPLACED: AtomicUsize = AtomicUsize::new(0);
static INSTALLED: AtomicBool = AtomicBool::new(false);

struct Installed;

impl Drop for Installed {
    fn drop(&mut self) {
        REPLACED.fetch_add(1, SeqCst);
        INSTALLED.store(false, SeqCst);
    }
}

/// Puts our hook around the one that is set, unless it is still there.
pub(super) fn watch() {
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    let (earlier, installed, process) = (panic::take_hook(), Installed, sys::process_id());
    panic::set_hook(Box::new(move |info| {
        let _ = &installed;
        let text = message(info.payload()).unwrap_or("Box<dyn Any>");
        // In a forked child, the lock on the list of threads may be held for good.
        let origin = (sys::process_id() == process).then(threads::origin_of_current);
        let is_the_tests = origin.is_none_or(|origin| !origin.may_be_leftover());
        if passes_a_panic_on(text) {
            PASSED_ON.fetch_add(1, SeqCst);
        } else if is_the_tests {
            OTHERS.fetch_add(1, SeqCst);
        }
        if let Some(origin) = origin {
            context::note_panic(Panic::new(text, info.location().map(ToString::to_string)), origin);
        }
        earlier(info);
        if let Some(origin) = origin.filter(|_| registry::panics_abort()) {
            let blame = around::take_blame().filter(|_| is_the_tests);
            context::end_before_abort(
                blame.unwrap_or(End::Panicked(describe(info.payload()))),
                origin,
            );
        }
        context::report_if_stuck(info.payload());
    }));
}

/// The counts at one moment.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    passed_on: usize,
    others: usize,
    replaced: usize,
}

impl Counts {
    pub(super) fn now() -> Self {
        Self {
            passed_on: PASSED_ON.load(SeqCst),
            others: OTHERS.load(SeqCst),
            replaced: REPLACED.load(SeqCst),
        }
    }

    /// Whether a body in which a thread skipped has unwound with nothing but that skip since these counts.
    pub(super) fn is_skip(self, payload: &(dyn Any + Send)) -> bool {
        let now = Self::now();
        match payload.is::<Skipped>() {
            true => now.others == self.others,
            false => {
                message(payload).is_some_and(passes_a_panic_on)
                    && now.passed_on > self.passed_on
                    && self.no_others_since()
            }
        }
    }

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
