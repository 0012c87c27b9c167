//! Maps the end of a test's body to an outcome. Every verdict starts from this mapping, with or
//! without a supervisor.

use super::{Body, End, Payload};
use crate::model::{Failure, Outcome, Place, ShouldPanic, Skip};

/// Returns the outcome of a body. A `skip!` counts only if the body did not also fail.
///
/// `special` can override the outcome for an end, as `#[should_panic]` does.
pub fn of_body(
    Body { end, skip, .. }: &Body,
    special: impl FnOnce(&End) -> Option<Outcome>,
) -> Outcome {
    let outcome = special(end).unwrap_or_else(|| match end {
        End::Returned => Outcome::Passed,
        End::Erred(note) => Outcome::Failed { cause: Failure::Assert, note: note.clone() },
        End::Panicked(_) => Outcome::Failed { cause: Failure::Assert, note: None },
        End::Skipped => Outcome::Skipped { cause: Skip::Unable, reason: None },
        End::Ignored(reason) => Outcome::Skipped { cause: Skip::Ignored, reason: reason.clone() },
        End::Crashed(how) => Outcome::failed(Failure::Crash, format!("the test's process {how}")),
        End::TimedOut(note) => Outcome::failed(Failure::Timeout, note),
        End::HookPanicked(note) => Outcome::failed(Failure::Assert, note),
        End::Refused(why) => Outcome::failed(Failure::Harness, why),
        End::Launched(_) => Outcome::failed(Failure::Harness, "a rank started ranks of its own"),
    });
    match skip {
        Some(skip) if !skip.is_after_body && (!outcome.is_failure() || *end == End::Returned) => {
            Outcome::Skipped { cause: Skip::Unable, reason: skip.reason.clone() }
        }
        _ => outcome,
    }
}

/// Returns the outcome of a `#[should_panic]` test, or `None` if the attribute has no bearing on
/// this end. The notes are libtest's, word for word, since tools match them.
pub fn by_should_panic(end: &End, should_panic: &ShouldPanic, place: &Place) -> Option<Outcome> {
    let note = match (end, should_panic.expected.as_deref()) {
        (End::Returned, _) => format!("test did not panic as expected at {place}"),
        (End::Panicked(Payload::Text(message)), Some(part)) if !message.contains(part) => format!(
            "panic did not contain expected string\n      panic message: {message:?}\n expected substring: {part:?}"
        ),
        (End::Panicked(Payload::Other(type_id)), Some(part)) => format!(
            "expected panic with string value,\n found non-string value: `{type_id}`\n     expected substring: {part:?}"
        ),
        (End::Panicked(_), _) => return Some(Outcome::Passed),
        _ => return None,
    };
    Some(Outcome::failed(Failure::Assert, note))
}
