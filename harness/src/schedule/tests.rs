//! The scheduler against simulated workers, which finish, fail and crash in a seeded random order.

use fastrand::Rng;

use super::*;
use crate::machine::Vendor;
use crate::plan::DeviceNeed;

fn gpus(pool: std::ops::Range<usize>, count: usize, shared: bool) -> Needs {
    let pool = pool.map(|index| Device::numbered(Vendor::Nvidia, index)).collect();
    Needs { devices: Some(DeviceNeed { count, shared, pools: vec![pool] }), ..Needs::default() }
}

fn run(group: usize) -> Task {
    Task::Run { group, after: Vec::new() }
}

struct Live {
    group: usize,
    lease: Vec<Device>,
    job: Option<usize>,
    jobs_run: usize,
    retired: bool,
}

struct Simulation<'a> {
    scheduler: Scheduler<'a>,
    groups: &'a [Needs],
    tasks: Vec<Task>,
    workers: Vec<Option<Live>>,
    results: Vec<Option<bool>>,
    order: Vec<usize>,
    starts: usize,
}

impl<'a> Simulation<'a> {
    fn new(groups: &'a [Needs], tasks: Vec<Task>, slots: usize) -> Self {
        Self {
            scheduler: Scheduler::new(groups, tasks.clone(), slots),
            groups,
            workers: (0..slots).map(|_| None).collect(),
            results: vec![None; tasks.len()],
            tasks,
            order: Vec::new(),
            starts: 0,
        }
    }

    fn finish(&mut self, job: usize, passed: bool) {
        assert_eq!(self.results[job].replace(passed), None, "job {job} got two results");
        self.order.push(job);
        self.scheduler.finished(job, passed);
    }

    fn take_steps(&mut self, mut held_elsewhere: impl FnMut() -> bool) {
        while let Some(step) = self.scheduler.next() {
            match step {
                Step::Settle { job } => self.finish(job, false),
                Step::Block { job, by } => {
                    assert_eq!(self.results[by], Some(false));
                    self.finish(job, false);
                }
                Step::Start { group, .. } if held_elsewhere() => self.scheduler.defer(group),
                Step::Start { slot, group, pools } => self.start(slot, group, pools),
                Step::Run { slot, job } => {
                    let Task::Run { group, after } = &self.tasks[job] else { panic!("{job} ran") };
                    assert!(after.iter().all(|&dependency| self.results[dependency] == Some(true)));
                    let worker = self.workers[slot].as_mut().unwrap();
                    assert!(worker.group == *group && !worker.retired);
                    assert!(worker.jobs_run == 0 || !self.groups[*group].isolated);
                    assert_eq!(worker.job.replace(job), None);
                }
                Step::Retire { slot } => self.workers[slot].as_mut().unwrap().retired = true,
            }
        }
        let is_idle = |worker: &Live| worker.job.is_none() && !worker.retired;
        assert!(!self.workers.iter().flatten().any(is_idle));
    }

    fn start(&mut self, slot: usize, group: usize, pools: Vec<Vec<Device>>) {
        let needs = &self.groups[group];
        let lease =
            needs.devices.as_ref().map_or(Vec::new(), |need| pools[0][..need.count].to_vec());
        let shares = |needs: &Needs| needs.devices.as_ref().is_some_and(|need| need.shared);
        for worker in self.workers.iter().flatten() {
            let other = &self.groups[worker.group];
            assert!(!needs.alone && !other.alone);
            assert!(needs.locks.iter().all(|lock| !other.locks.contains(lock)));
            let overlap = lease.iter().any(|device| worker.lease.contains(device));
            assert!(!overlap || (shares(needs) && shares(other)));
        }
        let worker = Live { group, lease: lease.clone(), job: None, jobs_run: 0, retired: false };
        assert!(self.workers[slot].replace(worker).is_none());
        self.scheduler.started(slot, group, lease);
        self.starts += 1;
    }

    /// Lets the slot's worker end its job or, if it is retired, exit.
    fn advance(&mut self, slot: usize, passed: bool) {
        let Some(worker) = &mut self.workers[slot] else { return };
        worker.jobs_run += 1;
        if let Some(job) = worker.job.take() {
            self.finish(job, passed);
            self.scheduler.rest(slot, passed);
        } else {
            self.workers[slot] = None;
            self.scheduler.gone(slot);
        }
    }

    fn run_in_turn(&mut self) {
        for slot in (0..self.workers.len()).cycle() {
            self.take_steps(|| false);
            if self.scheduler.is_done() {
                return;
            }
            self.advance(slot, true);
        }
    }
}

fn random_needs(rng: &mut Rng, devices: usize) -> Needs {
    let first = rng.usize(..devices);
    let count = rng.usize(1..=(devices - first).min(3));
    let needs =
        if rng.bool() { gpus(first..devices, count, rng.u8(..4) == 0) } else { Needs::default() };
    let locks = ["a", "b"].into_iter().filter(|_| rng.u8(..4) == 0).collect();
    Needs { locks, alone: rng.u8(..8) == 0, isolated: rng.u8(..8) == 0, ..needs }
}

#[test]
fn random_suites_end_with_one_result_each_and_no_overlap() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (devices, slots, jobs) = (rng.usize(1..=8), rng.usize(1..=10), rng.usize(..50));
        let groups: Vec<_> = (0..rng.usize(1..8)).map(|_| random_needs(rng, devices)).collect();
        // Dependencies follow a random ranking, so they point both ways and make no cycle.
        let ranks: Vec<u32> = (0..jobs).map(|_| rng.u32(..)).collect();
        let task = |job: usize| {
            let after =
                (0..jobs).filter(|&other| ranks[other] < ranks[job] && rng.u8(..30) == 0).collect();
            if rng.u8(..10) == 0 {
                Task::Settled
            } else {
                Task::Run { group: rng.usize(..groups.len()), after }
            }
        };
        let mut simulation = Simulation::new(&groups, (0..jobs).map(task).collect(), slots);
        for _ in 0..100_000 {
            simulation.take_steps(|| rng.u8(..10) == 0);
            if simulation.scheduler.is_done() {
                break;
            }
            simulation.advance(rng.usize(..slots), rng.u8(..8) != 0);
            simulation.scheduler.resume_deferred();
        }
        assert!(simulation.results.iter().all(Option::is_some), "seed {seed} did not end");
    }
}

#[test]
fn eight_gpus_run_eight_tests_while_cpu_tests_fill_the_other_slots() {
    let groups = [Needs::default(), gpus(0..8, 1, false)];
    let mut simulation = Simulation::new(&groups, (0..100).map(|job| run(job / 50)).collect(), 11);
    simulation.take_steps(|| false);
    let on_gpus = simulation.workers.iter().flatten().filter(|worker| worker.group == 1).count();
    assert_eq!((on_gpus, simulation.scheduler.workers()), (8, 11));
}

#[test]
fn a_test_of_two_gpus_that_becomes_ready_late_does_not_wait_for_all_the_others() {
    let groups = [gpus(0..2, 1, false), gpus(0..2, 2, false)];
    let mut tasks = vec![run(0); 100];
    tasks.push(Task::Run { group: 1, after: vec![5] });
    let mut simulation = Simulation::new(&groups, tasks, 4);
    simulation.run_in_turn();
    assert!(simulation.order[..10].contains(&100), "{:?}", simulation.order);
}

#[test]
fn workers_grow_with_groups_and_slots_not_with_jobs() {
    let groups = vec![Needs::default(); 4];
    let mut simulation = Simulation::new(&groups, (0..4_000).map(|job| run(job % 4)).collect(), 2);
    simulation.run_in_turn();
    assert_eq!(simulation.starts, 8);
}

#[test]
fn one_slot_keeps_the_order_of_names_with_ignored_tests_in_their_places() {
    let groups = [Needs::default()];
    let tasks = vec![Task::Settled, run(0), Task::Settled, run(0), Task::Settled];
    let mut simulation = Simulation::new(&groups, tasks, 1);
    simulation.run_in_turn();
    assert_eq!(simulation.order, [0, 1, 2, 3, 4]);
}
