//! The supervisor's event loop: carries out the scheduler's steps, and tells the scheduler what the
//! workers did.

mod ahead;
mod batch;
mod ending;
mod replies;
mod starting;
mod stopping;

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use super::directory::DirectoryKeeper;
use super::facts::Facts;
use super::locks::Locks;
use super::replacements::Replacements;
use super::results::Results;
use super::worker::Worker;
use super::{Hooks, Suite, WorkerHistory, WorkerLauncher};
use crate::machine::Machine;
use crate::model::{
    BinaryId, ById, Case, Event, Failure, GroupId, JobId, Observer, Outcome, SlotId, TestIndex,
};
use crate::options::{BlindCoverageTool, RunOptions};
use crate::plan::{Plan, Planned};
use crate::schedule::Step;
use crate::sys::{self, Orphans, Signals};

/// How often time limits are checked while there are workers.
const TICK: Duration = Duration::from_millis(20);
/// How often groups that wait for another process's locks try again, if nothing wakes them sooner.
const ROUND: Duration = Duration::from_millis(500);
/// The most time that one pass of the loop counts against the tests. A longer gap means that the
/// supervisor was suspended or blocked.
const LONGEST_STEP: Duration = Duration::from_millis(250);

/// Runs one plan to its end. The methods are spread over this module's files by topic.
pub(crate) struct Supervisor<'a> {
    suites: &'a ById<BinaryId, Suite>,
    plan: &'a Plan,
    options: &'a RunOptions,
    launcher: WorkerLauncher<'a>,
    results: Results<'a>,
    facts: Facts<'a>,
    /// Declared before `locks` for the drop order: a process must be gone before its lease is
    /// released.
    workers: ById<SlotId, Option<Worker>>,
    locks: Locks,
    groups: ById<GroupId, GroupState>,
    /// The tests whose parameter lists a worker of the group has already checked against the plan.
    checked: HashSet<(TestIndex, GroupId)>,
    clock: Clock,
    /// The attempts so far, which are recorded only for `--bisect`.
    history: WorkerHistory,
    replacements: Replacements,
    /// A coverage tool that cannot see worker processes. Taken when the warning about it is
    /// printed.
    blind_tool: Option<BlindCoverageTool>,
}

/// The run's clock for time limits. It leaves out time during which the supervisor was suspended.
struct Clock {
    elapsed: Duration,
    updated: Instant,
}

impl Clock {
    /// Advances the clock, and returns by how much.
    fn update(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.updated, Instant::now());
        let time = (self.updated - before).min(LONGEST_STEP);
        self.elapsed += time;
        time
    }
}

#[derive(Clone, Default)]
struct GroupState {
    /// How many workers in a row have died without taking up a test.
    failed_starts: u32,
    /// The outcome for all remaining jobs of the group, once no worker can be started for them.
    given_up: Option<Outcome>,
    /// Whether the user has been told that the group waits for another process.
    said_waiting: bool,
    /// Whether the group's next worker must be a separate process, for a single job whose attempt
    /// in the host has to be repeated.
    avoids_host: bool,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        suites: &'a ById<BinaryId, Suite>,
        plan: &'a Plan,
        options: &'a RunOptions,
        machines: &'a mut ById<BinaryId, Machine>,
        launcher: WorkerLauncher<'a>,
        observer: &'a mut dyn Observer,
    ) -> Self {
        Self {
            results: Results::new(
                plan,
                options,
                observer,
                DirectoryKeeper::new(plan, suites, options.keeps_directories),
            ),
            facts: Facts::new(suites, machines),
            workers: (0..options.threads.min(plan.jobs.len())).map(|_| None).collect(),
            locks: Locks::new(),
            groups: vec![GroupState::default(); plan.groups.len()].into(),
            checked: HashSet::new(),
            history: WorkerHistory::default(),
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

    /// Runs the loop until every job has a result or the run is stopped. Returns the history for
    /// `--bisect`.
    pub(crate) fn run(
        mut self,
        signals: &Signals,
        hooks: &mut [Hooks],
        orphans: &mut Orphans,
    ) -> io::Result<WorkerHistory> {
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
                self.handle_signal(signals);
            }
            for slot in self.workers.ids() {
                self.service_worker(slot, woken.workers[slot], woken.signals || ticked, orphans)?;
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

    /// Blocks until a pipe is readable or a timer is due, and returns which pipes are readable.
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

    /// Advances the clock, and adds the time to each worker's current attempt.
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

    /// Reports a problem with the group's workers. The problem fails the run.
    fn report_problem(&mut self, group: GroupId, problem: String) {
        self.results.emit(Event::Problem(Some(self.plan.groups[group].binary), problem));
    }

    /// Carries out every step that the scheduler has, and then sends the queued requests to the
    /// workers.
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

/// Which pipes are readable after a wait.
struct Woken {
    signals: bool,
    locks: bool,
    hooks: bool,
    /// For each slot, whether the reply pipe and the output pipe are readable.
    workers: ById<SlotId, [bool; 2]>,
}
