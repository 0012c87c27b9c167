//! Decides the outcome of an attempt. The verdict is a pure function of the worker's reports, how
//! its process ended, the clock and the test's expectations. No other code decides the outcome of a
//! test that ran.

mod excuses;
mod leftovers;
mod symptom;
#[cfg(test)]
mod tests;

use std::time::Duration;

use humantime::format_duration;

pub(super) use self::leftovers::{Death, Repeat, Suspicion};
pub(super) use self::symptom::symptom;
use super::connection::Breach;
use crate::model::{Failure, Frame, INTERRUPTED, Outcome, Panic, Place, ShouldPanic, Subtest};
use crate::plan::PlannedXfail;
use crate::protocol::meaning::{by_should_panic, of_body};
use crate::protocol::{Account, Body, End, Exit, Payload, Phase, ThreadOrigin};
use crate::text::some_of;

/// Everything that is known about a finished attempt.
pub(super) struct Evidence<'a> {
    /// The worker's account. It includes the exit status only if the process ended during this
    /// test, or ran no other test.
    pub(super) worker: &'a Account,
    /// The account of each rank. Empty except for an MPI test.
    pub(super) ranks: &'a [Account],
    pub(super) stop: Option<&'a StopReason>,
    pub(super) duration: Duration,
    pub(super) output: &'a str,
    /// The thread that ended the process, if the worker could tell.
    pub(super) dying_thread: Option<ThreadOrigin>,
    /// The stack frame in which the test crashed or hung.
    pub(super) frame: Option<&'a Frame>,
    /// Whether the worker has run other tests before this one.
    pub(super) follows_another: bool,
    /// Whether an earlier test in the worker has skipped, which may have poisoned a lock.
    pub(super) follows_skip: bool,
    /// Whether this attempt follows a [`Verdict::Repeat`]. A repeat is never repeated.
    pub(super) is_repeat: bool,
}

/// Why the supervisor terminated a worker.
#[derive(Clone, Debug)]
pub(super) enum StopReason {
    TimedOut(Duration),
    /// The body had not begun after this time.
    NeverBegan(Duration),
    /// The run was interrupted by the named signal or event.
    Interrupted(&'static str),
    Breach(Breach),
}

/// What the test's attributes and the configuration expect of an attempt.
pub(super) struct Expectations<'a> {
    pub(super) should_panic: Option<&'a ShouldPanic>,
    pub(super) place: &'a Place,
    /// The `xfail`s that apply, with the one declared nearest to the test last.
    pub(super) xfails: Vec<&'a PlannedXfail>,
    /// A pass that takes this long or longer fails as too slow.
    pub(super) too_slow: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Final {
        outcome: Outcome,
        subtests: Vec<Subtest>,
    },
    /// The attempt does not count, since something that an earlier test left behind may have
    /// decided it. It runs again in a fresh worker.
    Repeat(Repeat),
}

pub(super) fn verdict(evidence: &Evidence, expected: &Expectations) -> Verdict {
    let subtests = subtests(evidence);
    let outcome = outcome(evidence, &subtests, expected, &expected.xfails);
    match leftovers::repeat(&outcome, evidence) {
        Some(repeat) => Verdict::Repeat(repeat),
        None => Verdict::Final { outcome, subtests },
    }
}

/// Returns the attempt's outcome under these `xfails`. Each step can add a failure, and only
/// `excuses` can remove one.
fn outcome(
    evidence: &Evidence,
    subtests: &[Subtest],
    expected: &Expectations,
    xfails: &[&PlannedXfail],
) -> Outcome {
    let &Evidence { worker, ranks, stop, duration, .. } = evidence;
    let outcome = match (stop, &worker.body) {
        (Some(stop), _) => of_stop(stop, evidence),
        (None, Some(Body { end: End::Launched(launcher), .. })) => {
            of_ranks(ranks, launcher.as_ref(), expected)
        }
        (None, None) => ended_early(worker, evidence.has_begun()),
        (None, _) => of_process(worker, expected),
    };
    let outcome = excuses::apply(with_subtests(outcome, subtests), evidence, xfails);
    match (outcome, failing_exit(evidence)) {
        (failure @ Outcome::Failed { .. }, _) => failure,
        // Nothing excuses a failing exit status: a leak checker, for example, reports only at exit.
        (_, Some(note)) => Outcome::failed(Failure::Crash, note),
        (Outcome::Passed, None) if expected.too_slow.is_some_and(|limit| duration >= limit) => {
            Outcome::Failed { cause: Failure::Slow, note: None }
        }
        (outcome, None) => outcome,
    }
}

impl Evidence<'_> {
    fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.ranks.iter().chain([self.worker])
    }

    fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.accounts().flat_map(|it| it.subtests.iter().map(|(_, body)| body).chain(&it.body))
    }

    /// Returns the first panic that ended a subtest or the body, or else the first panic in another
    /// thread.
    pub(super) fn panic(&self) -> Option<Box<Panic>> {
        let in_a_thread =
            || self.accounts().find_map(|it| it.thread_panics.first().cloned().map(Box::new));
        self.bodies().find_map(|body| body.panic.clone()).or_else(in_a_thread)
    }

    /// Whether the body or a subtest in the worker has skipped.
    pub(super) fn has_skip(&self) -> bool {
        let has_skip = |body: &Body| body.skip.is_some();
        self.worker.body.as_ref().is_some_and(has_skip)
            || self.worker.subtests.iter().any(|(_, body)| has_skip(body))
    }

    fn has_begun(&self) -> bool {
        match self.ranks {
            [] => self.worker.has_begun(),
            ranks => ranks.iter().all(Account::has_begun),
        }
    }
}

/// Returns `cause` if the test body ran, and otherwise [`Failure::Harness`], which `#[xfail]` does
/// not excuse.
fn blame(body_ran: bool, cause: Failure) -> Failure {
    if body_ran { cause } else { Failure::Harness }
}

/// Returns the failure of an attempt whose worker the supervisor terminated.
fn of_stop(stop: &StopReason, evidence: &Evidence) -> Outcome {
    let waiting = match ranks_where(evidence.ranks, |rank| rank.body.is_none()) {
        Some(ranks) => format!(", waiting for {ranks}"),
        None => String::new(),
    };
    match stop {
        StopReason::Interrupted(by) => {
            Outcome::failed(Failure::Interrupted, format!("{INTERRUPTED} {by}"))
        }
        StopReason::TimedOut(limit) => Outcome::failed(
            blame(evidence.has_begun(), Failure::Timeout),
            format!("{}{waiting}{}", timed_out(*limit), in_hook(evidence.worker)),
        ),
        StopReason::NeverBegan(limit) => {
            let what = match (evidence.worker.phase, evidence.ranks) {
                (Phase::Sent, _) => "its worker had not started",
                (Phase::InHook, _) => "its hook had not called it",
                (_, []) => "its cases had not been made",
                (_, _) => "no rank had begun",
            };
            Outcome::failed(Failure::Harness, format!("{what} after {}", format_duration(*limit)))
        }
        StopReason::Breach(breach) => Outcome::failed(
            // A garbled reply can be the test's fault, since a test can write to the worker's pipe.
            blame(evidence.has_begun() && matches!(breach, Breach::Garbled(_)), Failure::Crash),
            format!("the test's process was ended: {breach}"),
        ),
    }
}

const TIMED_OUT: &str = "the test timed out";

/// Returns the failure note for a test that has exceeded this time limit.
pub fn timed_out(limit: Duration) -> String {
    format!("{TIMED_OUT} after {}", format_duration(limit))
}

fn in_hook(account: &Account) -> &'static str {
    if account.is_after_body { ", in a hook after its body" } else { "" }
}

/// Returns the failure of a process that ended without reporting a result.
fn ended_early(account: &Account, has_begun: bool) -> Outcome {
    let how = account.exit.as_ref().map_or("stopped answering", |exit| &exit.how);
    let when = if has_begun { "ended" } else { "began" };
    Outcome::failed(
        blame(has_begun, Failure::Crash),
        format!("the test's process {how} before the test {when}{}", in_hook(account)),
    )
}

/// Returns the outcome according to one process: the worker, or one rank.
fn of_process(account: &Account, expected: &Expectations) -> Outcome {
    match &account.body {
        None => ended_early(account, account.has_begun()),
        Some(body @ Body { end: End::Refused(_) | End::HookPanicked(_) | End::Skipped, .. }) => {
            of_body(body, |_| None)
        }
        Some(_) if !account.has_begun() => {
            Outcome::failed(Failure::Harness, "making the test's parameters failed")
        }
        Some(body) => {
            of_body(body, |end| by_should_panic(end, expected.should_panic?, expected.place))
        }
    }
}

/// Returns the outcome of an MPI test. It passes only if every rank has reported a pass and has
/// exited, and the launcher has exited successfully.
fn of_ranks(ranks: &[Account], launcher: Option<&Exit>, expected: &Expectations) -> Outcome {
    let (mut causes, mut notes, mut skip) = (Vec::new(), Vec::new(), None);
    for (number, rank) in
        ranks.iter().enumerate().filter(|(_, r)| r.body.is_some() || r.exit.is_some())
    {
        match of_process(rank, expected) {
            Outcome::Failed { cause, note } => {
                causes.push(cause);
                notes.push(match (&rank.body, &rank.exit, note) {
                    (None, Some(exit), _) => format!("rank {number} {}", exit.how),
                    (_, _, Some(note)) => format!("rank {number} failed: {note}"),
                    (Some(Body { panic: Some(panic), .. }), _, None) => {
                        format!(
                            "rank {number} failed: {}",
                            panic.message.lines().next().unwrap_or_default()
                        )
                    }
                    (_, _, None) => format!("rank {number} failed"),
                });
            }
            skipped @ Outcome::Skipped { .. } => skip = skip.or(Some(skipped)),
            Outcome::Passed | Outcome::Xfailed { .. } => {}
        }
    }
    if let Some(&first) = causes.first() {
        return Outcome::failed(
            blame(!causes.contains(&Failure::Harness), first),
            notes.join("; "),
        );
    }
    let how = launcher.map_or("was ended", |exit| &exit.how);
    match (skip, ranks_where(ranks, |rank| rank.body.is_none() || rank.exit.is_none())) {
        (Some(Outcome::Skipped { cause, reason }), _)
            if ranks.iter().any(|rank| rank.body.is_none()) =>
        {
            let stopped = ranks_where(ranks, |rank| rank.body.is_none()).unwrap_or_default();
            let reason = format!("{} ({stopped} did not finish)", reason.unwrap_or_default());
            Outcome::Skipped { cause, reason: Some(reason) }
        }
        (Some(skip), _) => skip,
        (None, Some(silent)) => Outcome::failed(
            blame(ranks.iter().all(Account::has_begun), Failure::Crash),
            format!("no result came from {silent}, and the launcher {how}"),
        ),
        (None, None) if launcher.is_some_and(|exit| exit.success) => Outcome::Passed,
        (None, None) => {
            Outcome::failed(Failure::Harness, format!("every rank passed, but the launcher {how}"))
        }
    }
}

/// Lists the matching ranks, as in "rank 0, rank 3". Returns `None` if no rank matches.
fn ranks_where(ranks: &[Account], wanted: impl Fn(&Account) -> bool) -> Option<String> {
    let numbers = (0..ranks.len()).filter(|&number| wanted(&ranks[number]));
    let names: Vec<_> = numbers.map(|number| format!("rank {number}")).collect();
    (!names.is_empty()).then(|| some_of(&names))
}

fn subtests(&Evidence { worker, ranks, .. }: &Evidence) -> Vec<Subtest> {
    let with_message = |end: &End| match end {
        End::Panicked(Payload::Text(message)) => Some(Outcome::failed(Failure::Assert, message)),
        _ => None,
    };
    let mut all = Vec::new();
    for (name, body) in &worker.subtests {
        all.push(Subtest { name: name.clone(), outcome: of_body(body, with_message) });
    }
    for (number, rank) in ranks.iter().enumerate() {
        for (name, body) in &rank.subtests {
            all.push(Subtest {
                name: format!("rank {number}/{name}"),
                outcome: of_body(body, with_message),
            });
        }
    }
    all
}

/// Turns the outcome into a failure if a subtest has failed.
fn with_subtests(outcome: Outcome, subtests: &[Subtest]) -> Outcome {
    let failed: Vec<&str> =
        subtests.iter().filter(|s| s.outcome.is_failure()).map(|s| &*s.name).collect();
    if failed.is_empty() || outcome.is_failure() {
        return outcome;
    }
    let note =
        format!("{} of {} subtests failed: {}", failed.len(), subtests.len(), some_of(&failed));
    Outcome::failed(Failure::Assert, note)
}

/// Returns a failure note if the worker or a rank exited unsuccessfully after the body had ended.
fn failing_exit(&Evidence { worker, ranks, .. }: &Evidence) -> Option<String> {
    let note = |who: &dyn std::fmt::Display, account: &Account| match account {
        Account { body: Some(_), exit: Some(Exit { success: false, how }), .. } => {
            Some(format!("{who} {how} after the test had ended"))
        }
        _ => None,
    };
    let of_rank = |(number, rank)| note(&format_args!("rank {number}"), rank);
    note(&"the test's process", worker).or_else(|| ranks.iter().enumerate().find_map(of_rank))
}
