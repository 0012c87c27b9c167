//! Decides whether an attempt must be repeated because of something that an earlier test left in
//! the worker: a running thread, or a poisoned lock. The running test must not be blamed for
//! either, and a leftover thread's crash must still be reported.

use super::{Evidence, StopReason};
use crate::model::{Frame, JobId, Outcome};
use crate::protocol::{Body, End, ThreadOrigin, is_about_poison};

/// Why an attempt does not count, and runs again in a fresh worker.
#[derive(Debug, PartialEq)]
pub(in crate::supervise) enum Repeat {
    /// A leftover thread panicked or skipped. That is not an error, since the test that started the
    /// thread has passed.
    Disturbed,
    /// The process died, possibly in a leftover thread.
    Died(Suspicion),
    /// The test found a poisoned lock after an earlier test had skipped. `skip!` unwinds, which
    /// poisons the locks that its test holds, and a `LazyLock` that it is initializing.
    Poisoned,
    /// The test failed as expected, but after an earlier test had skipped. A poisoned lock may have
    /// been the real cause.
    Excused,
}

/// A worker's death that may come from a leftover thread. It fails the run, unless the repeated
/// attempt dies in the same way. Then the running test caused it, for example through a thread pool
/// that an earlier test had started.
#[derive(Debug, PartialEq)]
pub(in crate::supervise) struct Suspicion {
    pub(in crate::supervise) death: Death,
    /// The job during which the thread was started, where that is known.
    pub(in crate::supervise) left_by: Option<JobId>,
}

/// How a thread that may not be the test's own has ended the process.
#[derive(Debug, PartialEq)]
pub(in crate::supervise) struct Death {
    /// The rest of a sentence about the process: "was killed by SIGSEGV (signal 11)".
    pub(in crate::supervise) how: String,
    frame: Option<Frame>,
}

impl Evidence<'_> {
    /// Returns how the process died, if a thread other than the test's own may have caused it.
    pub(in crate::supervise) fn death(&self) -> Option<Death> {
        let how = match &self.worker.body {
            None if self.dying_thread != Some(ThreadOrigin::Own) => {
                self.worker.exit.as_ref()?.how.clone()
            }
            Some(Body {
                end: End::Panicked(_),
                ended_by_other_thread: true,
                panic: Some(panic),
                ..
            }) => {
                format!("aborted, as a thread {panic}")
            }
            _ => return None,
        };
        Some(Death { how, frame: self.frame.cloned() })
    }
}

/// Returns why the attempt must be repeated, or `None` if its outcome stands.
pub(super) fn repeat(outcome: &Outcome, evidence: &Evidence) -> Option<Repeat> {
    if evidence.is_repeat || matches!(evidence.stop, Some(StopReason::Interrupted(_))) {
        return None;
    }
    let died = |death, left_by| Some(Repeat::Died(Suspicion { death, left_by }));
    match (evidence.death(), evidence.dying_thread) {
        (Some(death), Some(ThreadOrigin::Leftover(job))) => died(death, Some(job)),
        // If the thread is unknown, a failure stays with the running test. But an expected failure
        // is repeated, since it could hide another test's crash.
        (Some(death), None | Some(ThreadOrigin::Unknown))
            if evidence.follows_another && evidence.stop.is_none() && !outcome.is_failure() =>
        {
            died(death, None)
        }
        _ if evidence.follows_skip && has_met_poison(outcome, evidence) => Some(Repeat::Poisoned),
        _ if evidence.follows_skip && is_excused(outcome, evidence) => Some(Repeat::Excused),
        _ => (evidence.worker.was_disturbed && may_come_from_leftover_thread(outcome, evidence))
            .then_some(Repeat::Disturbed),
    }
}

/// Whether a leftover thread's skip or panic message may have caused this outcome.
fn may_come_from_leftover_thread(outcome: &Outcome, evidence: &Evidence) -> bool {
    let is_skipped_by_other =
        |body: &Body| body.skip.as_ref().is_some_and(|skip| !skip.by_own_thread);
    match outcome {
        Outcome::Skipped { .. } | Outcome::Xfailed { .. } => true,
        Outcome::Passed => evidence.bodies().any(is_skipped_by_other),
        // A pass excuses a thread's panic but a skip does not, so another thread's skip can turn a
        // pass into a failure.
        Outcome::Failed { .. } => {
            !evidence.worker.thread_panics.is_empty() && evidence.bodies().any(is_skipped_by_other)
        }
    }
}

/// Whether the test failed in a way that `#[xfail]` or `#[should_panic]` expects.
fn is_excused(outcome: &Outcome, evidence: &Evidence) -> bool {
    match outcome {
        Outcome::Xfailed { .. } => true,
        Outcome::Passed => matches!(evidence.worker.body, Some(Body { end: End::Panicked(_), .. })),
        Outcome::Skipped { .. } | Outcome::Failed { .. } => false,
    }
}

/// Whether the test ran into a poisoned lock, judging by its panic, the error that it returned, or
/// its skip reason.
fn has_met_poison(outcome: &Outcome, &Evidence { worker, output, .. }: &Evidence) -> bool {
    let is_in_words = match worker.body.as_ref().map(|body| &body.end) {
        Some(End::Erred(message)) => is_about_poison(message.as_deref().unwrap_or(output)),
        Some(End::Skipped) => outcome.message().is_some_and(is_about_poison),
        _ => false,
    };
    worker.has_met_poison || (is_in_words && worker.thread_panics.is_empty())
}
