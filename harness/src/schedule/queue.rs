//! The jobs that have no result yet: those that wait for others, and those that are ready.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use crate::model::{ById, GroupId, JobId, Needs, SetId};

/// What the scheduler knows of a job.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Run {
        group: GroupId,
        after: Vec<SetId>,
    },
    /// It needs no worker.
    Settled,
}

struct Job {
    group: GroupId,
    /// How many sets it waits for; zero also once it is blocked.
    awaited: usize,
    member_of: Vec<SetId>,
    fresh: bool,
}

/// Jobs that must all pass before their dependents are ready.
struct Set {
    unfinished: usize,
    dependents: Vec<JobId>,
}

/// Sorts first what is hardest to fit in later: many devices, then the long chains behind a lock.
/// What runs alone comes last, when the others have left anyway.
type Priority = (bool, Reverse<usize>, Reverse<usize>);

pub(super) struct Queue {
    jobs: ById<JobId, Job>,
    sets: ById<SetId, Set>,
    priorities: ById<GroupId, Priority>,
    ready: ById<GroupId, VecDeque<JobId>>,
    /// The groups with ready jobs.
    wanting: BTreeSet<(Priority, GroupId)>,
    settled: VecDeque<JobId>,
    blocked: VecDeque<(JobId, JobId)>,
    unfinished: usize,
}

impl Queue {
    pub(super) fn new(
        groups: &[Needs],
        tasks: ById<JobId, Task>,
        sets: &ById<SetId, Vec<JobId>>,
    ) -> Self {
        let priority = |needs: &Needs| {
            let devices = needs.devices.as_ref().map_or(0, |need| need.count);
            (needs.alone, Reverse(devices), Reverse(needs.locks.len()))
        };
        let job = |_| Job { group: GroupId(0), awaited: 0, member_of: Vec::new(), fresh: false };
        let set = |members: &Vec<JobId>| Set { unfinished: members.len(), dependents: Vec::new() };
        let mut queue = Self {
            jobs: tasks.iter().map(job).collect(),
            sets: sets.iter().map(set).collect(),
            priorities: groups.iter().map(priority).collect(),
            ready: vec![VecDeque::new(); groups.len()].into(),
            wanting: BTreeSet::new(),
            settled: VecDeque::new(),
            blocked: VecDeque::new(),
            unfinished: tasks.len(),
        };
        for (set, members) in sets.entries() {
            members.iter().for_each(|&member| queue.jobs[member].member_of.push(set));
        }
        for (job, task) in tasks.entries() {
            let Task::Run { group, after } = task else {
                queue.settled.push_back(job);
                continue;
            };
            (queue.jobs[job].group, queue.jobs[job].awaited) = (*group, after.len());
            if after.is_empty() {
                queue.line_of(job).push_back(job);
            }
            after.iter().for_each(|&set| queue.sets[set].dependents.push(job));
        }
        queue
    }

    /// The ready jobs of the job's group, for it to join.
    fn line_of(&mut self, job: JobId) -> &mut VecDeque<JobId> {
        let group = self.jobs[job].group;
        if self.ready[group].is_empty() {
            self.wanting.insert((self.priorities[group], group));
        }
        &mut self.ready[group]
    }

    pub(super) fn groups_by_priority(&self) -> impl Iterator<Item = GroupId> {
        self.wanting.iter().map(|&(_, group)| group)
    }

    pub(super) fn ready_jobs(&self, group: GroupId) -> usize {
        self.ready[group].len()
    }

    pub(super) fn peek(&self, group: GroupId) -> Option<JobId> {
        self.ready[group].front().copied()
    }

    pub(super) fn pop(&mut self, group: GroupId) -> Option<JobId> {
        let job = self.ready[group].pop_front();
        if self.ready[group].is_empty() {
            self.wanting.remove(&(self.priorities[group], group));
        }
        job
    }

    pub(super) fn wants_fresh_worker(&self, job: JobId) -> bool {
        self.jobs[job].fresh
    }

    pub(super) fn has_settled_before(&self, job: JobId) -> bool {
        matches!(self.settled.front(), Some(&first) if first < job)
    }

    pub(super) fn pop_settled(&mut self, before: JobId) -> Option<JobId> {
        if self.has_settled_before(before) { self.settled.pop_front() } else { None }
    }

    /// A job, and its dependency that did not pass.
    pub(super) fn pop_blocked(&mut self) -> Option<(JobId, JobId)> {
        self.blocked.pop_front()
    }

    pub(super) fn want_fresh_worker(&mut self, job: JobId, fresh: bool) {
        self.jobs[job].fresh = fresh;
    }

    pub(super) fn put_back(&mut self, job: JobId) {
        self.line_of(job).push_front(job);
    }

    pub(super) fn finished(&mut self, job: JobId, passed: bool) {
        self.unfinished -= 1;
        for set in std::mem::take(&mut self.jobs[job].member_of) {
            self.sets[set].unfinished -= 1;
            if !passed || self.sets[set].unfinished == 0 {
                self.release(set, job, passed);
            }
        }
    }

    /// The set's jobs have all passed, or `last` has not.
    fn release(&mut self, set: SetId, last: JobId, passed: bool) {
        for dependent in std::mem::take(&mut self.sets[set].dependents) {
            let awaited = self.jobs[dependent].awaited;
            self.jobs[dependent].awaited = if passed { awaited.saturating_sub(1) } else { 0 };
            match (awaited, passed) {
                (1.., false) => self.blocked.push_back((dependent, last)),
                (1, true) => self.line_of(dependent).push_back(dependent),
                _ => {}
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unfinished == 0
    }
}
