//! For `--bisect`: when each attempt ran, and in which worker.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::model::JobId;

#[derive(Default)]
pub(crate) struct History {
    attempts: Vec<Entry>,
    /// The position of the first failure of each job that has one.
    failures: BTreeMap<JobId, usize>,
}

pub(super) struct Entry {
    pub(super) job: JobId,
    /// Identifies the worker that made the attempt.
    pub(super) worker: u64,
    pub(super) time: RangeInclusive<Duration>,
}

/// A job that has failed, and the others that may have had a part in that. Each is there once, in the order of their ends.
pub(crate) struct Circumstances {
    pub(crate) job: JobId,
    /// In its own worker.
    pub(crate) before: Vec<JobId>,
    /// At the same time, in other workers.
    pub(crate) beside: Vec<JobId>,
}

impl History {
    pub(super) fn add(&mut self, entry: Entry, has_failed: bool) {
        if has_failed {
            self.failures.entry(entry.job).or_insert(self.attempts.len());
        }
        self.attempts.push(entry);
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = Circumstances> {
        self.failures.iter().map(|(&job, &position)| {
            let Entry { worker, time, .. } = &self.attempts[position];
            let jobs = |entries: &[Entry], is_wanted: &dyn Fn(&Entry) -> bool| {
                let mut seen = HashSet::from([job]);
                let wanted = entries.iter().filter(|it| is_wanted(it)).map(|it| it.job);
                Vec::from_iter(wanted.filter(|&other| seen.insert(other)))
            };
            let overlaps =
                |it: &Entry| it.time.start() <= time.end() && time.start() <= it.time.end();
            Circumstances {
                job,
                before: jobs(&self.attempts[..position], &|it| it.worker == *worker),
                beside: jobs(&self.attempts, &|it| it.worker != *worker && overlaps(it)),
            }
        })
    }
}
