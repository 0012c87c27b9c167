//! The supervisor's loop: it does what the scheduler says, and tells it what the workers did.

mod ahead;
mod hearing;
mod starting;
mod stopping;

use std::io;
use std::time::{Duration, Instant};

use super::ledger::{History, Ledger};
use super::locks::Locks;
use super::seat::Seat;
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
    clock: Clock,
    /// The environment that the rest of the run needs this process to start with.
    elsewhere: Option<Changes>,
}

/// The time that counts towards limits.
struct Clock {
    elapsed: Duration,
    updated: Instant,
}

impl Clock {
    fn update(&mut self) {
        let before = std::mem::replace(&mut self.updated, Instant::now());
        self.elapsed += (self.updated - before).min(LONGEST_TURN);
    }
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
            clock: Clock { elapsed: Duration::ZERO, updated: Instant::now() },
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
            self.clock.update();
            let (signalled, ticked) = (self.poller.ready(0), self.clock.elapsed >= next_tick);
            if signalled {
                self.obey(signals.take());
            }
            for slot in 0..self.seats.len() {
                self.attend(slot, signalled || ticked, orphans)?;
            }
            if ticked {
                next_tick = self.clock.elapsed + TICK;
                self.take_back_stuck_jobs();
                self.enforce_limits();
                self.locks.drop_lapsed_claims();
                self.ledger.scheduler.resume_deferred();
                self.ledger.tell(Event::Tick);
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
        let (plan, now) = (self.plan, self.clock.elapsed);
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
        self.send_ahead();
    }

    fn vacate(&mut self, slot: usize) {
        self.poller.set(position(slot), None);
        self.poller.set(position(slot) + 1, None);
        self.seats[slot] = None;
        self.ledger.scheduler.gone(slot);
        self.ledger.scheduler.resume_deferred();
    }
}
