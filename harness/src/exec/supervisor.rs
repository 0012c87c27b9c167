//! The supervisor's loop: it does what the scheduler says, and tells it what the workers did.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::attempt::Ending;
use super::helper::with_output;
use super::launcher::Launched;
use super::ledger::{History, Ledger};
use super::locks::{Locks, Taken};
use super::seat::{LONGEST_NAME_AHEAD, Seat};
use super::{Here, Launcher};
use crate::environment::Changes;
use crate::event::{Event, Observer, SLOW_SECONDS};
use crate::machine::{Device, Machine};
use crate::outcome::{Failure, Outcome, Ran};
use crate::plan::{Course, Plan};
use crate::protocol::{Done, GO_ON_WITHIN, Reply};
use crate::registry::TESTS;
use crate::schedule::Step;
use crate::settings::Settings;
use crate::sys::{self, Orphans, Poller, Signal, Signals};

/// How often limits are checked and other processes' locks are tried.
const TICK: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(500);
/// A worker has this long to start, or its first test's limit if that is longer.
const START_LIMIT: Duration = Duration::from_secs(60);
/// A longer gap between two turns of the loop is not the tests' time: we were suspended, or blocked.
const LONGEST_TURN: Duration = Duration::from_millis(250);
/// After this many deaths at start-up in a row, a group's workers are taken to be broken.
const MOST_FAILED_STARTS: u32 = 2;
/// The same for SIGKILL, which comes from outside and says little about the binary.
const MOST_KILLED_STARTS: u32 = 30;

pub(crate) struct Supervisor<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    machine: &'a mut Machine,
    launcher: Launcher<'a>,
    ledger: Ledger<'a>,
    locks: Locks,
    seats: Vec<Option<Seat>>,
    groups: Vec<Group>,
    poller: Poller,
    /// The time that counts towards limits, and when it was last brought up to date.
    clock: (Duration, Instant),
    /// The environment that the rest of the run needs this process to start with.
    elsewhere: Option<Changes>,
}

#[derive(Clone, Default)]
struct Group {
    failed_starts: u32,
    /// The outcome of all its jobs, once no worker can be had for them.
    hopeless: Option<Outcome>,
    said_waiting: bool,
}

/// What a process must do to go on with a run of `--isolation none`.
pub(crate) struct Relay {
    pub(crate) here: Here,
    pub(crate) wanted: Changes,
    pub(crate) history: History,
}

/// The poller has the signals first, then two pipes for each slot.
fn position(slot: usize) -> usize {
    1 + 2 * slot
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        settings: &'a Settings,
        machine: &'a mut Machine,
        launcher: Launcher<'a>,
        observer: &'a mut dyn Observer,
        history: History,
    ) -> Self {
        Self {
            ledger: Ledger::new(
                plan,
                settings,
                observer,
                launcher.here.is_some().then_some(history),
            ),
            locks: Locks::new(),
            seats: Vec::new(),
            groups: vec![Group::default(); plan.groups.len()],
            poller: Poller::new(),
            clock: (Duration::ZERO, Instant::now()),
            elsewhere: None,
            plan,
            settings,
            machine,
            launcher,
        }
    }

    /// Gives every job this outcome, and starts no worker.
    pub(crate) fn fail_all(&mut self, outcome: &Outcome) {
        self.groups.iter_mut().for_each(|group| group.hopeless = Some(outcome.clone()));
    }

    pub(crate) fn run(
        mut self,
        signals: &Signals,
        orphans: &mut Orphans,
    ) -> io::Result<Option<Relay>> {
        self.poller.set(0, Some(signals.pipe()));
        let mut next_tick = TICK;
        loop {
            self.take_steps();
            if self.ledger.scheduler.is_done() {
                break;
            }
            self.ledger.tell(Event::Waiting);
            // Workers that have plenty to do get on faster if their results gather for a moment.
            if self.seats.iter().flatten().any(|seat| seat.ahead.len() >= 16) {
                std::thread::sleep(NAP);
            }
            self.poller.wait(TICK)?;
            let now = Instant::now();
            self.clock = (self.clock.0 + (now - self.clock.1).min(LONGEST_TURN), now);
            let (signalled, ticked) = (self.poller.ready(0), self.clock.0 >= next_tick);
            if signalled {
                self.obey(signals.take());
            }
            for slot in 0..self.seats.len() {
                self.attend(slot, signalled || ticked, orphans)?;
            }
            if ticked {
                next_tick = self.clock.0 + TICK;
                self.tick();
            }
        }
        self.ledger.close_open();
        let relay = self.elsewhere.zip(self.launcher.here).zip(self.ledger.history);
        Ok(relay.map(|((wanted, here), history)| Relay { here, wanted, history }))
    }

    fn seat(&mut self, slot: usize) -> &mut Seat {
        self.seats[slot].as_mut().expect("the scheduler knows which slots have workers")
    }

    fn take_steps(&mut self) {
        let (plan, now) = (self.plan, self.clock.0);
        while let Some(step) = self.ledger.scheduler.next() {
            match step {
                Step::Settle { job } => {
                    let Course::Settled(outcome) = &plan.courses[job] else {
                        unreachable!("{job} is a job")
                    };
                    self.ledger.settle(job, outcome.clone());
                }
                Step::Block { job, by } => self.ledger.block(job, by),
                Step::Start { slot, group, pools } => self.start(slot, group, &pools),
                Step::Run { slot, job } => {
                    self.ledger.announce(job);
                    self.seat(slot).run(plan, job, now);
                }
                Step::Retire { slot } => {
                    self.seat(slot).retire(now);
                    // A thread has no exit to wait for, and a child that a test forked may hold its pipe.
                    if self.seat(slot).connection.process.is_none() {
                        self.vacate(slot);
                    }
                }
            }
        }
        if self.ledger.abandoned {
            self.interrupt("a closed standard output");
        }
        if self.settings.sends_ahead() {
            (0..self.seats.len()).for_each(|slot| self.send_ahead(slot));
        }
    }

    fn send_ahead(&mut self, slot: usize) {
        let Some(seat) = self.seats[slot].as_mut().filter(|seat| seat.room_ahead() > 0) else {
            return;
        };
        let fits =
            |&job: &usize| self.plan.selection.instances[job].name.len() <= LONGEST_NAME_AHEAD;
        let jobs = std::iter::from_fn(|| self.ledger.scheduler.next_ahead(seat.group, fits));
        let jobs = jobs.take(seat.room_ahead()).collect();
        seat.send_ahead(self.plan, jobs);
    }

    fn take_back(&mut self, slot: usize) {
        for job in self.seat(slot).take_back().into_iter().rev() {
            self.ledger.scheduler.requeue(job, false);
        }
    }

    fn start(&mut self, slot: usize, group: usize, pools: &[Vec<Device>]) {
        if let Some(outcome) = self.groups[group].hopeless.clone() {
            for job in self.ledger.scheduler.abandon(group) {
                self.ledger.settle(job, outcome.clone());
            }
            return;
        }
        match self.launch(slot, group, pools) {
            Ok(()) => {}
            // Most likely we are out of descriptors or processes, which fewer workers will cure.
            Err(error) if self.ledger.scheduler.workers() > 0 && sys::is_shortage(&error) => {
                self.ledger.scheduler.give_up_empty_slots();
                let workers = self.ledger.scheduler.workers();
                self.ledger
                    .tell(Event::Notice(&format!("going on with {workers} workers: {error}")));
            }
            Err(error) => self.give_up(group, &format!("no worker could be started: {error}")),
        }
    }

    fn launch(&mut self, slot: usize, group: usize, pools: &[Vec<Device>]) -> io::Result<()> {
        let needs = &self.plan.groups[group];
        let stalled = !self.ledger.scheduler.has_worker(group);
        let lease = match self.locks.take(group, needs, pools, stalled)? {
            Taken::Lease(lease) => lease,
            Taken::Busy(what) => {
                self.ledger.scheduler.defer(group);
                if stalled && !std::mem::replace(&mut self.groups[group].said_waiting, true) {
                    self.ledger
                        .tell(Event::Notice(&format!("waiting for {what} (in another process)")));
                }
                return Ok(());
            }
        };
        let briefing = self.launcher.briefing(needs, &lease);
        match self.launcher.launch(&briefing, &lease)? {
            Launched::Worker(connection) => {
                connection.watch(&mut self.poller, position(slot));
                self.ledger.scheduler.started(slot, group, lease.devices.clone());
                self.seats.resize_with(self.seats.len().max(slot + 1), || None);
                self.seats[slot] = Some(Seat::new(connection, lease, group, briefing));
            }
            Launched::Elsewhere(_)
                if self.settings.debugger
                    && self.launcher.here.as_ref().is_some_and(|here| here.used) =>
            {
                let reason = "a debugger gets one environment; pick this one with `--exact` and the full name";
                self.groups[group].hopeless = Some(Outcome::unable(reason));
            }
            // Retries and repeats would not survive the `exec`.
            Launched::Elsewhere(_) if self.ledger.has_open() => self.ledger.scheduler.defer(group),
            Launched::Elsewhere(wanted) => {
                self.elsewhere = Some(wanted);
                self.ledger.scheduler.stop();
            }
        }
        Ok(())
    }

    /// One error says why; each test gets only its first line.
    fn give_up(&mut self, group: usize, why: &str) {
        if self.groups[group].hopeless.is_none() {
            let note = why.lines().next().unwrap_or_default().trim_end_matches(". Its output:");
            self.groups[group].hopeless = Some(Outcome::failed(Failure::Harness, note));
            let env = self.plan.groups[group].env.shown().join(" ");
            let place = if env.is_empty() { env } else { format!("with {env}, ") };
            self.ledger.tell(Event::Problem(&format!("{place}{why}")));
        }
    }

    /// Reads what the slot's worker has written, and with `may_have_ended` looks whether it lives.
    fn attend(
        &mut self,
        slot: usize,
        may_have_ended: bool,
        orphans: &mut Orphans,
    ) -> io::Result<()> {
        let Some(seat) = &mut self.seats[slot] else { return Ok(()) };
        let has_output = seat.connection.read(&mut self.poller, position(slot));
        let check = may_have_ended || seat.connection.has_hung_up();
        let status = if check { seat.connection.status()? } else { None };
        self.hear_all(slot);
        if self.seats[slot].is_none() {
            return Ok(());
        }
        if has_output {
            let output = self.seat(slot).connection.read_output_of_running_test();
            self.keep(slot, &output);
        }
        if let Some(status) = status {
            self.bury(slot, status, orphans);
        }
        Ok(())
    }

    fn hear_all(&mut self, slot: usize) {
        loop {
            match self.seat(slot).connection.reply() {
                Ok(Some(reply)) => self.hear(slot, reply),
                Ok(None) => return,
                Err(error) => {
                    return self.end(slot, Ending::Died(format!("was ended ({error})")));
                }
            }
        }
    }

    fn hear(&mut self, slot: usize, reply: Reply) {
        let seat = self.seats[slot].as_mut().expect("a reply comes from a worker");
        let Some(running) = seat.running.as_mut().filter(|_| seat.doom.is_none()) else { return };
        match reply {
            Reply::Done(done) => self.hear_done(slot, done),
            Reply::Declined if running.sent_ahead => {
                seat.ahead.push_front(running.job);
                seat.running = None;
                self.take_back(slot);
                self.ledger.scheduler.rest(slot, true);
            }
            // It is about jobs that we had taken back already.
            Reply::Declined => {}
            Reply::Ready { tests } if tests == TESTS.len() => {
                // A test's clock does not count its process's start.
                (seat.ready, running.since) = (true, self.clock.0);
                self.groups[seat.group].failed_starts = 0;
            }
            Reply::Ask(ask) => seat.answer(ask, self.plan, self.machine),
            Reply::Skipping(reason) => running.seen.skip = Some(reason),
            Reply::Subtest(subtest) => running.seen.subtests.push(subtest),
            Reply::Rank(rank) => running.seen.open_ranks.retain(|&open| open != rank),
            _ => seat.end(
                Ending::Died("was ended (it is another build of this binary)".into()),
                self.clock.0,
            ),
        }
    }

    fn keep(&mut self, slot: usize, output: &[u8]) {
        self.seat(slot).output.push(output);
        if !self.settings.capture {
            self.ledger.tell(Event::Output(output));
        }
    }

    fn read_rest_of_output(&mut self, slot: usize) {
        let output = self.seat(slot).connection.read_output();
        self.keep(slot, &output);
    }

    fn hear_done(&mut self, slot: usize, Done { outcome, duration, reusable, goes_on }: Done) {
        // What a worker that has gone on prints now is the next test's.
        if !goes_on {
            self.read_rest_of_output(slot);
            self.take_back(slot);
        }
        self.conclude(slot, Ending::Reported(outcome), Some(duration));
        let seat = self.seats[slot].as_mut().expect("a reply comes from a worker");
        let yields = self.locks.should_yield(&mut seat.lease, self.clock.1);
        seat.streak = if goes_on && !yields { seat.streak + 1 } else { 0 };
        match seat.go_on(self.plan, self.clock.0) {
            Some(job) => self.ledger.announce(job),
            None => self.ledger.scheduler.rest(slot, reusable && !yields),
        }
    }

    fn conclude(&mut self, slot: usize, ending: Ending, measured: Option<Duration>) {
        let (plan, settings, now) = (self.plan, self.settings, self.clock.0);
        let ran = |since: Duration| Ran {
            start: since.as_secs_f64(),
            seconds: measured.unwrap_or(now - since).as_secs_f64(),
            worker: slot,
            devices: Vec::new(),
        };
        if let Some((job, attempt)) = self.seat(slot).conclude(ending, ran, plan, settings) {
            self.ledger.record(job, attempt);
        }
    }

    /// Deals with a worker whose process has ended.
    fn bury(&mut self, slot: usize, status: ExitStatus, orphans: &mut Orphans) {
        // In this process, the children of the next test could not be told from strays.
        if self.launcher.here.is_none() {
            orphans.sweep();
        }
        self.read_rest_of_output(slot);
        self.take_back(slot);
        let how = sys::describe(status);
        let seat = self.seats[slot].as_mut().expect("the worker is still seated");
        match (seat.running.as_ref().map(|running| running.job), seat.doom.clone()) {
            (Some(_), Some(doom)) => self.conclude(slot, doom, None),
            (Some(_), None) if seat.ready => self.conclude(slot, Ending::Died(how), None),
            (Some(job), None) => {
                let (group, why) =
                    (seat.group, format!("the worker process {how} while it started"));
                let why = with_output(why, &seat.output.take());
                self.ledger.scheduler.requeue(job, true);
                self.groups[group].failed_starts += 1;
                let most =
                    if sys::was_killed(status) { MOST_KILLED_STARTS } else { MOST_FAILED_STARTS };
                if self.groups[group].failed_starts >= most {
                    self.give_up(group, &why);
                }
            }
            // A leak checker, say, reports only at the exit.
            (None, None) if !status.success() && seat.passed.is_some() => {
                let name = seat.passed.map_or("", |job| &self.plan.selection.instances[job].name);
                let why = format!("a worker {how} after its last test, {name}, had passed");
                self.ledger.tell(Event::Problem(&with_output(why, &seat.output.take())));
            }
            (None, _) => {}
        }
        self.vacate(slot);
    }

    fn vacate(&mut self, slot: usize) {
        self.poller.set(position(slot), None);
        self.poller.set(position(slot) + 1, None);
        self.seats[slot] = None;
        self.ledger.scheduler.gone(slot);
        self.ledger.scheduler.resume_deferred();
    }

    fn tick(&mut self) {
        let now = self.clock.0;
        for slot in 0..self.seats.len() {
            let Some(seat) = &mut self.seats[slot] else { continue };
            seat.kill_if_overdue(now);
            let ready = seat.ready;
            let Some(running) = &mut seat.running else { continue };
            let (job, elapsed) = (running.job, now - running.since);
            // By the real clock, which the worker goes by too.
            let is_stuck =
                running.noticed.get_or_insert_with(Instant::now).elapsed() > GO_ON_WITHIN;
            if elapsed.as_secs() >= SLOW_SECONDS && !self.settings.debugger && !running.warned {
                running.warned = true;
                self.ledger.tell(Event::Slow(&self.plan.selection.instances[job]));
            }
            if is_stuck && !self.seat(slot).connection.has_unread_replies() {
                self.take_back(slot);
            }
            match self.plan.job(job).and_then(|job| job.timeout).filter(|&limit| elapsed >= limit) {
                Some(limit) if ready => self.end(slot, Ending::TimedOut(limit)),
                Some(_) if elapsed >= START_LIMIT => {
                    let outcome =
                        Outcome::failed(Failure::Harness, "its worker hung while it started");
                    self.end(slot, Ending::Reported(outcome));
                }
                _ => {}
            }
        }
        self.locks.drop_lapsed_claims();
        self.ledger.scheduler.resume_deferred();
        self.ledger.tell(Event::Tick);
    }

    fn end(&mut self, slot: usize, ending: Ending) {
        let now = self.clock.0;
        if self.seat(slot).connection.process.is_some() {
            return self.seat(slot).end(ending, now);
        }
        // A thread cannot be killed, so the run ends with it.
        self.ledger.scheduler.stop();
        self.read_rest_of_output(slot);
        self.conclude(slot, ending, None);
        self.vacate(slot);
    }

    fn interrupt(&mut self, by: &str) {
        self.ledger.scheduler.stop();
        for slot in 0..self.seats.len() {
            // The results that have been written still count.
            if self.seats[slot]
                .as_mut()
                .is_some_and(|seat| seat.connection.read_waiting_replies().is_ok())
            {
                self.hear_all(slot);
            }
            if self.seats[slot].is_some() {
                self.end(slot, Ending::Interrupted(by.to_owned()));
            }
        }
    }

    fn obey(&mut self, signal: Option<Signal>) {
        match signal {
            None => {}
            Some(Signal::Stop(name)) => {
                self.ledger.tell(Event::Problem(&format!("the run was interrupted by {name}")));
                self.interrupt(name);
            }
            // The terminal stops only our own process group.
            Some(Signal::Suspend) => {
                let processes =
                    || self.seats.iter().flatten().flat_map(|seat| &seat.connection.process);
                processes().for_each(sys::Tree::pause);
                sys::suspend();
                processes().for_each(sys::Tree::resume);
                self.clock.1 = Instant::now();
            }
        }
    }
}
