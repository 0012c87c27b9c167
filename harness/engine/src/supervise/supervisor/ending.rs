//! The end of a worker, and what it means for its attempts and for the run.

use std::process::ExitStatus;

use super::Supervisor;
use crate::model::SlotId;
use crate::protocol::{Exit, Phase, ThreadOrigin};
use crate::supervise::helper::with_output;
use crate::supervise::verdict::Stop;
use crate::supervise::worker::{EXIT_LIMIT, WRAPPED_EXIT_LIMIT, Worker};
use crate::sys::{self, Orphans};

/// After this many deaths at start-up in a row, a group's workers are taken to be broken.
const MOST_FAILED_STARTS: u32 = 2;
/// The same for SIGKILL, which comes from outside and says little about the binary.
const MOST_KILLED_STARTS: u32 = 30;

impl Supervisor<'_> {
    pub(super) fn retire(&mut self, slot: SlotId) {
        let (plan, &mut Worker { group, ref lease, .. }) = (self.plan, self.worker(slot));
        let is_wrapped = plan.groups[group].wrapper.nearest(&lease.devices).is_some();
        let limit = if is_wrapped { WRAPPED_EXIT_LIMIT } else { EXIT_LIMIT };
        let deadline =
            self.clock.elapsed.saturating_add(self.suite(group).options.limits.scale.of(limit));
        self.worker(slot).retire(deadline);
        // A thread has no exit to wait for, and a child that a test forked may hold its pipe.
        if self.worker(slot).connection.process.is_none() {
            self.vacate(slot);
        }
    }

    /// `status` is absent for a process that has been killed and does not go.
    pub(super) fn on_exit(
        &mut self,
        slot: SlotId,
        status: Option<ExitStatus>,
        orphans: &mut Orphans,
    ) {
        // In this process, the children of a test could not be told from strays.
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
        let is_on_test = |stop: &Stop| !matches!(stop, Stop::Breach(_));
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

    fn on_exit_between_tests(&mut self, slot: SlotId, mut exit: Exit, was_killed: bool) {
        let had_job = !self.worker(slot).attempts.is_empty();
        self.take_back(slot, 0);
        let worker = self.workers[slot].as_mut().expect("the slot is not vacated yet");
        match &worker.stop {
            Some(Stop::Breach(why)) => {
                exit = Exit { success: false, how: format!("was ended ({why})") }
            }
            Some(_) => return,
            None => {}
        }
        let (group, how, output) = (worker.group, exit.how, worker.last_words());
        match worker.last {
            // A leak checker, say, reports only at the exit.
            Some(job) if !exit.success => {
                let name = self.plan.selection.instances[job].name();
                let mut why = format!("a worker {how} after its last test, {name}, had ended");
                if let Some(ThreadOrigin::Leftover(job)) = worker.dying_thread {
                    let name = self.plan.selection.instances[job].name();
                    why += &format!(", in a thread that {name} had left running");
                }
                self.complain(group, with_output(why, &output));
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
        self.results.scheduler.gone(slot);
        self.results.scheduler.resume_deferred();
    }
}
