//! Applies `#[xfail]` and skips to an outcome. `xfail` excuses only a failure of the test body, and
//! a skip excuses no failure.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Evidence;
use crate::model::{Failure, Outcome, Panic, Skip, UNEXPECTED_PASS};
use crate::pattern::Pattern;
use crate::plan::PlannedXfail;
use crate::protocol::{End, Payload, propagates_panic};

/// Returns the outcome after `xfail`s, skips and panics in other threads are taken into account.
/// `xfails` are those that apply to the test, with the nearest last.
pub(super) fn apply(outcome: Outcome, evidence: &Evidence, xfails: &[&PlannedXfail]) -> Outcome {
    let outcome =
        if has_hook_fault(evidence) { outcome } else { with_xfail(outcome, evidence, xfails) };
    with_thread_panics(with_late_skip(outcome, evidence), evidence, xfails)
}

/// Whether a hook panicked, or crashed or hung after the body. A failure before the body needs no
/// check here: it is a [`Failure::Harness`], which nothing excuses.
fn has_hook_fault(evidence: &Evidence) -> bool {
    evidence.accounts().any(|account| match &account.body {
        Some(body) => matches!(body.end, End::HookPanicked(_)),
        None => account.is_after_body && (account.exit.is_some() || evidence.stop.is_some()),
    })
}

/// Returns the panic and error messages of the body and its subtests. The output lacks them when it
/// is not captured.
pub(super) fn messages<'a>(evidence: &'a Evidence) -> impl Iterator<Item = &'a str> {
    evidence.bodies().filter_map(|body| match &body.end {
        End::Panicked(Payload::Text(message)) | End::Erred(Some(message)) => Some(&**message),
        _ => None,
    })
}

/// Turns a failure that an `xfail` matches into an expected failure, and an unexpected pass into a
/// failure.
fn with_xfail(outcome: Outcome, evidence: &Evidence, xfails: &[&PlannedXfail]) -> Outcome {
    let Some(nearest) = xfails.last() else { return outcome };
    match outcome {
        Outcome::Failed {
            cause: cause @ (Failure::Assert | Failure::Crash | Failure::Timeout),
            note,
        } => {
            let output = without_panic_places(evidence.output);
            let texts = Vec::from_iter(messages(evidence).chain(note.as_deref()).chain([&*output]));
            let is_met = |pattern: &Pattern| texts.iter().any(|text| pattern.is_match(text));
            if let Some(xfail) =
                xfails.iter().rfind(|xfail| xfail.matches.as_deref().is_none_or(is_met))
            {
                return Outcome::Xfailed { reason: xfail.reason.as_deref().map(str::to_owned) };
            }
            let pattern = nearest.matches.as_deref().map_or("", Pattern::as_str);
            let note = note.map(|note| note + "; ").unwrap_or_default();
            Outcome::failed(
                cause,
                format!("{note}{nearest} expects a failure that matches `{pattern}`"),
            )
        }
        Outcome::Passed if !nearest.may_pass => {
            let reason =
                nearest.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            Outcome::failed(
                Failure::Assert,
                format!("{UNEXPECTED_PASS} {nearest} expects a failure{reason}"),
            )
        }
        outcome => outcome,
    }
}

/// Turns a pass into a skip if a hook after the body has skipped. Other outcomes stay.
fn with_late_skip(outcome: Outcome, evidence: &Evidence) -> Outcome {
    match (outcome, evidence.accounts().find_map(|account| account.body.as_ref()?.skip.as_ref())) {
        (Outcome::Passed, Some(skip)) => {
            Outcome::Skipped { cause: Skip::Unable, reason: skip.reason.clone() }
        }
        (outcome, _) => outcome,
    }
}

/// Fails a skipped or xfailed test if one of its threads panicked, unless the body propagated that
/// panic or an `xfail` pattern matches it. A test that passed stays passed, as under libtest.
fn with_thread_panics(outcome: Outcome, evidence: &Evidence, xfails: &[&PlannedXfail]) -> Outcome {
    let is_covered = |Panic { message, .. }: &&Panic| {
        let is_passed_on = |own: &str| propagates_panic(own) || repeats(own, message);
        let is_named =
            |xfail: &&PlannedXfail| xfail.matches.as_ref().is_some_and(|it| it.is_match(message));
        messages(evidence).any(is_passed_on)
            || (matches!(outcome, Outcome::Xfailed { .. }) && xfails.iter().any(is_named))
    };
    let uncovered =
        evidence.accounts().flat_map(|account| &account.thread_panics).find(|it| !is_covered(it));
    let (panic, why) = match (uncovered, &outcome) {
        (Some(panic), Outcome::Skipped { .. }) => (panic, "a skip does not excuse that"),
        (Some(panic), Outcome::Xfailed { .. }) => (
            panic,
            "`#[xfail]` covers that only if the test passes the panic on, or `matches` names it",
        ),
        _ => return outcome,
    };
    Outcome::failed(Failure::Assert, format!("a thread of the test {panic}; {why}"))
}

/// Whether the body's message `own` repeats a thread's panic message: unchanged, as `resume_unwind`
/// does, or after a colon, as an error's cause. Merely containing the message is not enough, since
/// a short one is part of many unrelated failures.
fn repeats(own: &str, message: &str) -> bool {
    match message.strip_suffix('…') {
        Some(start_of_long_message) => own.contains(start_of_long_message),
        None => own
            .strip_suffix(message)
            .is_some_and(|before| before.is_empty() || before.ends_with(": ")),
    }
}

/// Removes backtraces, and the headings of panics and stack overflows, from the output. They hold
/// the test's name and file whatever the cause, so an `xfail` pattern could match them by accident.
fn without_panic_places(output: &str) -> Cow<'_, str> {
    static PLACES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?mR)thread '.*panicked at .*|thread '.*(?<kept>has overflowed)|stack backtrace:(\s(\[rank \d+\])? +(\d+: |at ).*)+",
        )
        .expect("it is valid")
    });
    PLACES.replace_all(output, "$kept")
}
