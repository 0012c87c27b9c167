//! Sends quick tests to a worker before its current test has ended, and takes them back when they
//! would wait too long.
//!
//! A job returns to the queue only when its worker confirms that it will not run the job, or has
//! died. So no job runs twice.

use std::time::Duration;

use super::Supervisor;
use crate::model::{Device, JobId, SlotId};
use crate::options::OutputMode;
use crate::plan::Plan;
use crate::supervise::directory::prune;
use crate::supervise::worker::Worker;

/// A test that is shorter than this counts as quick. For a longer test, the round trip to the
/// supervisor does not matter.
pub(super) const QUICK: Duration = Duration::from_millis(30);
/// Jobs sent ahead are recalled once the current test has run this long, plus twice the previous
/// test's duration.
const RECALL_AFTER: Duration = Duration::from_millis(10);
/// How much work a worker is sent ahead, estimated from its last test's duration.
const SUPPLY: Duration = Duration::from_millis(30);
/// The most jobs that a worker is sent ahead, however quick they are.
const MOST_JOBS: usize = 192;
/// How long the supervisor sleeps for each job that a worker has queued. Well under the duration of
/// the quickest test.
const NAP_FOR_EACH_JOB: Duration = Duration::from_micros(20);

/// Whether the job may be sent ahead, or have other jobs queued behind it.
///
/// A test with a short time limit may not: it could be killed before its worker has answered a
/// recall, and take the next test with it. Nor may a test that is expected to fail: it fails by
/// returning normally, and its worker would go on to the next test.
fn may_send_ahead(plan: &Plan, id: JobId, lease: &[Device]) -> bool {
    plan.job(id).is_some_and(|job| {
        job.ranks.is_none()
            && job.timeout(lease).is_none_or(|limit| limit.as_secs() >= 1)
            && job.xfails.nearest(lease).is_none()
            && plan.selection.instances[id].spec.should_panic.is_none()
    })
}

/// Returns how many more jobs to send ahead now. The number grows with the worker's streak of quick
/// tests, so little is taken back where quick tests are rare. The queue is refilled only when half
/// empty, so that jobs go in batches.
fn jobs_to_send(worker: &Worker, plan: &Plan) -> usize {
    let supply = SUPPLY.div_duration_f64(worker.last_duration) as usize;
    let depth = worker.quick_streak.saturating_sub(1).min(MOST_JOBS).min(supply);
    let Some(current) = worker.attempts.front().filter(|_| depth > 0) else { return 0 };
    let ahead = worker.attempts.len() - 1;
    let is_open = worker.stop.is_none()
        && !worker.recalled
        && may_send_ahead(plan, current.ticket.job, &worker.lease.devices);
    if is_open && ahead <= depth / 2 { depth - ahead } else { 0 }
}

impl Supervisor<'_> {
    pub(super) fn send_ahead(&mut self) {
        // Live output, in-process runs and `--fail-fast` need each test handled before the next
        // begins.
        let options = self.options;
        if options.output != OutputMode::Captured
            || options.in_process.is_some()
            || options.fail_fast
        {
            return;
        }
        for slot in self.workers.ids() {
            let Some(worker) = &self.workers[slot] else { continue };
            let (room, lease) = (jobs_to_send(worker, self.plan), &worker.lease.devices);
            if room > 0 {
                for job in self
                    .results
                    .scheduler
                    .take_ahead(slot, room, |job| may_send_ahead(self.plan, job, lease))
                {
                    self.assign(slot, job);
                }
            }
        }
    }

    /// Sleeps briefly if workers have many jobs queued. They run faster when the supervisor reads
    /// their results in bulk.
    pub(super) fn nap(&self) {
        let supplies = self.workers.iter().flatten().map(|worker| worker.attempts.len() as u32);
        if let Some(least) = supplies.filter(|&jobs| jobs > 16).min() {
            std::thread::sleep(NAP_FOR_EACH_JOB * least);
        }
    }

    /// Asks each worker whose current test is taking long to decline the jobs queued behind that
    /// test.
    pub(super) fn recall_stuck_jobs(&mut self) {
        for worker in self.workers.iter_mut().flatten() {
            if worker.attempts.front().is_some_and(|current| {
                current.elapsed() > RECALL_AFTER + 2 * worker.last_duration.min(QUICK)
            }) {
                worker.recall();
            }
        }
    }

    /// Requeues the worker's attempts from position `first` on.
    pub(super) fn take_back(&mut self, slot: SlotId, first: usize) {
        let worker = self.workers[slot].as_mut().expect("only a worker has attempts");
        worker.quick_streak = 0;
        for attempt in worker.attempts.drain(first.min(worker.attempts.len())..).rev() {
            // Replies from a worker that is being stopped are ignored, so it may have begun this
            // test and created directories without our knowing.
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
