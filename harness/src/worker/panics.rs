//! Tells a panic that only passes a `skip!` on from one that is a failure.
//!
//! Joining a thread that skipped gives an error, and unwrapping that is a new panic. It counts as
//! the skip only if our hook has seen it, and has seen no other panic in the test.

use std::any::Any;
use std::panic;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{around, context};
use crate::model::Panic;
use crate::protocol::{End, Payload};
use crate::registry;

/// The payload with which `skip!` unwinds.
pub(super) struct Skipped(pub(super) Counts);

/// What `unwrap` on a `join`, a scope, and tokio say of a payload that is no text.
const PASSING_ON: [&str; 3] = ["Any { .. }", "a scoped thread panicked", "JoinError::Panic("];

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
    let (earlier, installed) = (panic::take_hook(), Installed);
    panic::set_hook(Box::new(move |info| {
        let _ = &installed;
        if passes_on(info.payload()) { &PASSED_ON } else { &OTHERS }.fetch_add(1, SeqCst);
        let text = message(info.payload()).unwrap_or("Box<dyn Any>");
        context::note_panic(
            Panic::new(text, info.location().map(ToString::to_string)),
            passes_on(info.payload()),
        );
        earlier(info);
        if registry::panics_abort() {
            context::end_before_abort(
                around::take_blame().unwrap_or(End::Panicked(describe(info.payload()))),
            );
        }
        context::report_if_stuck(info.payload());
    }));
}

/// The counts at the start of a test or subtest.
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

    /// Whether a body that began at these counts, and in which a thread skipped, unwound with
    /// nothing but that skip. The test's own thread may skip because of a panic that it has caught.
    pub(super) fn is_skip(self, payload: &(dyn Any + Send), by_own_thread: bool) -> bool {
        let now = Self::now();
        match payload.downcast_ref() {
            Some(Skipped(then)) => {
                now.others == if by_own_thread { then.others } else { self.others }
            }
            None => passes_on(payload) && now.passed_on > self.passed_on && self.no_others_since(),
        }
    }

    pub(super) fn no_others_since(self) -> bool {
        let now = Self::now();
        (now.others, now.replaced) == (self.others, self.replaced)
    }
}

fn passes_on(payload: &(dyn Any + Send)) -> bool {
    message(payload).is_some_and(|text| PASSING_ON.iter().any(|words| text.contains(words)))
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
