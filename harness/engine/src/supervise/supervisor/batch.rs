//! Runs the tests of a libtest binary as one batch, so that they share a process as they do under
//! cargo. Their worker is a proxy that gets all the tests at once, enforces their time limits, and
//! reports on them in any order.

use std::sync::Arc;

use tempfile::NamedTempFile;

use super::Supervisor;
use crate::model::{Event, JobId, SlotId};
use crate::protocol::{Batch, BatchTest, Report, Request, Ticket};
use crate::supervise::attempt::RunningAttempt;
use crate::supervise::connection::Breach;
use crate::supervise::verdict::StopReason;

impl Supervisor<'_> {
    /// Returns how many tests the slot's worker may run at once, or `None` if it does not run
    /// batches.
    pub(super) fn batch_threads(&self, slot: SlotId) -> Option<usize> {
        self.plan.groups[self.workers[slot].as_ref()?.group].batch_threads
    }

    /// Sends the worker a batch of `first` and all other ready jobs of its group.
    pub(super) fn assign_batch(&mut self, slot: SlotId, first: JobId, threads: usize) {
        let (plan, group) = (self.plan, self.worker(slot).group);
        let lease = self.worker(slot).lease.devices.clone();
        let test = |job| BatchTest {
            ticket: Ticket::new(job),
            name: plan.selection.instances[job].base_name().to_owned().into(),
            limit: plan.job(job).and_then(|job| job.timeout(&lease)),
        };
        let mut tests = Vec::from_iter(
            [first].into_iter().chain(self.results.scheduler.take_all(group)).map(test),
        );
        tests.sort_by(|a, b| a.name.cmp(&b.name));
        // Two variants with the same environment have the same name in libtest, which runs a name
        // only once. The second variant waits for another process.
        tests.dedup_by(|second, first| {
            let is_repeated = second.name == first.name;
            if is_repeated {
                self.results.scheduler.put_back(second.ticket.job);
            }
            is_repeated
        });
        let worker = self.worker(slot);
        worker
            .attempts
            .extend(tests.iter().map(|test| RunningAttempt::new(test.ticket, 0, false, false)));
        let log = NamedTempFile::new().map_err(|error| error.to_string());
        let log = log.map(|file| worker.log.insert(file.into_temp_path()).to_path_buf());
        worker.connection.queue(&Request::Batch(Batch { tests, threads, log }));
    }

    pub(super) fn on_batch_report(&mut self, slot: SlotId, ticket: Ticket, report: Report) {
        let now = self.clock.elapsed;
        let worker = self.worker(slot);
        let Some(position) = worker.attempts.iter().position(|attempt| attempt.ticket == ticket)
        else {
            return self.stop(slot, StopReason::Breach(Breach::OutOfTurn));
        };
        match report {
            Report::Slow => self
                .results
                .emit(Event::Slow(Arc::clone(&self.plan.selection.instances[ticket.job]))),
            Report::Output(text) => worker.output.push(text.as_bytes()),
            Report::Done(_) => {
                worker.attempts[position].note(report, now);
                self.conclude_at(slot, position);
                if self.worker(slot).attempts.is_empty() {
                    self.results.scheduler.mark_idle(slot, false);
                }
            }
            report => worker.attempts[position].note(report, now),
        }
    }

    /// Records the failures that a proxy had reported before it ended early. They were only waiting
    /// for their output, and still count.
    pub(super) fn conclude_known_failures(&mut self, slot: SlotId) {
        let stop = self.worker(slot).stop.take();
        while let Some(position) =
            self.worker(slot).attempts.iter().position(RunningAttempt::has_ended)
        {
            self.conclude_at(slot, position);
        }
        self.worker(slot).stop = stop;
    }

    /// Records the verdict on the attempt at this position in the batch.
    fn conclude_at(&mut self, slot: SlotId, position: usize) {
        let attempts = &mut self.worker(slot).attempts;
        let attempt = attempts.remove(position).expect("the caller has found it there");
        attempts.push_front(attempt);
        self.conclude(slot);
    }
}
