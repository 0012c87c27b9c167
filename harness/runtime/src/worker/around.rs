//! `#[around_each]`: the user's hooks around a test's body.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::context;
use super::panics::{self, Skipped};
use crate::protocol::{End, Report};
use crate::registry::Around;

/// What a panic would mean now, while a hook's own code runs. Under `panic=abort` nothing can catch one.
static ON_PANIC: Mutex<Option<End>> = Mutex::new(None);

fn on_panic(end: Option<End>) -> Option<End> {
    std::mem::replace(&mut ON_PANIC.lock().unwrap_or_else(PoisonError::into_inner), end)
}

pub(super) fn take_blame() -> Option<End> {
    on_panic(None)
}

/// Runs `body` within `hooks`, of which the first is outermost. The body's end does not unwind through a
/// hook, so none can hide it; and a hook's panic is not the body's, so no attribute excuses it.
pub(super) fn run(
    hooks: &[&Around],
    body: &mut dyn FnMut() -> thread::Result<End>,
) -> thread::Result<End> {
    let [hook, inner_hooks @ ..] = hooks else { return body() };
    let describe = |what: &str| format!("the hook `{}` {what}", hook.name);
    let mut inner = None;
    context::report(Report::InHook);
    on_panic(Some(End::Refused(describe("panicked before the test"))));
    let mut test = || {
        on_panic(None);
        if inner_hooks.is_empty() {
            context::report(Report::Preparing);
        }
        let result = inner.insert(run(inner_hooks, body));
        context::end_body(result);
        on_panic(Some(match result {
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
