//! Getting a worker for a group: its locks, its process, and what to do when there is none to be had.

use std::io;

use super::{Supervisor, position};
use crate::event::Event;
use crate::exec::launcher::Launched;
use crate::exec::locks::Taken;
use crate::exec::seat::Seat;
use crate::machine::Device;
use crate::outcome::{Failure, Outcome};
use crate::sys;
use crate::text::count;

impl Supervisor<'_> {
    pub(super) fn start(&mut self, slot: usize, group: usize, pools: &[Vec<Device>]) {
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
                self.narrow(self.ledger.scheduler.workers(), &error.to_string());
            }
            Err(error) => self.give_up(group, &format!("no worker could be started: {error}")),
        }
    }

    /// Allows only so many workers from now on, and says whether that is fewer than before.
    pub(super) fn narrow(&mut self, most: usize, why: &str) -> bool {
        let fewer = self.ledger.scheduler.narrow(most);
        if fewer {
            self.ledger
                .tell(Event::Notice(&format!("going on with {}: {why}", count(most, "worker"))));
        }
        fewer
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
    pub(super) fn give_up(&mut self, group: usize, why: &str) {
        if self.groups[group].hopeless.is_none() {
            let note = why.lines().next().unwrap_or_default().trim_end_matches(". Its output:");
            self.groups[group].hopeless = Some(Outcome::failed(Failure::Harness, note));
            let env = self.plan.groups[group].env.shown().join(" ");
            let place = if env.is_empty() { env } else { format!("with {env}, ") };
            self.ledger.tell(Event::Problem(&format!("{place}{why}")));
        }
    }
}
