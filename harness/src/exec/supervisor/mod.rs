//! The supervisor's loop: it does what the scheduler says, and tells it what the workers did.

mod hearing;
mod starting;
mod stopping;

use std::io;
use std::time::{Duration, Instant};

use super::ledger::{History, Ledger};
use super::locks::Locks;
use super::seat::{LONGEST_NAME_AHEAD, Seat};
use super::{Here, Launcher};
use crate::environment::Changes;
use crate::event::{Event, Observer};
use crate::machine::Machine;
use crate::outcome::Outcome;
use crate::plan::{Course, Plan};
use crate::schedule::Step;
use crate::settings::Settings;
use crate::sys::{Orphans, Poller, Signals};

/// How often limits are checked and other processes' locks are tried.
const TICK: Duration = Duration::from_millis(20);
/// Well under what the quickest test takes.
const NAP_FOR_EACH_JOB_AHEAD: Duration = Duration::from_micros(20);
/// A longer gap between two turns of the loop is not the tests' time: we were suspended, or blocked.
const LONGEST_TURN: Duration = Duration::from_millis(250);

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
            self.nap();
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

    /// Workers that have plenty to do get on faster if their results gather for a moment.
    fn nap(&self) {
        let supplies = self.seats.iter().flatten().map(|seat| seat.ahead.len() as u32);
        if let Some(least) = supplies.filter(|&jobs| jobs >= 16).min() {
            std::thread::sleep(NAP_FOR_EACH_JOB_AHEAD * least);
        }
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

    fn vacate(&mut self, slot: usize) {
        self.poller.set(position(slot), None);
        self.poller.set(position(slot) + 1, None);
        self.seats[slot] = None;
        self.ledger.scheduler.gone(slot);
        self.ledger.scheduler.resume_deferred();
    }
}
