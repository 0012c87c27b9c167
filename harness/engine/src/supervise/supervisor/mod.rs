//! The supervisor's loop: it does what the scheduler says, and tells it what the workers did.

mod ahead;
mod batch;
mod ending;
mod replies;
mod starting;
mod stopping;

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use super::directory::Keeper;
use super::facts::Facts;
use super::locks::Locks;
use super::replacements::Replacements;
use super::results::Results;
use super::worker::Worker;
use super::{History, Hooks, Launcher, Suite};
use crate::machine::Machine;
use crate::model::{
    BinaryId, ById, Case, Event, Failure, GroupId, JobId, Observer, Outcome, SlotId, TestIndex,
};
use crate::options::{Blind, RunOptions};
use crate::plan::{Plan, Planned};
use crate::schedule::Step;
use crate::sys::{self, Orphans, Signals};

/// How often limits are checked while there are workers.
const TICK: Duration = Duration::from_millis(20);
/// How often waiting groups try again, besides when they are woken.
const ROUND: Duration = Duration::from_millis(500);
/// A longer gap between two passes of the loop is not the tests' time: we were suspended, or blocked.
const LONGEST_STEP: Duration = Duration::from_millis(250);

pub(crate) struct Supervisor<'a> {
    suites: &'a ById<BinaryId, Suite>,
    plan: &'a Plan,
    options: &'a RunOptions,
    launcher: Launcher<'a>,
    results: Results<'a>,
    facts: Facts<'a>,
    /// Declared before the locks: a process must be gone before its lease is.
    workers: ById<SlotId, Option<Worker>>,
    locks: Locks,
    groups: ById<GroupId, Group>,
    /// The tests whose lists of parameters a worker of that group has found to be the planned ones.
    checked: HashSet<(TestIndex, GroupId)>,
    clock: Clock,
    /// The attempts so far, which are recorded only for `--bisect`.
    history: History,
    replacements: Replacements,
    /// The coverage tool that cannot see workers, until the run has warned of that.
    blind_tool: Option<Blind>,
}

/// The time that counts towards limits.
struct Clock {
    elapsed: Duration,
    updated: Instant,
}

impl Clock {
    /// Gives the time since the last call.
    fn update(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.updated, Instant::now());
        let time = (self.updated - before).min(LONGEST_STEP);
        self.elapsed += time;
        time
    }
}

#[derive(Clone, Default)]
struct Group {
    /// How many workers in a row have died without taking up a test.
    failed_starts: u32,
    /// The outcome of all its jobs, once no worker can be had for them.
    given_up: Option<Outcome>,
    said_waiting: bool,
    /// Its next worker is for one job, which the host could not be trusted with.
    avoids_host: bool,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        suites: &'a ById<BinaryId, Suite>,
        plan: &'a Plan,
        options: &'a RunOptions,
        machines: &'a mut ById<BinaryId, Machine>,
        launcher: Launcher<'a>,
        observer: &'a mut dyn Observer,
    ) -> Self {
        Self {
            results: Results::new(
                plan,
                options,
                observer,
                Keeper::new(plan, suites, options.keeps_directories),
            ),
            facts: Facts::new(suites, machines),
            workers: (0..options.threads.min(plan.jobs.len())).map(|_| None).collect(),
            locks: Locks::new(),
            groups: vec![Group::default(); plan.groups.len()].into(),
            checked: HashSet::new(),
            history: History::default(),
            replacements: Replacements::default(),
            blind_tool: options.blind_tool,
            clock: Clock { elapsed: Duration::ZERO, updated: Instant::now() },
            suites,
            plan,
            options,
            launcher,
        }
    }

    /// Gives every job of the binary this outcome, and starts no worker for it.
    pub(crate) fn fail_all(&mut self, binary: BinaryId, outcome: &Outcome) {
        for (group, _) in self.plan.groups.entries().filter(|(_, needs)| needs.binary == binary) {
            self.groups[group].given_up = Some(outcome.clone());
        }
    }

    pub(crate) fn run(
        mut self,
        signals: &Signals,
        hooks: &mut [Hooks],
        orphans: &mut Orphans,
    ) -> io::Result<History> {
        let (mut next_tick, mut next_round) = (TICK, Instant::now() + ROUND);
        loop {
            self.take_steps();
            let is_done = self.results.scheduler.is_done();
            if is_done {
                self.results.close_open();
                self.replacements.remarks().for_each(|line| self.results.emit(Event::Remark(line)));
            }
            self.results.emit(Event::Waiting);
            if is_done {
                return Ok(self.history);
            }
            let woken = self.wait(signals, hooks)?;
            self.count_time();
            let ticked = self.clock.elapsed >= next_tick;
            if woken.signals {
                self.obey(signals);
            }
            for slot in self.workers.ids() {
                self.attend(slot, woken.workers[slot], woken.signals || ticked, orphans)?;
            }
            self.answer_queries();
            for hooks in hooks.iter_mut().filter(|_| woken.hooks || ticked) {
                if let Err(error) = hooks.check() {
                    self.results.emit(Event::Problem(Some(hooks.binary), error.to_string()));
                }
            }
            if ticked {
                next_tick = self.clock.elapsed + TICK;
                self.recall_stuck_jobs();
                self.enforce_limits(orphans);
                self.results.emit(Event::Tick);
            }
            if woken.locks || self.clock.updated >= next_round {
                next_round = self.clock.updated + ROUND;
                self.locks.next_round();
                self.results.scheduler.resume_deferred();
            }
        }
    }

    fn wait(&self, signals: &Signals, hooks: &[Hooks]) -> io::Result<Woken> {
        self.nap();
        let mut pipes = vec![[Some(signals.pipe()), self.locks.pipe()], self.facts.pipes()];
        pipes.extend(hooks.iter().map(Hooks::pipes));
        for worker in self.workers.iter() {
            pipes.push(worker.as_ref().map_or([None; 2], |worker| worker.connection.pipes()));
        }
        let ready = sys::wait(
            pipes.as_flattened(),
            if self.results.scheduler.workers() > 0 { TICK } else { ROUND },
        )?;
        let [[signals, locks], _, others @ ..] = ready.as_chunks().0 else {
            unreachable!("each pipe has an answer")
        };
        let (hooks, workers) = others.split_at(hooks.len());
        Ok(Woken {
            signals: *signals,
            locks: *locks,
            hooks: hooks.as_flattened().contains(&true),
            workers: workers.to_vec().into(),
        })
    }

    fn count_time(&mut self) {
        let time = self.clock.update();
        for worker in self.workers.iter_mut() {
            if let Some(attempt) = worker.as_mut().and_then(|worker| worker.attempts.front_mut()) {
                attempt.advance(time);
            }
        }
    }

    fn worker(&mut self, slot: SlotId) -> &mut Worker {
        self.workers[slot].as_mut().expect("the scheduler knows which slots have workers")
    }

    fn suite(&self, group: GroupId) -> &'a Suite {
        &self.suites[self.plan.groups[group].binary]
    }

    /// Something about the group's workers that fails the run.
    fn complain(&mut self, group: GroupId, problem: String) {
        self.results.emit(Event::Problem(Some(self.plan.groups[group].binary), problem));
    }

    fn take_steps(&mut self) {
        while let Some(step) = self.results.scheduler.next() {
            match step {
                Step::Settle { job } => {
                    let Planned::Settled(outcome) = &self.plan.jobs[job] else {
                        unreachable!("{job:?} is to be run")
                    };
                    self.results.settle(job, outcome.clone());
                }
                Step::Block { job, by } => self.results.block(job, by),
                Step::Start { slot, group, pools } => self.start(slot, group, &pools),
                Step::Strand { group } => self.abandon(
                    group,
                    &Outcome::failed(
                        Failure::Harness,
                        "it needs a device that the run has stopped using",
                    ),
                ),
                Step::Run { slot, job } => match self.batch_threads(slot) {
                    Some(threads) => self.assign_batch(slot, job, threads),
                    None => {
                        self.results.announce(job);
                        self.assign(slot, job);
                    }
                },
                Step::Retire { slot } => self.retire(slot),
            }
        }
        if self.results.abandoned {
            self.interrupt("a closed standard output");
        }
        self.send_ahead();
        self.workers.iter_mut().flatten().for_each(|worker| worker.connection.flush());
    }

    fn assign(&mut self, slot: SlotId, job: JobId) {
        let (plan, group) = (self.plan, self.worker(slot).group);
        let instance = &plan.selection.instances[job];
        let check_lists = matches!(instance.case, Case::Params(_))
            && !self.checked.contains(&(instance.test, group));
        let worker =
            self.workers[slot].as_mut().expect("the scheduler knows which slots have workers");
        worker.assign(plan, job, check_lists, &self.results);
    }
}

/// What has something to read.
struct Woken {
    signals: bool,
    locks: bool,
    hooks: bool,
    /// The replies, and the output.
    workers: ById<SlotId, [bool; 2]>,
}
