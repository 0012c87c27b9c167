//! Runs the user's `#[around_each]` hooks around a test's body.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::context;
use super::panics::{self, Skipped};
use crate::protocol::{End, Report};
use crate::registry::Around;

/// The end to report if the running hook panics, or `None` while no hook's own code runs. It is a
/// global so that the panic hook can read it under `panic=abort`, where nothing catches a panic.
static ON_PANIC: Mutex<Option<End>> = Mutex::new(None);

fn set_blame(end: Option<End>) -> Option<End> {
    std::mem::replace(&mut ON_PANIC.lock().unwrap_or_else(PoisonError::into_inner), end)
}

/// Takes the end to report for a panic, if a hook's own code is running.
pub(super) fn take_blame() -> Option<End> {
    set_blame(None)
}

/// Runs `body` inside `hooks`, of which the first is outermost.
///
/// The body's panic does not unwind through a hook, so no hook can hide it. A hook's panic is
/// reported apart from the body's, so neither `#[should_panic]` nor `#[xfail]` excuses it.
pub(super) fn run(
    hooks: &[&Around],
    body: &mut dyn FnMut() -> thread::Result<End>,
) -> thread::Result<End> {
    let [hook, inner_hooks @ ..] = hooks else { return body() };
    let describe = |what: &str| format!("the hook `{}` {what}", hook.name);
    let mut inner = None;
    context::report(Report::InHook);
    set_blame(Some(End::Refused(describe("panicked before the test"))));
    let mut test = || {
        set_blame(None);
        if inner_hooks.is_empty() {
            context::report(Report::Preparing);
        }
        let result = inner.insert(run(inner_hooks, body));
        context::end_body(result);
        set_blame(Some(match result {
            Ok(refused @ End::Refused(_)) => refused.clone(),
            _ => End::HookPanicked(describe("panicked after the test")),
        }));
    };
    let outer = panic::catch_unwind(AssertUnwindSafe(|| (hook.run)(AssertUnwindSafe(&mut test))));
    match (outer, take_blame(), inner) {
        (Err(payload), Some(End::HookPanicked(note)), _) if !payload.is::<Skipped>() => {
            Ok(End::HookPanicked(format!(
                "{note}: {}",
                panics::message(&*payload).unwrap_or("without a message")
            )))
        }
        (Err(payload), Some(blame), _) if !payload.is::<Skipped>() => Ok(blame),
        (Err(skip), _, None) => Err(skip),
        (_, _, Some(result)) => result,
        (Ok(()), _, None) => Ok(End::Refused(describe("did not call the test"))),
    }
}
