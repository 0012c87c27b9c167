//! Records when each attempt ran and in which worker, so that `--bisect` can find the tests that
//! may have caused a failure.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::model::JobId;

#[derive(Default)]
pub(crate) struct WorkerHistory {
    attempts: Vec<AttemptSpan>,
    /// For each job that has failed, the index in `attempts` of its first failure.
    failures: BTreeMap<JobId, usize>,
}

pub(super) struct AttemptSpan {
    pub(super) job: JobId,
    /// Identifies the worker that made the attempt.
    pub(super) worker: u64,
    pub(super) time: RangeInclusive<Duration>,
}

/// A failed job, and the other jobs that may have caused the failure. Each list names a job once,
/// in the order in which the attempts ended.
pub(crate) struct FailureContext {
    pub(crate) job: JobId,
    /// The jobs that ran earlier in the same worker.
    pub(crate) before: Vec<JobId>,
    /// The jobs that ran at the same time in other workers.
    pub(crate) beside: Vec<JobId>,
}

impl WorkerHistory {
    pub(super) fn add(&mut self, entry: AttemptSpan, has_failed: bool) {
        if has_failed {
            self.failures.entry(entry.job).or_insert(self.attempts.len());
        }
        self.attempts.push(entry);
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = FailureContext> {
        self.failures.iter().map(|(&job, &position)| {
            let AttemptSpan { worker, time, .. } = &self.attempts[position];
            let jobs = |entries: &[AttemptSpan], is_wanted: &dyn Fn(&AttemptSpan) -> bool| {
                let mut seen = HashSet::from([job]);
                let wanted = entries.iter().filter(|it| is_wanted(it)).map(|it| it.job);
                Vec::from_iter(wanted.filter(|&other| seen.insert(other)))
            };
            let overlaps =
                |it: &AttemptSpan| it.time.start() <= time.end() && time.start() <= it.time.end();
            FailureContext {
                job,
                before: jobs(&self.attempts[..position], &|it| it.worker == *worker),
                beside: jobs(&self.attempts, &|it| it.worker != *worker && overlaps(it)),
            }
        })
    }
}
