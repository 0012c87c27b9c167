//! What ends or pauses a test from outside: time limits and signals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Supervisor;
use crate::model::{Event, INTERRUPTED, SLOW_SECONDS, SlotId};
use crate::supervise::verdict::Stop;
use crate::sys::{self, Orphans, Signal, Signals};

/// A test with a time limit has this long to begin, or that limit if it is longer.
const START_LIMIT: Duration = Duration::from_secs(60);

impl Supervisor<'_> {
    pub(super) fn enforce_limits(&mut self, orphans: &mut Orphans) {
        for slot in self.workers.ids() {
            let Some(worker) = &mut self.workers[slot] else { continue };
            if worker.kill_if_overdue(self.clock.elapsed) {
                self.on_exit(slot, None, orphans);
                continue;
            }
            let is_batch = self.plan.groups[worker.group].batch_threads.is_some();
            let Some(attempt) =
                worker.attempts.front_mut().filter(|it| !it.has_ended() && !is_batch)
            else {
                continue;
            };
            let job = attempt.ticket.job;
            let limits = self.suites[self.plan.groups[worker.group].binary].options.limits;
            if attempt.elapsed().as_secs() >= SLOW_SECONDS
                && limits.enforced
                && !attempt.called_slow
            {
                attempt.called_slow = true;
                self.results.emit(Event::Slow(Arc::clone(&self.plan.selection.instances[job])));
            }
            let Some(limit) = self.plan.job(job).and_then(|job| job.timeout(&worker.lease.devices))
            else {
                continue;
            };
            let start_limit = limits.scale.of(START_LIMIT).max(limit);
            if attempt.running >= limit {
                self.stop(slot, Stop::TimedOut(limit));
            } else if attempt.began.is_none() && attempt.preparing >= start_limit {
                self.stop(slot, Stop::NeverBegan(start_limit));
            }
        }
    }

    pub(super) fn stop(&mut self, slot: SlotId, stop: Stop) {
        let now = self.clock.elapsed;
        self.worker(slot).terminate(stop, now);
        // A thread cannot be killed, so the run ends with it.
        if self.worker(slot).connection.process.is_none() {
            self.results.scheduler.stop();
            self.read_rest_of_output(slot);
            self.conclude(slot);
            self.vacate(slot);
        }
    }

    pub(super) fn interrupt(&mut self, by: &'static str) {
        self.results.scheduler.stop();
        for slot in self.workers.ids() {
            // The results that have been written still count.
            self.workers[slot].iter_mut().for_each(|worker| worker.connection.receive());
            self.take_replies(slot);
            if self.workers[slot].is_some() {
                self.stop(slot, Stop::Interrupted(by));
            }
        }
    }

    pub(super) fn obey(&mut self, signals: &Signals) {
        match signals.take() {
            None => {}
            Some(Signal::Stop(name)) => {
                self.results.emit(Event::Problem(None, format!("{INTERRUPTED} {name}")));
                self.interrupt(name);
            }
            // The terminal stops only our own process group.
            Some(Signal::Suspend) => {
                let processes =
                    || self.workers.iter().flatten().flat_map(|worker| &worker.connection.process);
                processes().for_each(sys::Tree::pause);
                signals.suspend();
                processes().for_each(sys::Tree::resume);
                self.clock.updated = Instant::now();
            }
        }
    }
}
