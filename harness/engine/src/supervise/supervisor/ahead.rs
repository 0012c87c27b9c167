//! Sending quick tests ahead, and taking them back. A job returns to the queue only on its worker's
//! word that it will not run it, or once that worker is dead; so none runs twice.

use std::time::Duration;

use super::Supervisor;
use crate::model::{Device, JobId, SlotId};
use crate::options::Output;
use crate::plan::Plan;
use crate::supervise::directory::prune;
use crate::supervise::worker::Worker;

/// Beside a longer test, the wait for the supervisor does not matter.
pub(super) const QUICK: Duration = Duration::from_millis(30);
/// What was sent ahead waits behind one test for no longer than this and twice the last one's time.
const RECALL_AFTER: Duration = Duration::from_millis(10);
/// How much work a worker gets ahead, at its last test's pace; and the most jobs, at any.
const SUPPLY: Duration = Duration::from_millis(30);
const MOST_JOBS: usize = 192;
/// Well under what the quickest test takes.
const NAP_FOR_EACH_JOB: Duration = Duration::from_micros(20);

/// A test with a short limit could be killed before its worker has answered a recall, and take the
/// next with it. One that is meant to fail would fail by returning, and its worker would go on.
fn fits(plan: &Plan, id: JobId, lease: &[Device]) -> bool {
    plan.job(id).is_some_and(|job| {
        job.ranks.is_none()
            && job.timeout(lease).is_none_or(|limit| limit.as_secs() >= 1)
            && job.xfails.nearest(lease).is_none()
            && plan.selection.instances[id].spec.should_panic.is_none()
    })
}

/// How many jobs to send now. The number grows with the streak, so that little is taken back where
/// quick tests are rare, and they go in batches.
fn room(worker: &Worker, plan: &Plan) -> usize {
    let supply = SUPPLY.div_duration_f64(worker.pace) as usize;
    let depth = worker.streak.saturating_sub(1).min(MOST_JOBS).min(supply);
    let Some(current) = worker.attempts.front().filter(|_| depth > 0) else { return 0 };
    let ahead = worker.attempts.len() - 1;
    let is_open = worker.stop.is_none()
        && !worker.recalled
        && fits(plan, current.ticket.job, &worker.lease.devices);
    if is_open && ahead <= depth / 2 { depth - ahead } else { 0 }
}

impl Supervisor<'_> {
    pub(super) fn send_ahead(&mut self) {
        // The others need each event in its turn.
        let options = self.options;
        if options.output != Output::Captured || options.in_process.is_some() || options.fail_fast {
            return;
        }
        for slot in self.workers.ids() {
            let Some(worker) = &self.workers[slot] else { continue };
            let (room, lease) = (room(worker, self.plan), &worker.lease.devices);
            if room > 0 {
                for job in
                    self.results.scheduler.take_ahead(slot, room, |job| fits(self.plan, job, lease))
                {
                    self.assign(slot, job);
                }
            }
        }
    }

    /// Workers that have plenty to do get on faster if their results gather for a moment.
    pub(super) fn nap(&self) {
        let supplies = self.workers.iter().flatten().map(|worker| worker.attempts.len() as u32);
        if let Some(least) = supplies.filter(|&jobs| jobs > 16).min() {
            std::thread::sleep(NAP_FOR_EACH_JOB * least);
        }
    }

    pub(super) fn recall_stuck_jobs(&mut self) {
        for worker in self.workers.iter_mut().flatten() {
            if worker.attempts.front().is_some_and(|current| {
                current.elapsed() > RECALL_AFTER + 2 * worker.pace.min(QUICK)
            }) {
                worker.recall();
            }
        }
    }

    /// Returns the worker's attempts from this position on to the queue.
    pub(super) fn take_back(&mut self, slot: SlotId, first: usize) {
        let worker = self.workers[slot].as_mut().expect("only a worker has attempts");
        worker.streak = 0;
        for attempt in worker.attempts.drain(first.min(worker.attempts.len())..).rev() {
            // The replies of a worker that is being ended are dropped, so it may have begun this test unheard.
            if worker.stop.is_some()
                && let name = self.plan.selection.instances[attempt.ticket.job].name()
                && let Some(made) = worker.briefing.directories(name, attempt.ticket)
            {
                _ = [made.test, made.scratch].map(|path| prune(&path, &[]));
            }
            self.results.scheduler.put_back(attempt.ticket.job);
        }
    }
}
