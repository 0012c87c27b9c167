//! The scheduler's queue of jobs that have no result yet. A job waits for the tests in its
//! `#[depends_on]`, and then joins the ready queue of its group.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use crate::model::{ById, Device, GroupId, Instance, JobId, Needs, SetId};

/// What the scheduler knows of a job.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Run {
        group: GroupId,
        /// The sets of jobs that this job depends on.
        after: Vec<SetId>,
        /// Whether the jobs in `after` must pass. Otherwise any result will do.
        needs_passes: bool,
        cost: Duration,
    },
    /// The plan already holds the outcome, as for an ignored test, so no worker is needed.
    Settled,
}

struct QueuedJob {
    group: GroupId,
    cost: Duration,
    /// How many sets the job still waits for. Also zero once a dependency has blocked it.
    awaited: usize,
    needs_passes: bool,
    member_of: Vec<SetId>,
    /// Whether the job must be the first that its worker runs.
    fresh: bool,
}

/// Jobs that must all have their results before their dependents are ready.
struct Set {
    unfinished: usize,
    dependents: Vec<JobId>,
}

/// The sort key that starts first the groups that are hardest to fit in later: many devices, a
/// large share of each, many threads, and then many locks, whose jobs run one after another. Groups
/// that must run alone come last, when the other workers have exited anyway.
pub(super) type FitOrder = (bool, Reverse<(usize, u64)>, Reverse<(usize, usize)>);

/// The sort key of a group. Within a tier, the group with the most work comes first.
type Priority = (FitOrder, Reverse<Duration>);

pub(super) struct Queue {
    jobs: ById<JobId, QueuedJob>,
    sets: ById<SetId, Set>,
    priorities: ById<GroupId, Priority>,
    ready: ById<GroupId, VecDeque<JobId>>,
    /// The cost of each group's ready jobs.
    work: ById<GroupId, Duration>,
    /// The groups with ready jobs.
    ready_groups: BTreeSet<(Priority, GroupId)>,
    /// For each job that waits for a retry, the devices that the retry must not use.
    pub(super) avoided: HashMap<JobId, Vec<Device>>,
    /// Counts the changes that may let a new worker start.
    pub(super) changes: u64,
    /// The jobs that need no worker, in order.
    settled: VecDeque<JobId>,
    /// Jobs to skip, each with its dependency that did not pass.
    blocked: VecDeque<(JobId, JobId)>,
    unfinished: usize,
}

impl Queue {
    pub(super) fn new(
        groups: &[Needs],
        tasks: ById<JobId, Task>,
        sets: &ById<SetId, Vec<JobId>>,
        longest_first: bool,
    ) -> Self {
        let mut totals: ById<GroupId, Duration> = vec![Duration::ZERO; groups.len()].into();
        for task in tasks.iter().filter(|_| longest_first) {
            if let Task::Run { group, cost, .. } = task {
                totals[*group] += *cost;
            }
        }
        let priority = |(needs, &total): (&Needs, _)| {
            let locks = needs.locks.len() + usize::from(needs.takes_turns);
            (
                (needs.alone, Reverse(needs.demand()), Reverse((needs.extra_threads, locks))),
                Reverse(total),
            )
        };
        let job = |_| QueuedJob {
            group: GroupId(0),
            cost: Duration::ZERO,
            awaited: 0,
            needs_passes: true,
            member_of: Vec::new(),
            fresh: false,
        };
        let set = |members: &Vec<JobId>| Set { unfinished: members.len(), dependents: Vec::new() };
        let mut queue = Self {
            jobs: tasks.iter().map(job).collect(),
            sets: sets.iter().map(set).collect(),
            priorities: groups.iter().zip(totals.iter()).map(priority).collect(),
            ready: vec![VecDeque::new(); groups.len()].into(),
            work: vec![Duration::ZERO; groups.len()].into(),
            ready_groups: BTreeSet::new(),
            changes: 0,
            avoided: HashMap::new(),
            settled: VecDeque::new(),
            blocked: VecDeque::new(),
            unfinished: tasks.len(),
        };
        for (set, members) in sets.entries() {
            members.iter().for_each(|&member| queue.jobs[member].member_of.push(set));
        }
        for (job, task) in tasks.entries() {
            let Task::Run { group, after, needs_passes, cost } = task else {
                queue.settled.push_back(job);
                continue;
            };
            // A set is empty if all its members have passed in other processes.
            let awaited = after.iter().filter(|&&set| !sets[set].is_empty()).count();
            let entry = &mut queue.jobs[job];
            (entry.group, entry.cost, entry.awaited) = (*group, *cost, awaited);
            entry.needs_passes = *needs_passes;
            if awaited == 0 {
                queue.ready_queue_for(job).push_back(job);
            }
            after.iter().for_each(|&set| queue.sets[set].dependents.push(job));
        }
        // Quick tests all count as equally long, or noise in their timings would reorder them.
        let length = |&job: &JobId| Reverse(queue.jobs[job].cost.max(Instance::DEFAULT_COST));
        if longest_first && queue.jobs.iter().any(|job| job.cost > Instance::DEFAULT_COST) {
            queue.ready.iter_mut().for_each(|line| line.make_contiguous().sort_by_key(length));
        }
        queue
    }

    /// Counts the job as ready, and returns its group's ready queue. The caller must push the job.
    fn ready_queue_for(&mut self, job: JobId) -> &mut VecDeque<JobId> {
        let QueuedJob { group, cost, .. } = self.jobs[job];
        self.work[group] += cost;
        if self.ready[group].is_empty() || !self.avoided.is_empty() {
            self.changes += 1;
            self.ready_groups.insert((self.priorities[group], group));
        }
        &mut self.ready[group]
    }

    pub(super) fn groups_by_priority(&self) -> impl Iterator<Item = GroupId> {
        self.ready_groups.iter().map(|&(_, group)| group)
    }

    pub(super) fn tier(&self, group: GroupId) -> FitOrder {
        self.priorities[group].0
    }

    pub(super) fn work(&self, group: GroupId) -> Duration {
        self.work[group]
    }

    pub(super) fn ready_jobs(&self, group: GroupId) -> usize {
        self.ready[group].len()
    }

    /// Returns the position of the group's first ready job that may run on the devices in `lease`.
    fn position(&self, group: GroupId, lease: &[Device]) -> Option<usize> {
        let avoids = |job| {
            self.avoided.get(job).is_some_and(|devices| lease.iter().any(|it| it.is_among(devices)))
        };
        self.ready[group].iter().position(|job| !avoids(job))
    }

    /// Returns the devices that the group's first ready job avoids, and whether every ready job
    /// avoids some device. In that case a new worker on those devices might find no job.
    pub(super) fn to_avoid(&self, group: GroupId) -> (&[Device], bool) {
        let first = self.ready[group].front().and_then(|job| self.avoided.get(job));
        (
            first.map_or(&[], Vec::as_slice),
            self.ready[group].iter().all(|job| self.avoided.contains_key(job)),
        )
    }

    pub(super) fn group_of(&self, job: JobId) -> GroupId {
        self.jobs[job].group
    }

    pub(super) fn peek(&self, group: GroupId, lease: &[Device]) -> Option<JobId> {
        Some(self.ready[group][self.position(group, lease)?])
    }

    pub(super) fn pop(&mut self, group: GroupId, lease: &[Device]) -> Option<JobId> {
        let position = self.position(group, lease)?;
        let job = self.ready[group].remove(position)?;
        self.changes += u64::from(!self.avoided.is_empty());
        self.work[group] -= self.jobs[job].cost;
        if self.ready[group].is_empty() {
            self.changes += 1;
            self.ready_groups.remove(&(self.priorities[group], group));
        }
        Some(job)
    }

    pub(super) fn wants_fresh_worker(&self, job: JobId) -> bool {
        self.jobs[job].fresh
    }

    /// Whether a settled job that comes before `job` is still to be reported.
    pub(super) fn has_settled_before(&self, job: JobId) -> bool {
        matches!(self.settled.front(), Some(&first) if first < job)
    }

    pub(super) fn pop_settled(&mut self, before: JobId) -> Option<JobId> {
        if self.has_settled_before(before) { self.settled.pop_front() } else { None }
    }

    /// Takes a job to skip, and its dependency that did not pass.
    pub(super) fn pop_blocked(&mut self) -> Option<(JobId, JobId)> {
        self.blocked.pop_front()
    }

    pub(super) fn want_fresh_worker(&mut self, job: JobId, fresh: bool) {
        self.jobs[job].fresh = fresh;
    }

    pub(super) fn put_back(&mut self, job: JobId) {
        self.ready_queue_for(job).push_front(job);
    }

    pub(super) fn finished(&mut self, job: JobId, passed: bool) {
        self.unfinished -= 1;
        if !self.avoided.is_empty() {
            self.avoided.remove(&job);
        }
        for set in std::mem::take(&mut self.jobs[job].member_of) {
            self.sets[set].unfinished -= 1;
            if !passed || self.sets[set].unfinished == 0 {
                self.release(set, job, passed);
            }
        }
    }

    /// Makes the set's dependents ready, or blocks them. Called when every job of the set has a
    /// result, or when `last` has not passed.
    fn release(&mut self, set: SetId, last: JobId, passed: bool) {
        for dependent in std::mem::take(&mut self.sets[set].dependents) {
            let QueuedJob { awaited, needs_passes, .. } = self.jobs[dependent];
            if !needs_passes && self.sets[set].unfinished > 0 {
                self.sets[set].dependents.push(dependent);
                continue;
            }
            let passed = passed || !needs_passes;
            self.jobs[dependent].awaited = if passed { awaited.saturating_sub(1) } else { 0 };
            match (awaited, passed) {
                (1.., false) => self.blocked.push_back((dependent, last)),
                (1, true) => self.ready_queue_for(dependent).push_back(dependent),
                _ => {}
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unfinished == 0
    }
}
