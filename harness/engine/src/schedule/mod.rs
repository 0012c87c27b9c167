//! The scheduler: decides which job runs next, in which slot and on which devices, within one run.
//! It is a state machine that returns [`Step`]s and starts no process itself.
//!
//! A slot holds at most one worker. A group is a set of jobs with the same needs, and a worker
//! belongs to one group. When the group has no job for a worker, the worker is retired at once, so
//! an idle worker never keeps a device or a lock. A worker's devices and locks are free again only
//! when its process has exited.

mod devices;
mod queue;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::queue::Queue;
pub(crate) use self::queue::Task;
use crate::model::{ById, Device, GroupId, JobId, Needs, SetId, SlotId};

/// What the supervisor must do next. Each variant names the [`Scheduler`] method to call
/// afterwards.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Report the outcome that the plan holds, then call `finished`.
    Settle { job: JobId },
    /// Skip the job, since its dependency `by` did not pass, then call `finished`.
    Block { job: JobId, by: JobId },
    /// Start a worker with devices from one of `pools`, each sorted with the least used device
    /// first. Then call `started`, `defer`, `take_all` or `limit_workers`.
    Start { slot: SlotId, group: GroupId, pools: Vec<Vec<Device>> },
    /// The group has too few healthy devices left to run. Call `take_all`, and fail those jobs.
    Strand { group: GroupId },
    /// Give the job to the slot's worker. Later call `finished`, `requeue` or `put_back` for the
    /// job, and `mark_idle` for the worker.
    Run { slot: SlotId, job: JobId },
    /// End the slot's worker. Call `worker_exited` once it has gone.
    Retire { slot: SlotId },
}

/// What the scheduler knows about a live worker.
struct ScheduledWorker {
    group: GroupId,
    lease: Vec<Device>,
    /// How much of `--test-threads` the worker takes up.
    threads: usize,
    /// Whether the worker has been given a job before, and so is no longer fresh.
    used: bool,
    /// Whether the worker may run another job.
    reusable: bool,
}

pub(crate) struct Scheduler<'a> {
    groups: &'a ById<GroupId, Needs>,
    queue: Queue,
    slots: ById<SlotId, Option<ScheduledWorker>>,
    /// The empty slots in descending order, so that the lowest is at the end.
    empty: Vec<SlotId>,
    /// The slots whose workers have no job.
    idle: Vec<SlotId>,
    workers: usize,
    /// From `--test-threads`.
    threads: usize,
    /// The limit on live workers. It drops when the system runs out of resources.
    most_workers: usize,
    /// Groups that wait for a lock or a device that another process holds.
    deferred: Vec<GroupId>,
    /// Devices that were found faulty, which no worker may lease any more.
    sick: Vec<Device>,
    /// The value of `queue.changes` when no group could start a worker. While the two are equal,
    /// the search is skipped. Reset when room may have become free.
    full_at: Option<u64>,
    stopped: bool,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(
        groups: &'a ById<GroupId, Needs>,
        tasks: ById<JobId, Task>,
        sets: &ById<SetId, Vec<JobId>>,
        threads: usize,
    ) -> Self {
        let slots = threads.min(tasks.len());
        Self {
            groups,
            queue: Queue::new(groups, tasks, sets, slots > 1),
            slots: (0..slots).map(|_| None).collect(),
            empty: (0..slots).rev().map(SlotId).collect(),
            idle: Vec::new(),
            workers: 0,
            threads,
            most_workers: slots,
            deferred: Vec::new(),
            sick: Vec::new(),
            full_at: None,
            stopped: false,
        }
    }

    /// Returns the next step, or `None` if nothing can be done until a worker or a lock changes
    /// state.
    pub(crate) fn next(&mut self) -> Option<Step> {
        if self.stopped {
            return self.idle.pop().map(|slot| Step::Retire { slot });
        }
        if let Some((job, by)) = self.queue.pop_blocked() {
            return Some(Step::Block { job, by });
        }
        if let Some(&slot) = self.idle.last() {
            return Some(self.step_for_idle_worker(slot));
        }
        if self.workers < self.most_workers && self.full_at != Some(self.queue.changes) {
            match self.empty.last().and_then(|&slot| self.step_for_empty_slot(slot)) {
                None => self.full_at = Some(self.queue.changes),
                start => return start,
            }
        }
        // Report the remaining settled jobs only when no test runs: with one thread, the running
        // test's line of output is still open.
        let quiet = self.workers == 0;
        quiet.then(|| self.queue.pop_settled(JobId(usize::MAX)))?.map(|job| Step::Settle { job })
    }

    /// Gives the idle worker its next job, or retires the worker if it has none that it may run.
    fn step_for_idle_worker(&mut self, slot: SlotId) -> Step {
        let worker = self.slots[slot].as_ref().expect("an idle slot has a worker");
        let (group, used) = (worker.group, worker.used);
        let may_go_on = worker.reusable && !self.must_yield(worker);
        let job = match self.queue.peek(group, &worker.lease) {
            Some(job) if may_go_on && !(used && self.queue.wants_fresh_worker(job)) => job,
            _ => {
                self.idle.pop();
                return Step::Retire { slot };
            }
        };
        // Ignored tests are reported where their names fall, as in libtest.
        if let Some(job) = self.queue.pop_settled(job) {
            return Step::Settle { job };
        }
        self.idle.pop();
        self.queue.pop(group, &worker.lease);
        Step::Run { slot, job }
    }

    /// Takes up to `most` more jobs to send ahead to a busy worker. Answer each like `Step::Run`,
    /// but without `mark_idle`. The worker gets no more than its share of the ready jobs, so that
    /// all workers finish together.
    pub(crate) fn take_ahead(
        &mut self,
        slot: SlotId,
        most: usize,
        fits: impl Fn(JobId) -> bool,
    ) -> Vec<JobId> {
        let worker = self.slots[slot].as_ref().expect("a busy slot has a worker");
        let (group, mut jobs) = (worker.group, Vec::new());
        if self.stopped || self.groups[group].isolated || self.must_yield(worker) {
            return jobs;
        }
        let most = most.min(self.queue.ready_jobs(group).div_ceil(2 * self.workers));
        while jobs.len() < most
            && let Some(job) = self.queue.peek(group, &worker.lease)
            && fits(job)
            && !self.queue.wants_fresh_worker(job)
            // Only with one thread do ignored tests have a place in the order of the results.
            && (self.threads > 1 || !self.queue.has_settled_before(job))
        {
            jobs.extend(self.queue.pop(group, &worker.lease));
        }
        jobs
    }

    /// Chooses the group that gets a new worker in the empty slot.
    ///
    /// Within the first tier that has room, the group with the most work per worker wins. That
    /// spreads the workers over the groups, so few workers need to warm up for each group.
    fn step_for_empty_slot(&self, slot: SlotId) -> Option<Step> {
        let mut best: Option<(Duration, GroupId, Vec<Vec<Device>>)> = None;
        for group in self.queue.groups_by_priority().filter(|g| !self.deferred.contains(g)) {
            if best.as_ref().is_some_and(|best| self.queue.tier(best.1) != self.queue.tier(group)) {
                break;
            }
            if !self.sick.is_empty() && !self.has_enough(group, &[]) {
                return Some(Step::Strand { group });
            }
            let Some(pools) = self.room_for(group) else { continue };
            let workers = self.live_workers().filter(|(worker, _)| worker.group == group).count();
            let share = self.queue.work(group) / (workers as u32 + 1);
            if best.as_ref().is_none_or(|best| share > best.0) {
                best = Some((share, group, pools));
            }
            // Groups are sorted by their total work, so no later group of this tier has more.
            if workers == 0 {
                break;
            }
        }
        best.map(|(_, group, pools)| Step::Start { slot, group, pools })
    }

    fn live_workers(&self) -> impl Iterator<Item = (&ScheduledWorker, &Needs)> {
        self.slots.iter().flatten().map(|worker| (worker, &self.groups[worker.group]))
    }

    /// Returns the device pools that a new worker of `group` may lease from, or `None` if that
    /// worker cannot run beside the live ones.
    fn room_for(&self, group: GroupId) -> Option<Vec<Vec<Device>>> {
        let needs = &self.groups[group];
        let clashes = |other: &Needs| {
            needs.alone
                || other.alone
                || (needs.takes_turns && other.takes_turns && needs.binary == other.binary)
                || needs.locks.iter().any(|lock| other.locks.iter().any(|it| it.excludes(lock)))
        };
        let siblings = || self.live_workers().filter(|(_, other)| other.binary == needs.binary);
        let most = siblings()
            .map(|(_, other)| other)
            .chain([needs])
            .filter_map(|it| it.most_of_binary)
            .min();
        if self.live_workers().any(|(_, other)| clashes(other))
            || most.is_some_and(|most| siblings().count() >= most)
            // A batch needs room for only one of its tests to start. It then counts with all its
            // threads, and keeps other workers from starting.
            || self.live_workers().map(|(worker, _)| worker.threads).sum::<usize>() + self.threads_for(needs) > self.threads
        {
            return None;
        }
        needs.devices.as_ref().map_or(Some(Vec::new()), |need| self.free_devices(group, need))
    }

    /// Returns how many threads one test takes up: as many as it wants, capped by `--test-threads`.
    fn threads_for(&self, needs: &Needs) -> usize {
        self.threads.min(1 + needs.extra_threads)
    }

    pub(crate) fn has_worker(&self, group: GroupId) -> bool {
        self.live_workers().any(|(worker, _)| worker.group == group)
    }

    pub(crate) fn workers(&self) -> usize {
        self.workers
    }

    pub(crate) fn most_workers(&self) -> usize {
        self.most_workers
    }

    /// Records that a worker of `group` has started in the slot, on the devices in `lease`.
    pub(crate) fn started(&mut self, slot: SlotId, group: GroupId, lease: Vec<Device>) {
        self.empty.retain(|&other| other != slot);
        let needs = &self.groups[group];
        let tests = needs.batch_threads.map_or(1, |most| most.min(self.queue.ready_jobs(group)));
        let threads = tests * self.threads_for(needs);
        self.slots[slot] =
            Some(ScheduledWorker { group, lease, threads, used: false, reusable: true });
        self.workers += 1;
        self.idle.push(slot);
    }

    /// Lowers the limit on live workers to `most`. Returns whether the limit changed.
    pub(crate) fn limit_workers(&mut self, most: usize) -> bool {
        let before = self.most_workers;
        self.most_workers = before.min(most);
        most < before
    }

    /// Starts no worker for the group until `resume_deferred`, because another process holds what
    /// the group needs.
    pub(crate) fn defer(&mut self, group: GroupId) {
        self.deferred.push(group);
    }

    /// Lets the deferred groups try again.
    pub(crate) fn resume_deferred(&mut self) {
        if !self.deferred.is_empty() {
            self.deferred.clear();
            self.full_at = None;
        }
    }

    /// Takes all ready jobs of the group, for a batch or because no worker can be started for them.
    /// Answer each like `Step::Run`.
    pub(crate) fn take_all(&mut self, group: GroupId) -> Vec<JobId> {
        std::iter::from_fn(|| self.queue.pop(group, &[])).collect()
    }

    /// Records the job's final result, which releases or blocks the jobs that depend on it.
    pub(crate) fn finished(&mut self, job: JobId, passed: bool) {
        self.queue.finished(job, passed);
    }

    /// Queues the job for another attempt, at the front of its group. With `fresh`, it must be the
    /// first job of a new worker.
    pub(crate) fn requeue(&mut self, job: JobId, fresh: bool) {
        self.queue.want_fresh_worker(job, fresh);
        self.put_back(job);
    }

    /// Returns a job that was handed out but has not begun to the front of its group's queue.
    pub(crate) fn put_back(&mut self, job: JobId) {
        self.queue.put_back(job);
    }

    /// Records that the slot's worker has no job left. Unless it is `reusable`, it will be retired.
    pub(crate) fn mark_idle(&mut self, slot: SlotId, reusable: bool) {
        let worker = self.slots[slot].as_mut().expect("a busy slot has a worker");
        worker.used = true;
        worker.reusable = reusable && !self.groups[worker.group].isolated;
        self.idle.push(slot);
    }

    /// Frees the slot, with its devices and locks, after its worker has exited.
    pub(crate) fn worker_exited(&mut self, slot: SlotId) {
        self.slots[slot] = None;
        self.full_at = None;
        self.workers -= 1;
        self.idle.retain(|&other| other != slot);
        self.empty.insert(self.empty.partition_point(|&other| other > slot), slot);
    }

    /// Starts no more jobs.
    pub(crate) fn stop(&mut self) {
        self.stopped = true;
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    pub(crate) fn is_done(&self) -> bool {
        self.workers == 0 && (self.stopped || self.queue.is_empty())
    }
}
