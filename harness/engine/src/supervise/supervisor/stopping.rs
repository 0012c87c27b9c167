//! Stops or pauses tests from outside: on time limits and on signals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Supervisor;
use crate::model::{Event, INTERRUPTED, SLOW_SECONDS, SlotId};
use crate::supervise::verdict::StopReason;
use crate::sys::{self, Orphans, Signal, Signals};

/// How long a test with a time limit may take to begin. Its own limit applies instead if that is
/// longer.
const START_LIMIT: Duration = Duration::from_secs(60);

impl Supervisor<'_> {
    /// Kills workers that are overdue to exit, reports slow tests, and stops tests that have timed
    /// out.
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
                && !attempt.reported_slow
            {
                attempt.reported_slow = true;
                self.results.emit(Event::Slow(Arc::clone(&self.plan.selection.instances[job])));
            }
            let Some(limit) = self.plan.job(job).and_then(|job| job.timeout(&worker.lease.devices))
            else {
                continue;
            };
            let start_limit = limits.scale.of(START_LIMIT).max(limit);
            if attempt.running >= limit {
                self.stop(slot, StopReason::TimedOut(limit));
            } else if attempt.began.is_none() && attempt.preparing >= start_limit {
                self.stop(slot, StopReason::NeverBegan(start_limit));
            }
        }
    }

    /// Starts to terminate the slot's worker. If the worker is the host's main thread, stops the
    /// run.
    pub(super) fn stop(&mut self, slot: SlotId, stop: StopReason) {
        let now = self.clock.elapsed;
        self.worker(slot).terminate(stop, now);
        // The host's main thread cannot be killed, so the whole run has to end.
        if self.worker(slot).connection.process.is_none() {
            self.results.scheduler.stop();
            self.read_rest_of_output(slot);
            self.conclude(slot);
            self.vacate(slot);
        }
    }

    /// Stops the run and all its workers. `by` names the signal or event, for the tests' notes.
    pub(super) fn interrupt(&mut self, by: &'static str) {
        self.results.scheduler.stop();
        for slot in self.workers.ids() {
            // Results that the worker has already written still count.
            self.workers[slot].iter_mut().for_each(|worker| worker.connection.receive());
            self.take_replies(slot);
            if self.workers[slot].is_some() {
                self.stop(slot, StopReason::Interrupted(by));
            }
        }
    }

    pub(super) fn handle_signal(&mut self, signals: &Signals) {
        match signals.take() {
            None => {}
            Some(Signal::Stop(name)) => {
                self.results.emit(Event::Problem(None, format!("{INTERRUPTED} {name}")));
                self.interrupt(name);
            }
            // Ctrl-Z stops only the supervisor's process group, so pause the workers explicitly.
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
