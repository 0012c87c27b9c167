//! One attempt at a test: what the supervisor has seen of it, and the verdict.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::outcome::{Failure, Outcome, Subtest};
use crate::plan::{Job, Plan};
use crate::text::some_of;

pub(super) struct Running {
    pub(super) job: usize,
    /// On the run's clock.
    pub(super) since: Duration,
    /// When a tick first found it running.
    pub(super) noticed: Option<Instant>,
    pub(super) warned: bool,
    pub(super) sent_ahead: bool,
    pub(super) seen: Seen,
    pub(super) directory: Option<TempDir>,
    pub(super) scratch: Option<TempDir>,
}

impl Running {
    pub(super) fn new(plan: &Plan, job: usize, since: Duration) -> Self {
        let mut seen = Seen::default();
        if let Some(&Job { ranks: Some(ranks), .. }) = plan.job(job) {
            seen.open_ranks.extend(0..ranks);
        }
        Self {
            job,
            since,
            noticed: None,
            warned: false,
            sent_ahead: false,
            seen,
            directory: None,
            scratch: None,
        }
    }
}

/// What the worker has reported along the way.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) skip: Option<String>,
    pub(super) subtests: Vec<Subtest>,
    /// The ranks that have not passed yet.
    pub(super) open_ranks: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(super) enum Ending {
    Reported(Outcome),
    /// Says what happened to the process.
    Died(String),
    TimedOut(Duration),
    Interrupted(String),
}

/// `expected` is the outcome to give for a failure, where `#[xfail]` applies.
pub(super) fn verdict(ending: Ending, seen: &Seen, expected: Option<Outcome>) -> Outcome {
    let outcome = match (ending, &seen.skip) {
        (Ending::Reported(outcome), _) => outcome,
        (Ending::Interrupted(by), _) => {
            return Outcome::failed(
                Failure::Interrupted,
                format!("the run was interrupted by {by}"),
            );
        }
        (_, Some(reason)) => Outcome::unable(reason),
        (Ending::Died(how), None) => Outcome::failed(
            Failure::Crash,
            format!("the test's process {how} before the test ended"),
        ),
        (Ending::TimedOut(limit), None) => {
            let limit = humantime::format_duration(limit);
            let ranks: Vec<_> = seen.open_ranks.iter().map(|rank| format!("rank {rank}")).collect();
            let waiting = if ranks.is_empty() {
                String::new()
            } else {
                format!(", waiting for {}", some_of(&ranks))
            };
            Outcome::failed(Failure::Timeout, format!("the test timed out after {limit}{waiting}"))
        }
    };
    match (with_subtests(outcome, &seen.subtests), expected) {
        (
            Outcome::Failed { cause: Failure::Assert | Failure::Crash | Failure::Timeout, .. },
            Some(expected),
        ) => expected,
        (Outcome::Passed, Some(expected)) => {
            let reason = expected.message().map(|reason| format!(": {reason}")).unwrap_or_default();
            Outcome::failed(
                Failure::Assert,
                format!("the test passed, but `#[xfail]` expects a failure{reason}"),
            )
        }
        (outcome, _) => outcome,
    }
}

fn with_subtests(outcome: Outcome, subtests: &[Subtest]) -> Outcome {
    if subtests.is_empty() || outcome.is_failure() {
        return outcome;
    }
    let failed: Vec<&str> =
        subtests.iter().filter(|s| s.outcome.is_failure()).map(|s| &*s.name).collect();
    if failed.is_empty() {
        return outcome;
    }
    let note =
        format!("{} of {} subtests failed: {}", failed.len(), subtests.len(), some_of(&failed));
    Outcome::failed(Failure::Assert, note)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn died() -> Ending {
        Ending::Died("exited with code 0".into())
    }

    fn cause(outcome: Outcome) -> Option<Failure> {
        if let Outcome::Failed { cause, .. } = outcome { Some(cause) } else { None }
    }

    #[test]
    fn a_process_that_ends_without_a_result_has_not_passed() {
        assert_eq!(cause(verdict(died(), &Seen::default(), None)), Some(Failure::Crash));
    }

    #[test]
    fn a_skip_outranks_a_later_crash_but_not_an_earlier_failed_subtest() {
        let mut seen = Seen { skip: Some("why".into()), ..Seen::default() };
        assert_eq!(verdict(died(), &seen, None), Outcome::unable("why"));
        seen.subtests
            .push(Subtest { name: "a".into(), outcome: Outcome::failed(Failure::Assert, "") });
        assert_eq!(verdict(died(), &seen, None).message(), Some("1 of 1 subtests failed: a"));
    }

    #[test]
    fn xfail_excuses_only_the_tests_own_failure() {
        let expected = Outcome::Xfailed { reason: None };
        let judge = |ending| verdict(ending, &Seen::default(), Some(expected.clone()));
        assert_eq!(judge(died()), expected);
        assert_eq!(cause(judge(Ending::Reported(Outcome::Passed))), Some(Failure::Assert));
        assert_eq!(judge(Ending::Reported(Outcome::unable("why"))), Outcome::unable("why"));
        assert_eq!(cause(judge(Ending::Interrupted("SIGINT".into()))), Some(Failure::Interrupted));
        let refused = Outcome::failed(Failure::Harness, "no launcher");
        assert_eq!(judge(Ending::Reported(refused.clone())), refused);
    }
}
