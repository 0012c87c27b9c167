//! What ends or pauses a test from outside: time limits and signals.

use std::time::{Duration, Instant};

use super::Supervisor;
use crate::event::{Event, SLOW_SECONDS};
use crate::exec::attempt::Ending;
use crate::outcome::{Failure, Outcome};
use crate::sys::{self, Signal};

/// A worker has this long to start, or its first test's limit if that is longer.
const START_LIMIT: Duration = Duration::from_secs(60);

impl Supervisor<'_> {
    pub(super) fn enforce_limits(&mut self) {
        let now = self.clock.elapsed;
        for slot in 0..self.seats.len() {
            let Some(seat) = &mut self.seats[slot] else { continue };
            seat.kill_if_overdue(now);
            let ready = seat.ready;
            let Some(running) = &mut seat.running else { continue };
            let (job, elapsed) = (running.job, now - running.since);
            if elapsed.as_secs() >= SLOW_SECONDS && !self.settings.debugger && !running.warned {
                running.warned = true;
                self.ledger.tell(Event::Slow(&self.plan.selection.instances[job]));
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
    }

    pub(super) fn end(&mut self, slot: usize, ending: Ending) {
        let now = self.clock.elapsed;
        if self.seat(slot).connection.process.is_some() {
            return self.seat(slot).end(ending, now);
        }
        // A thread cannot be killed, so the run ends with it.
        self.ledger.scheduler.stop();
        self.read_rest_of_output(slot);
        self.conclude(slot, ending, None);
        self.vacate(slot);
    }

    pub(super) fn interrupt(&mut self, by: &str) {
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

    pub(super) fn obey(&mut self, signal: Option<Signal>) {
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
                self.clock.updated = Instant::now();
            }
        }
    }
}
