//! The verdict on an attempt. It is a pure function of what the worker said, how its process ended,
//! the clock and the test's expectations, and nothing else makes the outcome of a test that ran.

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
use crate::plan::Xfail;
use crate::protocol::meaning::{by_should_panic, of_body};
use crate::protocol::{Account, Body, End, Exit, Payload, Phase, ThreadOrigin};
use crate::text::some_of;

pub(super) struct Evidence<'a> {
    /// It has the exit only if the process ended during this test, or ran no other.
    pub(super) worker: &'a Account,
    /// Empty except for an MPI test.
    pub(super) ranks: &'a [Account],
    pub(super) stop: Option<&'a Stop>,
    pub(super) duration: Duration,
    pub(super) output: &'a str,
    /// The thread that ended the process, if the worker could tell.
    pub(super) dying_thread: Option<ThreadOrigin>,
    /// Where it crashed or hung.
    pub(super) frame: Option<&'a Frame>,
    /// Whether its worker has run other tests before.
    pub(super) follows_another: bool,
    /// Whether one of those has skipped.
    pub(super) follows_skip: bool,
    /// Whether it is itself a [`Verdict::Repeat`], which is made only once.
    pub(super) is_repeat: bool,
}

/// Why we ended a worker.
#[derive(Clone, Debug)]
pub(super) enum Stop {
    TimedOut(Duration),
    /// The body had not begun after this time.
    NeverBegan(Duration),
    /// By this signal or event.
    Interrupted(&'static str),
    Breach(Breach),
}

pub(super) struct Expected<'a> {
    pub(super) should_panic: Option<&'a ShouldPanic>,
    pub(super) place: &'a Place,
    /// Those that apply, with the nearest last.
    pub(super) xfails: Vec<&'a Xfail>,
    pub(super) too_slow: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Final {
        outcome: Outcome,
        subtests: Vec<Subtest>,
    },
    /// What an earlier test has left may have decided it, so it does not count, and is made again in a fresh worker.
    Repeat(Repeat),
}

pub(super) fn verdict(evidence: &Evidence, expected: &Expected) -> Verdict {
    let subtests = subtests(evidence);
    let outcome = outcome(evidence, &subtests, expected, &expected.xfails);
    match leftovers::repeat(&outcome, evidence) {
        Some(repeat) => Verdict::Repeat(repeat),
        None => Verdict::Final { outcome, subtests },
    }
}

/// The outcome under these `xfails`. Each step can add a fault, and only `excuses` can lift one.
fn outcome(
    evidence: &Evidence,
    subtests: &[Subtest],
    expected: &Expected,
    xfails: &[&Xfail],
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
        // No expectation excuses this: a leak checker, say, reports only at the exit.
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

    /// The first that has ended a subtest or a body, or else a thread.
    pub(super) fn panic(&self) -> Option<Box<Panic>> {
        let in_a_thread =
            || self.accounts().find_map(|it| it.thread_panics.first().cloned().map(Box::new));
        self.bodies().find_map(|body| body.panic.clone()).or_else(in_a_thread)
    }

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

/// Only a body that ran can fail by itself, which is the kind of failure that `#[xfail]` excuses.
fn blame(body_ran: bool, cause: Failure) -> Failure {
    if body_ran { cause } else { Failure::Harness }
}

fn of_stop(stop: &Stop, evidence: &Evidence) -> Outcome {
    let waiting = match ranks_where(evidence.ranks, |rank| rank.body.is_none()) {
        Some(ranks) => format!(", waiting for {ranks}"),
        None => String::new(),
    };
    match stop {
        Stop::Interrupted(by) => {
            Outcome::failed(Failure::Interrupted, format!("{INTERRUPTED} {by}"))
        }
        Stop::TimedOut(limit) => Outcome::failed(
            blame(evidence.has_begun(), Failure::Timeout),
            format!("{}{waiting}{}", timed_out(*limit), in_hook(evidence.worker)),
        ),
        Stop::NeverBegan(limit) => {
            let what = match (evidence.worker.phase, evidence.ranks) {
                (Phase::Sent, _) => "its worker had not started",
                (Phase::InHook, _) => "its hook had not called it",
                (_, []) => "its cases had not been made",
                (_, _) => "no rank had begun",
            };
            Outcome::failed(Failure::Harness, format!("{what} after {}", format_duration(*limit)))
        }
        Stop::Breach(breach) => Outcome::failed(
            // A test can write to the worker's pipe.
            blame(evidence.has_begun() && matches!(breach, Breach::Garbled(_)), Failure::Crash),
            format!("the test's process was ended: {breach}"),
        ),
    }
}

const TIMED_OUT: &str = "the test timed out";

/// The note on a time-out.
pub fn timed_out(limit: Duration) -> String {
    format!("{TIMED_OUT} after {}", format_duration(limit))
}

fn in_hook(account: &Account) -> &'static str {
    if account.is_after_body { ", in a hook after its body" } else { "" }
}

fn ended_early(account: &Account, has_begun: bool) -> Outcome {
    let how = account.exit.as_ref().map_or("stopped answering", |exit| &exit.how);
    let when = if has_begun { "ended" } else { "began" };
    Outcome::failed(
        blame(has_begun, Failure::Crash),
        format!("the test's process {how} before the test {when}{}", in_hook(account)),
    )
}

fn of_process(account: &Account, expected: &Expected) -> Outcome {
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

/// A pass needs every rank's own word and exit, and the launcher's.
fn of_ranks(ranks: &[Account], launcher: Option<&Exit>, expected: &Expected) -> Outcome {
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

/// "rank 0, rank 3", unless there is none.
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

/// A process that failed after its body had ended.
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
