//! Order, slots and leases within one run, as a state machine that starts nothing itself.
//!
//! A slot holds at most one worker. A worker belongs to one group, whose jobs it runs until there
//! is none for it; then it is retired at once, so an idle worker never keeps a device or a lock.
//! What a worker holds is free again only when its process is gone.

mod devices;
mod queue;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::queue::Queue;
pub(crate) use self::queue::Task;
use crate::model::{ById, Device, GroupId, JobId, Needs, SetId, SlotId};

/// What to do next. Each names the call that must answer it.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Report the outcome that the plan holds, then call `finished`.
    Settle { job: JobId },
    /// Skip the job, since `by` did not pass, then call `finished`.
    Block { job: JobId, by: JobId },
    /// Start a worker with devices from one of `pools`, which have the least used first. Then call
    /// `started`, `defer`, `take_all` or `narrow`.
    Start { slot: SlotId, group: GroupId, pools: Vec<Vec<Device>> },
    /// The group has too few devices left that are not sick. Call `take_all`.
    Strand { group: GroupId },
    /// Give the job to the slot's worker. Later call `finished`, `requeue` or `put_back`, and `rest`.
    Run { slot: SlotId, job: JobId },
    /// End the slot's worker. Later call `gone`.
    Retire { slot: SlotId },
}

struct Worker {
    group: GroupId,
    lease: Vec<Device>,
    /// How many of the run's threads it takes.
    threads: usize,
    used: bool,
    reusable: bool,
}

pub(crate) struct Scheduler<'a> {
    groups: &'a ById<GroupId, Needs>,
    queue: Queue,
    slots: ById<SlotId, Option<Worker>>,
    /// The empty slots, the first last.
    empty: Vec<SlotId>,
    idle: Vec<SlotId>,
    workers: usize,
    /// From `--test-threads`.
    threads: usize,
    most_workers: usize,
    /// Groups that wait for another process.
    deferred: Vec<GroupId>,
    /// The devices that no worker may have any more.
    sick: Vec<Device>,
    /// The queue's count of changes when no group had room, unless there may be some now.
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

    pub(crate) fn next(&mut self) -> Option<Step> {
        if self.stopped {
            return self.idle.pop().map(|slot| Step::Retire { slot });
        }
        if let Some((job, by)) = self.queue.pop_blocked() {
            return Some(Step::Block { job, by });
        }
        if let Some(&slot) = self.idle.last() {
            return Some(self.employ(slot));
        }
        if self.workers < self.most_workers && self.full_at != Some(self.queue.changes) {
            match self.empty.last().and_then(|&slot| self.fill(slot)) {
                None => self.full_at = Some(self.queue.changes),
                start => return start,
            }
        }
        // Not while a test runs: with one thread, its line of output is still open.
        let quiet = self.workers == 0;
        quiet.then(|| self.queue.pop_settled(JobId(usize::MAX)))?.map(|job| Step::Settle { job })
    }

    fn employ(&mut self, slot: SlotId) -> Step {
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

    /// Up to `most` more jobs for a busy worker, each to be answered like `Step::Run` but without
    /// `rest`. It gets no more than its share of the ready jobs, so that all workers end together.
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

    /// Of the best rank that has room, takes the group with the most work for each worker. So workers
    /// spread over the groups, and few need to warm up for each.
    fn fill(&self, slot: SlotId) -> Option<Step> {
        let mut best: Option<(Duration, GroupId, Vec<Vec<Device>>)> = None;
        for group in self.queue.groups_by_priority().filter(|g| !self.deferred.contains(g)) {
            if best.as_ref().is_some_and(|best| self.queue.rank(best.1) != self.queue.rank(group)) {
                break;
            }
            if !self.sick.is_empty() && !self.has_enough(group, &[]) {
                return Some(Step::Strand { group });
            }
            let Some(pools) = self.room_for(group) else { continue };
            let workers = self.living().filter(|(worker, _)| worker.group == group).count();
            let share = self.queue.work(group) / (workers as u32 + 1);
            if best.as_ref().is_none_or(|best| share > best.0) {
                best = Some((share, group, pools));
            }
            // Those after it have no more work.
            if workers == 0 {
                break;
            }
        }
        best.map(|(_, group, pools)| Step::Start { slot, group, pools })
    }

    fn living(&self) -> impl Iterator<Item = (&Worker, &Needs)> {
        self.slots.iter().flatten().map(|worker| (worker, &self.groups[worker.group]))
    }

    /// If a new worker of `group` can live beside the others: the devices that it may lease.
    fn room_for(&self, group: GroupId) -> Option<Vec<Vec<Device>>> {
        let needs = &self.groups[group];
        let clashes = |other: &Needs| {
            needs.alone
                || other.alone
                || (needs.takes_turns && other.takes_turns && needs.binary == other.binary)
                || needs.locks.iter().any(|lock| other.locks.iter().any(|it| it.excludes(lock)))
        };
        let siblings = || self.living().filter(|(_, other)| other.binary == needs.binary);
        let most = siblings()
            .map(|(_, other)| other)
            .chain([needs])
            .filter_map(|it| it.most_of_binary)
            .min();
        if self.living().any(|(_, other)| clashes(other))
            || most.is_some_and(|most| siblings().count() >= most)
            // A batch starts when there is room for one of its tests, and then keeps others from starting.
            || self.living().map(|(worker, _)| worker.threads).sum::<usize>() + self.threads_for(needs) > self.threads
        {
            return None;
        }
        needs.devices.as_ref().map_or(Some(Vec::new()), |need| self.free_devices(group, need))
    }

    /// How many threads one test takes: as many as it wants, or all there are.
    fn threads_for(&self, needs: &Needs) -> usize {
        self.threads.min(1 + needs.extra_threads)
    }

    pub(crate) fn has_worker(&self, group: GroupId) -> bool {
        self.living().any(|(worker, _)| worker.group == group)
    }

    pub(crate) fn workers(&self) -> usize {
        self.workers
    }

    pub(crate) fn most_workers(&self) -> usize {
        self.most_workers
    }

    pub(crate) fn started(&mut self, slot: SlotId, group: GroupId, lease: Vec<Device>) {
        self.empty.retain(|&other| other != slot);
        let needs = &self.groups[group];
        let tests = needs.batch_threads.map_or(1, |most| most.min(self.queue.ready_jobs(group)));
        let threads = tests * self.threads_for(needs);
        self.slots[slot] = Some(Worker { group, lease, threads, used: false, reusable: true });
        self.workers += 1;
        self.idle.push(slot);
    }

    /// The system has no room for more workers than this. Says whether that is news.
    pub(crate) fn narrow(&mut self, most: usize) -> bool {
        let before = self.most_workers;
        self.most_workers = before.min(most);
        most < before
    }

    /// Another process holds what the group needs.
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

    /// Takes the group's ready jobs: for a batch, or since no worker can be had for them. Answer each as `Step::Run`.
    pub(crate) fn take_all(&mut self, group: GroupId) -> Vec<JobId> {
        std::iter::from_fn(|| self.queue.pop(group, &[])).collect()
    }

    pub(crate) fn finished(&mut self, job: JobId, passed: bool) {
        self.queue.finished(job, passed);
    }

    /// The job runs again before others of its group; with `fresh`, as a worker's first.
    pub(crate) fn requeue(&mut self, job: JobId, fresh: bool) {
        self.queue.want_fresh_worker(job, fresh);
        self.put_back(job);
    }

    /// The job was given out, but has not begun.
    pub(crate) fn put_back(&mut self, job: JobId) {
        self.queue.put_back(job);
    }

    /// The slot's worker has no job any more.
    pub(crate) fn rest(&mut self, slot: SlotId, reusable: bool) {
        let worker = self.slots[slot].as_mut().expect("a busy slot has a worker");
        worker.used = true;
        worker.reusable = reusable && !self.groups[worker.group].isolated;
        self.idle.push(slot);
    }

    pub(crate) fn gone(&mut self, slot: SlotId) {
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
