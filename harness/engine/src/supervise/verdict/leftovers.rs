//! What an earlier test has left in the worker means for an attempt: a thread, or a poisoned lock. It must cost the
//! running test nothing, and a thread's crash must not be lost.

use super::{Evidence, Stop};
use crate::model::{Frame, JobId, Outcome};
use crate::protocol::{Body, End, ThreadOrigin, is_about_poison};

#[derive(Debug, PartialEq)]
pub(in crate::supervise) enum Repeat {
    /// The thread has panicked or skipped. Its own test has passed, which excuses that.
    Disturbed,
    Died(Suspicion),
    /// `skip!` unwinds, which poisons the locks that its test holds, and a `LazyLock` that it is initializing.
    Poisoned,
    /// It has failed as it was expected to. But that was after a skip, whose poison may have been the cause.
    Excused,
}

/// A worker's death that fails the run, unless the repeat shows that it was the running test's own doing. That test
/// may have used a pool of threads which an earlier one had started.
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

pub(super) fn repeat(outcome: &Outcome, evidence: &Evidence) -> Option<Repeat> {
    if evidence.is_repeat || matches!(evidence.stop, Some(Stop::Interrupted(_))) {
        return None;
    }
    let died = |death, left_by| Some(Repeat::Died(Suspicion { death, left_by }));
    match (evidence.death(), evidence.dying_thread) {
        (Some(death), Some(ThreadOrigin::Leftover(job))) => died(death, Some(job)),
        // Where no thread is known, the running test gets the blame. But then it cannot get an excuse.
        (Some(death), None | Some(ThreadOrigin::Unknown))
            if evidence.follows_another && evidence.stop.is_none() && !outcome.is_failure() =>
        {
            died(death, None)
        }
        _ if evidence.follows_skip && has_met_poison(outcome, evidence) => Some(Repeat::Poisoned),
        _ if evidence.follows_skip && is_excused(outcome, evidence) => Some(Repeat::Excused),
        _ => (evidence.worker.was_disturbed && may_be_swayed(outcome, evidence))
            .then_some(Repeat::Disturbed),
    }
}

/// Whether another thread's skip, or the words of its panic, may have made this outcome.
fn may_be_swayed(outcome: &Outcome, evidence: &Evidence) -> bool {
    let is_skipped_by_other =
        |body: &Body| body.skip.as_ref().is_some_and(|skip| !skip.by_own_thread);
    match outcome {
        Outcome::Skipped { .. } | Outcome::Xfailed { .. } => true,
        Outcome::Passed => evidence.bodies().any(is_skipped_by_other),
        // A skip can make a failure of a thread's panic, which a pass would have excused.
        Outcome::Failed { .. } => {
            !evidence.worker.thread_panics.is_empty() && evidence.bodies().any(is_skipped_by_other)
        }
    }
}

/// By `#[xfail]` or `#[should_panic]`.
fn is_excused(outcome: &Outcome, evidence: &Evidence) -> bool {
    match outcome {
        Outcome::Xfailed { .. } => true,
        Outcome::Passed => matches!(evidence.worker.body, Some(Body { end: End::Panicked(_), .. })),
        Outcome::Skipped { .. } | Outcome::Failed { .. } => false,
    }
}

/// By a panic, or by an error that it has returned or given as its reason to skip.
fn has_met_poison(outcome: &Outcome, &Evidence { worker, output, .. }: &Evidence) -> bool {
    let is_in_words = match worker.body.as_ref().map(|body| &body.end) {
        Some(End::Erred(message)) => is_about_poison(message.as_deref().unwrap_or(output)),
        Some(End::Skipped) => outcome.message().is_some_and(is_about_poison),
        _ => false,
    };
    worker.has_met_poison || (is_in_words && worker.thread_panics.is_empty())
}
