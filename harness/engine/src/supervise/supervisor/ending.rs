//! Handles the end of a worker, and what its exit means for its attempts and for the run.

use std::process::ExitStatus;

use super::Supervisor;
use crate::model::SlotId;
use crate::protocol::{Exit, Phase, ThreadOrigin};
use crate::supervise::helper::with_output;
use crate::supervise::verdict::StopReason;
use crate::supervise::worker::{EXIT_LIMIT, WRAPPED_EXIT_LIMIT, Worker};
use crate::sys::{self, Orphans};

/// After this many deaths at start-up in a row, a group's workers are taken to be broken.
const MOST_FAILED_STARTS: u32 = 2;
/// The limit instead of `MOST_FAILED_STARTS` for deaths by SIGKILL, which comes from outside and
/// says little about the binary.
const MOST_KILLED_STARTS: u32 = 30;

impl Supervisor<'_> {
    /// Asks an idle worker to exit, and sets the deadline after which it is killed.
    pub(super) fn retire(&mut self, slot: SlotId) {
        let (plan, &mut Worker { group, ref lease, .. }) = (self.plan, self.worker(slot));
        let is_wrapped = plan.groups[group].wrapper.nearest(&lease.devices).is_some();
        let limit = if is_wrapped { WRAPPED_EXIT_LIMIT } else { EXIT_LIMIT };
        let deadline =
            self.clock.elapsed.saturating_add(self.suite(group).options.limits.scale.of(limit));
        self.worker(slot).retire(deadline);
        // The host's main thread has no exit to wait for. Nor can we wait for its pipe to close,
        // which a child that a test forked may hold open.
        if self.worker(slot).connection.process.is_none() {
            self.vacate(slot);
        }
    }

    /// Handles a worker's exit, and frees its slot. `status` is `None` for a process that was
    /// killed but has not gone.
    pub(super) fn on_exit(
        &mut self,
        slot: SlotId,
        status: Option<ExitStatus>,
        orphans: &mut Orphans,
    ) {
        // When tests run in the host, a running test's children cannot be told from orphans.
        if self.launcher.in_process.is_none() {
            orphans.sweep();
        }
        self.read_rest_of_output(slot);
        if self.batch_threads(slot).is_some() {
            self.conclude_known_failures(slot);
        }
        self.take_back(slot, 1);
        if let Some(stuck) = self.workers[slot].as_ref().filter(|_| status.is_none()) {
            self.locks.abandon(&stuck.lease);
        }
        let exit =
            status.map_or(Exit { success: false, how: "could not be killed".into() }, Exit::from);
        let worker = self.worker(slot);
        let is_on_test = |stop: &StopReason| !matches!(stop, StopReason::Breach(_));
        match worker.attempts.front_mut() {
            Some(attempt)
                if attempt.phase() > Phase::Sent
                    || attempt.has_ended()
                    || worker.stop.as_ref().is_some_and(is_on_test) =>
            {
                attempt.account.exit = Some(exit);
                self.conclude(slot);
            }
            _ => self.on_exit_between_tests(slot, exit, status.is_some_and(sys::was_killed)),
        }
        self.vacate(slot);
    }

    /// Handles an exit that no attempt is to blame for: at start-up, or after the worker's last
    /// test.
    fn on_exit_between_tests(&mut self, slot: SlotId, mut exit: Exit, was_killed: bool) {
        let had_job = !self.worker(slot).attempts.is_empty();
        self.take_back(slot, 0);
        let worker = self.workers[slot].as_mut().expect("the slot is not vacated yet");
        match &worker.stop {
            Some(StopReason::Breach(why)) => {
                exit = Exit { success: false, how: format!("was ended ({why})") }
            }
            Some(_) => return,
            None => {}
        }
        let (group, how, output) = (worker.group, exit.how, worker.take_output_and_stacks());
        match worker.last {
            // A leak checker, say, reports only at the exit.
            Some(job) if !exit.success => {
                let name = self.plan.selection.instances[job].name();
                let mut why = format!("a worker {how} after its last test, {name}, had ended");
                if let Some(ThreadOrigin::Leftover(job)) = worker.dying_thread {
                    let name = self.plan.selection.instances[job].name();
                    why += &format!(", in a thread that {name} had left running");
                }
                self.report_problem(group, with_output(why, &output));
            }
            None if had_job => {
                self.groups[group].failed_starts += 1;
                let most = if was_killed { MOST_KILLED_STARTS } else { MOST_FAILED_STARTS };
                if self.groups[group].failed_starts >= most {
                    self.give_up(
                        group,
                        format!("the worker process {how} while it started"),
                        &output,
                    );
                }
            }
            _ => {}
        }
    }

    /// Drops the slot's worker, releases its lease, and tells the scheduler that the slot is free.
    pub(super) fn vacate(&mut self, slot: SlotId) {
        let Worker { connection, lease, dying_thread, has_skipped, .. } =
            self.workers[slot].take().expect("it has a worker");
        if let Some(host) =
            self.launcher.in_process.as_mut().filter(|_| connection.process.is_none())
        {
            host.is_stuck |= dying_thread.is_some();
            host.has_skipped = has_skipped;
        }
        drop(connection);
        self.locks.release(&lease);
        self.facts.forget(slot);
        self.results.scheduler.worker_exited(slot);
        self.results.scheduler.resume_deferred();
    }
}
