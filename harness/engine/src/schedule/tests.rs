//! The scheduler against simulated workers, which finish, fail, decline and die in a seeded random
//! order.

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;
use crate::model::{DeviceNeed, Share, Vendor};

type Groups = ById<GroupId, Needs>;
type Sets = ById<SetId, Vec<JobId>>;

/// The memory of each device.
const MEMORY: u64 = 80;

const MOST_TESTS: usize = 4;

/// Returns the needs of a test for `count` GPUs of the pool. With a memory budget, the GPUs are
/// shared.
fn gpus(pool: std::ops::Range<usize>, count: usize, budget: Option<u64>) -> Needs {
    let pool =
        pool.map(|index| Device::numbered(Vendor::Nvidia, index).with_memory(MEMORY)).collect();
    let share = budget.map(|memory| Share { memory, most_tests: MOST_TESTS });
    Needs { devices: Some(DeviceNeed { count, share, pools: vec![pool] }), ..Needs::default() }
}

fn run(group: usize) -> Task {
    Task::Run {
        group: GroupId(group),
        after: Vec::new(),
        needs_passes: true,
        cost: Duration::from_millis(1),
    }
}

/// A simulated worker.
struct SimulatedWorker {
    group: GroupId,
    lease: Vec<Device>,
    /// The current job, and those that were sent ahead.
    jobs: VecDeque<JobId>,
    jobs_given: usize,
    retired: bool,
}

/// What a worker does next.
#[derive(Clone, Copy, PartialEq)]
enum WorkerAction {
    Pass,
    Fail,
    /// The job fails, and gets another attempt on a fresh worker.
    Retry,
    /// The worker hands back the jobs that wait in its batch, as it does after a test has failed.
    Decline,
    /// The worker dies before its current job begins.
    Die,
}

struct Simulation<'a> {
    scheduler: Scheduler<'a>,
    groups: &'a Groups,
    tasks: ById<JobId, Task>,
    sets: Sets,
    workers: ById<SlotId, Option<SimulatedWorker>>,
    results: ById<JobId, Option<bool>>,
    needs_fresh: ById<JobId, bool>,
    sick: Vec<Device>,
    order: Vec<usize>,
    starts: usize,
    most_workers: usize,
    sent_ahead: usize,
}

impl<'a> Simulation<'a> {
    fn new(groups: &'a Groups, tasks: Vec<Task>, sets: Sets, slots: usize) -> Self {
        Self {
            scheduler: Scheduler::new(groups, tasks.clone().into(), &sets, slots),
            groups,
            workers: (0..slots).map(|_| None).collect(),
            results: vec![None; tasks.len()].into(),
            needs_fresh: vec![false; tasks.len()].into(),
            tasks: tasks.into(),
            sets,
            sick: Vec::new(),
            order: Vec::new(),
            starts: 0,
            most_workers: slots,
            sent_ahead: 0,
        }
    }

    fn finish(&mut self, job: JobId, passed: bool) {
        assert_eq!(self.results[job].replace(passed), None, "{job:?} got two results");
        self.order.push(job.0);
        self.scheduler.finished(job, passed);
    }

    fn take_steps(&mut self, mut held_elsewhere: impl FnMut() -> bool) {
        while let Some(step) = self.scheduler.next() {
            match step {
                Step::Settle { job } => self.finish(job, false),
                Step::Block { job, by } => {
                    assert_eq!(self.results[by], Some(false));
                    assert!(matches!(self.tasks[job], Task::Run { needs_passes: true, .. }));
                    self.finish(job, false);
                }
                Step::Start { group, .. } if held_elsewhere() => self.scheduler.defer(group),
                Step::Start { slot, group, pools } => self.start(slot, group, pools),
                Step::Strand { group } => {
                    let need = self.groups[group].devices.as_ref().unwrap();
                    assert!(
                        need.pools[0].iter().filter(|it| !self.sick.contains(it)).count()
                            < need.count
                    );
                    self.scheduler
                        .take_all(group)
                        .into_iter()
                        .for_each(|job| self.finish(job, false));
                }
                Step::Run { slot, job } => {
                    assert!(self.workers[slot].as_ref().unwrap().jobs.is_empty());
                    self.give(slot, job);
                }
                Step::Retire { slot } => self.workers[slot].as_mut().unwrap().retired = true,
            }
        }
        let is_idle = |worker: &SimulatedWorker| worker.jobs.is_empty() && !worker.retired;
        assert!(!self.workers.iter().flatten().any(is_idle));
    }

    fn give(&mut self, slot: SlotId, job: JobId) {
        let Task::Run { group, after, needs_passes, .. } = &self.tasks[job] else {
            panic!("{job:?} ran")
        };
        let mut dependencies = after.iter().flat_map(|&set| &self.sets[set]);
        assert!(dependencies.all(|&dependency| {
            self.results[dependency].is_some_and(|passed| passed || !needs_passes)
        }));
        assert!(self.results[job].is_none() && !self.scheduler.is_stopped());
        assert!(!self.workers.iter().flatten().any(|worker| worker.jobs.contains(&job)));
        let worker = self.workers[slot].as_mut().unwrap();
        assert!(worker.group == *group && !worker.retired);
        assert!(!worker.lease.iter().any(|device| self.sick.contains(device)));
        assert!(worker.jobs_given == 0 || !(self.groups[*group].isolated || self.needs_fresh[job]));
        worker.jobs.push_back(job);
        worker.jobs_given += 1;
    }

    fn send_ahead(&mut self, slot: SlotId, most: usize) {
        if self.workers[slot].as_ref().is_some_and(|worker| !worker.jobs.is_empty()) {
            for job in self.scheduler.take_ahead(slot, most, |_| true) {
                self.give(slot, job);
                self.sent_ahead += 1;
            }
        }
    }

    fn start(&mut self, slot: SlotId, group: GroupId, pools: Vec<Vec<Device>>) {
        let needs = &self.groups[group];
        let lease =
            needs.devices.as_ref().map_or(Vec::new(), |need| pools[0][..need.count].to_vec());
        for device in &lease {
            let others =
                self.workers.iter().flatten().filter(|worker| worker.lease.contains(device));
            let shares = Vec::from_iter(
                others
                    .map(|worker| worker.group)
                    .chain([group])
                    .map(|it| self.groups[it].devices.as_ref().unwrap().share),
            );
            assert!(shares.len() == 1 || (shares.len() <= MOST_TESTS && !shares.contains(&None)));
            assert!(shares.iter().flatten().map(|share| share.memory).sum::<u64>() <= MEMORY);
        }
        for worker in self.workers.iter().flatten() {
            let other = &self.groups[worker.group];
            assert!(!needs.alone && !other.alone);
            assert!(needs.locks.iter().all(|lock| {
                other.locks.iter().all(|it| it.name != lock.name || (it.shared && lock.shared))
            }));
        }
        let threads =
            |group: GroupId| (1 + self.groups[group].extra_threads).min(self.workers.len());
        let taken: usize = self.workers.iter().flatten().map(|worker| threads(worker.group)).sum();
        assert!(taken + threads(group) <= self.workers.len());
        assert!(
            self.workers.iter().flatten().count() < self.most_workers
                && !self.scheduler.is_stopped()
        );
        let worker = SimulatedWorker {
            group,
            lease: lease.clone(),
            jobs: VecDeque::new(),
            jobs_given: 0,
            retired: false,
        };
        assert!(self.workers[slot].replace(worker).is_none());
        self.scheduler.started(slot, group, lease);
        self.starts += 1;
    }

    fn limit_workers(&mut self) {
        self.most_workers = self.most_workers.min(self.scheduler.workers().max(1));
        self.scheduler.limit_workers(self.most_workers);
    }

    fn ban_device_of(&mut self, slot: SlotId) {
        if let Some(device) = self.workers[slot].as_ref().and_then(|worker| worker.lease.first()) {
            self.sick.push(device.clone());
            self.scheduler.ban(device.clone());
        }
    }

    /// Makes the slot's worker take one action. A retired worker exits, whatever the action.
    fn advance(&mut self, slot: SlotId, next: WorkerAction) {
        let Some(worker) = &mut self.workers[slot] else { return };
        let kept = match next {
            WorkerAction::Pass => worker.jobs.len(),
            WorkerAction::Fail | WorkerAction::Retry | WorkerAction::Decline => {
                worker.jobs.len().min(1)
            }
            WorkerAction::Die => 0,
        };
        worker.jobs.drain(kept..).rev().for_each(|job| self.scheduler.put_back(job));
        if worker.jobs.is_empty() {
            self.workers[slot] = None;
            return self.scheduler.worker_exited(slot);
        }
        if next == WorkerAction::Decline {
            return;
        }
        let (job, has_more) = (worker.jobs.pop_front().unwrap(), !worker.jobs.is_empty());
        if next == WorkerAction::Retry {
            self.needs_fresh[job] = true;
            self.scheduler.avoid(job, self.workers[slot].as_ref().unwrap().lease.clone());
            self.scheduler.requeue(job, true);
        } else {
            self.finish(job, next == WorkerAction::Pass);
        }
        if !has_more {
            self.scheduler.mark_idle(slot, next == WorkerAction::Pass);
        }
    }

    fn run_in_turn(&mut self, ahead: usize) {
        for slot in (0..self.workers.len()).cycle().map(SlotId) {
            self.take_steps(|| false);
            if self.scheduler.is_done() {
                return;
            }
            let sent = self.workers[slot].as_ref().map_or(0, |worker| worker.jobs.len());
            self.send_ahead(slot, ahead.saturating_sub(sent));
            self.advance(slot, WorkerAction::Pass);
        }
    }
}

fn random_needs(rng: &mut Rng, devices: usize) -> Needs {
    let first = rng.usize(..devices);
    let count = rng.usize(1..=(devices - first).min(3));
    let budget = [None, Some(0), Some(rng.u64(1..20)), Some(rng.u64(1..=MEMORY))][rng.usize(..4)];
    let needs =
        if rng.u8(..3) > 0 { gpus(first..devices, count, budget) } else { Needs::default() };
    let lock = |name: &'static str| {
        (rng.u8(..4) == 0).then(|| crate::model::Lock { name: name.into(), shared: rng.bool() })
    };
    let locks = ["a", "b"].into_iter().filter_map(lock).collect();
    let extra_threads = [0, 0, 0, 1, 3, 20][rng.usize(..6)];
    Needs { locks, extra_threads, alone: rng.u8(..8) == 0, isolated: rng.u8(..8) == 0, ..needs }
}

/// Returns random tasks and their dependency sets. Dependencies follow a random ranking, so they
/// point to both earlier and later jobs but form no cycle.
fn random_tasks(rng: &mut Rng, groups: usize) -> (Vec<Task>, Sets) {
    let ranks: ById<JobId, u32> = (0..rng.usize(..80)).map(|_| rng.u32(..)).collect();
    let set = |_| Vec::from_iter(ranks.ids().filter(|_| rng.u8(..40) == 0));
    let sets: Sets = (0..8).map(set).filter(|members| !members.is_empty()).collect();
    let task = |job: JobId| {
        let is_earlier = |&set: &SetId| sets[set].iter().all(|&other| ranks[other] < ranks[job]);
        let after = sets.ids().filter(is_earlier).filter(|_| rng.u8(..5) == 0).collect();
        if rng.u8(..10) == 0 {
            Task::Settled
        } else {
            Task::Run {
                group: GroupId(rng.usize(..groups)),
                after,
                needs_passes: rng.u8(..4) > 0,
                cost: Duration::from_millis(rng.u64(1..200)),
            }
        }
    };
    (ranks.ids().map(task).collect(), sets)
}

#[test]
fn random_suites_end_with_one_result_each_and_no_device_over_its_memory_or_cap() {
    let mut sent_ahead = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (devices, slots, may_stop) = (rng.usize(1..=8), rng.usize(1..=10), seed % 4 == 0);
        let groups: Groups = (0..rng.usize(1..8)).map(|_| random_needs(rng, devices)).collect();
        let (tasks, sets) = random_tasks(rng, groups.len());
        let mut simulation = Simulation::new(&groups, tasks, sets, slots);
        for _ in 0..100_000 {
            simulation.take_steps(|| rng.u8(..10) == 0);
            if simulation.scheduler.is_done() {
                break;
            }
            let slot = SlotId(rng.usize(..slots));
            match rng.u8(..100) {
                0 if may_stop => simulation.scheduler.stop(),
                1 => simulation.limit_workers(),
                2..30 => simulation.send_ahead(slot, rng.usize(..8)),
                30..36 => simulation.advance(slot, WorkerAction::Fail),
                36..42 => simulation.advance(slot, WorkerAction::Retry),
                42..48 => simulation.advance(slot, WorkerAction::Decline),
                52 if seed % 3 == 0 => simulation.ban_device_of(slot),
                48..52 => simulation.advance(slot, WorkerAction::Die),
                _ => simulation.advance(slot, WorkerAction::Pass),
            }
            simulation.scheduler.resume_deferred();
        }
        let Simulation { scheduler, workers, results, .. } = &simulation;
        assert!(
            scheduler.is_done() && workers.iter().all(Option::is_none),
            "seed {seed} did not end"
        );
        assert!(
            scheduler.is_stopped() || results.iter().all(Option::is_some),
            "seed {seed} lost a job"
        );
        sent_ahead += simulation.sent_ahead;
    }
    assert!(sent_ahead > 1000, "only {sent_ahead} jobs were sent ahead");
}

#[test]
fn eight_gpus_run_eight_tests_while_cpu_tests_fill_the_other_slots() {
    let groups = vec![Needs::default(), gpus(0..8, 1, None)].into();
    let tasks = (0..100).map(|job| run(job / 50)).collect();
    let mut simulation = Simulation::new(&groups, tasks, Sets::default(), 11);
    simulation.take_steps(|| false);
    let on_gpus = simulation.workers.iter().flatten().filter(|worker| worker.group.0 == 1).count();
    assert_eq!((on_gpus, simulation.scheduler.workers()), (8, 11));
}

#[test]
fn a_test_of_two_gpus_that_becomes_ready_late_waits_only_for_what_was_sent_ahead() {
    for (ahead, within) in [(0, 10), (4, 18)] {
        let groups = vec![gpus(0..2, 1, None), gpus(0..2, 2, None)].into();
        let mut tasks = vec![run(0); 100];
        tasks.push(Task::Run {
            needs_passes: true,
            group: GroupId(1),
            after: vec![SetId(0)],
            cost: Duration::from_millis(1),
        });
        let mut simulation = Simulation::new(&groups, tasks, vec![vec![JobId(5)]].into(), 4);
        simulation.run_in_turn(ahead);
        assert!(simulation.order[..within].contains(&100), "{:?}", simulation.order);
        assert_eq!(simulation.sent_ahead > 0, ahead > 0);
    }
}

#[test]
fn workers_grow_with_groups_and_slots_not_with_jobs() {
    let groups = vec![Needs::default(); 4].into();
    let tasks = (0..4_000).map(|job| run(job % 4)).collect();
    let mut simulation = Simulation::new(&groups, tasks, Sets::default(), 2);
    simulation.run_in_turn(0);
    assert_eq!(simulation.starts, 4);
}

#[test]
fn tests_of_four_threads_run_two_at_once_on_eight_and_alone_on_two() {
    let groups = vec![Needs { extra_threads: 3, ..Needs::default() }].into();
    for (threads, workers) in [(8, 2), (7, 1), (2, 1)] {
        let mut simulation = Simulation::new(&groups, vec![run(0); 3], Sets::default(), threads);
        simulation.take_steps(|| false);
        assert_eq!(simulation.starts, workers);
    }
}

fn lasting(group: usize, millis: u64) -> Task {
    Task::Run {
        group: GroupId(group),
        after: Vec::new(),
        needs_passes: true,
        cost: Duration::from_millis(millis),
    }
}

#[test]
fn groups_get_different_devices_and_each_warms_up_once() {
    let groups = vec![gpus(0..8, 1, None); 16].into();
    let tasks = (0..160).map(|job| run(job / 10)).collect();
    let mut simulation = Simulation::new(&groups, tasks, Sets::default(), 8);
    simulation.take_steps(|| false);
    let running = simulation.workers.iter().flatten().map(|worker| worker.group.0);
    assert_eq!(Vec::from_iter(running), Vec::from_iter(0..8));
    simulation.run_in_turn(0);
    assert_eq!(simulation.starts, 16);
}

#[test]
fn the_longest_group_and_its_longest_job_start_first() {
    let groups = vec![Needs::default(); 3].into();
    let tasks = vec![lasting(0, 200), lasting(1, 400), lasting(2, 200), lasting(2, 300)];
    let mut simulation = Simulation::new(&groups, tasks, Sets::default(), 2);
    simulation.run_in_turn(0);
    assert_eq!(simulation.order[..2], [3, 1]);
}

#[test]
fn one_slot_keeps_the_order_of_names_with_ignored_tests_in_their_places() {
    let groups = vec![Needs::default()].into();
    let tasks = (0..30).map(|job| if job % 7 == 0 { Task::Settled } else { run(0) }).collect();
    let mut simulation = Simulation::new(&groups, tasks, Sets::default(), 1);
    simulation.run_in_turn(4);
    assert_eq!(simulation.order, Vec::from_iter(0..30));
}

/// Returns the index of each live worker's first device, in slot order.
fn leases(simulation: &Simulation) -> Vec<usize> {
    simulation.workers.iter().flatten().map(|worker| worker.lease[0].index).collect()
}

#[test]
fn budgets_spread_over_the_devices_and_then_fill_them() {
    for (budget, slots, expected) in [(1, 3, 3), (30, 16, 4), (1, 16, 2 * MOST_TESTS)] {
        let groups = vec![gpus(0..2, 1, Some(budget))].into();
        let mut simulation = Simulation::new(&groups, vec![run(0); 50], Sets::default(), slots);
        simulation.take_steps(|| false);
        assert_eq!(leases(&simulation), Vec::from_iter((0..expected).map(|slot| slot % 2)));
    }
}

#[test]
fn a_large_budget_does_not_starve_and_small_ones_use_what_it_leaves() {
    let groups =
        vec![gpus(0..1, 1, Some(20)), gpus(0..1, 1, Some(60)), gpus(0..1, 1, Some(60))].into();
    let mut tasks = vec![run(0); 100];
    tasks.push(Task::Run {
        group: GroupId(1),
        after: vec![SetId(0)],
        needs_passes: true,
        cost: Duration::ZERO,
    });
    let mut simulation = Simulation::new(&groups, tasks, vec![vec![JobId(5)]].into(), 8);
    simulation.run_in_turn(0);
    assert!(simulation.order[..15].contains(&100), "{:?}", simulation.order);

    let mut simulation = Simulation::new(&groups, [0, 0, 1, 2].map(run).into(), Sets::default(), 8);
    simulation.take_steps(|| false);
    assert_eq!(
        Vec::from_iter(simulation.workers.iter().flatten().map(|worker| worker.group.0)),
        [1, 0]
    );
}

#[test]
fn a_retry_waits_for_another_device_and_holds_up_no_other_job() {
    let groups = vec![gpus(0..2, 1, None)].into();
    let mut simulation = Simulation::new(&groups, vec![run(0); 4], Sets::default(), 2);
    let mut after = |slot, moves: &[WorkerAction]| {
        for &next in moves {
            simulation.advance(SlotId(slot), next);
            simulation.take_steps(|| false);
        }
        Vec::from_iter(
            simulation
                .workers
                .iter()
                .flatten()
                .map(|worker| (worker.lease[0].index, worker.jobs[0].0)),
        )
    };
    assert_eq!(after(0, &[WorkerAction::Pass]), [(0, 0), (1, 1)]);
    assert_eq!(after(0, &[WorkerAction::Retry, WorkerAction::Die]), [(0, 2), (1, 1)]);
    assert_eq!(after(1, &[WorkerAction::Pass, WorkerAction::Die]), [(0, 2), (1, 0)]);
}
