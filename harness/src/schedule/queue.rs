//! The jobs that have no result yet: those that wait for others, and those that are ready.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use crate::plan::Needs;

/// What the scheduler knows of a job.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Run {
        group: usize,
        after: Vec<usize>,
    },
    /// It needs no worker.
    Settled,
    /// It has its result already.
    Finished {
        passed: bool,
    },
}

#[derive(Default)]
struct Job {
    group: usize,
    /// How many jobs it waits for; zero also once it is blocked.
    awaited: usize,
    dependents: Vec<usize>,
    fresh: bool,
}

/// Sorts first what is hardest to fit in later: many devices, then the long chains behind a lock.
/// What runs alone comes last, when the others have left anyway.
type Priority = (bool, Reverse<usize>, Reverse<usize>);

pub(super) struct Queue {
    jobs: Vec<Job>,
    priorities: Vec<Priority>,
    ready: Vec<VecDeque<usize>>,
    /// The groups with ready jobs.
    wanting: BTreeSet<(Priority, usize)>,
    settled: VecDeque<usize>,
    blocked: VecDeque<(usize, usize)>,
    unfinished: usize,
}

impl Queue {
    pub(super) fn new(groups: &[Needs], tasks: Vec<Task>) -> Self {
        let priority = |needs: &Needs| {
            let devices = needs.devices.as_ref().map_or(0, |need| need.count);
            (needs.alone, Reverse(devices), Reverse(needs.locks.len()))
        };
        let mut queue = Self {
            jobs: tasks.iter().map(|_| Job::default()).collect(),
            priorities: groups.iter().map(priority).collect(),
            ready: vec![VecDeque::new(); groups.len()],
            wanting: BTreeSet::new(),
            settled: VecDeque::new(),
            blocked: VecDeque::new(),
            unfinished: tasks.len(),
        };
        let mut finished = Vec::new();
        for (job, task) in tasks.into_iter().enumerate() {
            match task {
                Task::Settled => queue.settled.push_back(job),
                Task::Finished { passed } => finished.push((job, passed)),
                Task::Run { group, after } => {
                    (queue.jobs[job].group, queue.jobs[job].awaited) = (group, after.len());
                    if after.is_empty() {
                        queue.line_of(job).push_back(job);
                    }
                    for dependency in after {
                        queue.jobs[dependency].dependents.push(job);
                    }
                }
            }
        }
        finished.into_iter().for_each(|(job, passed)| queue.finished(job, passed));
        queue
    }

    /// The ready jobs of the job's group, for it to join.
    fn line_of(&mut self, job: usize) -> &mut VecDeque<usize> {
        let group = self.jobs[job].group;
        if self.ready[group].is_empty() {
            self.wanting.insert((self.priorities[group], group));
        }
        &mut self.ready[group]
    }

    pub(super) fn groups_by_priority(&self) -> impl Iterator<Item = usize> {
        self.wanting.iter().map(|&(_, group)| group)
    }

    pub(super) fn ready_jobs(&self, group: usize) -> usize {
        self.ready[group].len()
    }

    pub(super) fn peek(&self, group: usize) -> Option<usize> {
        self.ready[group].front().copied()
    }

    pub(super) fn pop(&mut self, group: usize) -> Option<usize> {
        let job = self.ready[group].pop_front();
        if self.ready[group].is_empty() {
            self.wanting.remove(&(self.priorities[group], group));
        }
        job
    }

    pub(super) fn wants_fresh_worker(&self, job: usize) -> bool {
        self.jobs[job].fresh
    }

    pub(super) fn has_settled_before(&self, job: usize) -> bool {
        matches!(self.settled.front(), Some(&first) if first < job)
    }

    pub(super) fn pop_settled(&mut self, before: usize) -> Option<usize> {
        if self.has_settled_before(before) { self.settled.pop_front() } else { None }
    }

    /// A job, and its dependency that did not pass.
    pub(super) fn pop_blocked(&mut self) -> Option<(usize, usize)> {
        self.blocked.pop_front()
    }

    pub(super) fn want_fresh_worker(&mut self, job: usize, fresh: bool) {
        self.jobs[job].fresh = fresh;
    }

    pub(super) fn put_back(&mut self, job: usize) {
        self.line_of(job).push_front(job);
    }

    pub(super) fn finished(&mut self, job: usize, passed: bool) {
        self.unfinished -= 1;
        for dependent in std::mem::take(&mut self.jobs[job].dependents) {
            let awaited = self.jobs[dependent].awaited;
            self.jobs[dependent].awaited = if passed { awaited.saturating_sub(1) } else { 0 };
            match (awaited, passed) {
                (1.., false) => self.blocked.push_back((dependent, job)),
                (1, true) => self.line_of(dependent).push_back(dependent),
                _ => {}
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unfinished == 0
    }
}
