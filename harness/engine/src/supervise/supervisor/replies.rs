//! Handles the workers' replies and output, and turns finished attempts into results.

use std::io;
use std::sync::Arc;

use super::Supervisor;
use super::ahead::QUICK;
use crate::model::{Event, Failure, Outcome, SlotId};
use crate::options::{CoverageScope, OutputMode};
use crate::protocol::{End, Phase, Reply, Report, Request, Ticket};
use crate::supervise::connection::Breach;
use crate::supervise::facts::FactQuery;
use crate::supervise::history::AttemptSpan;
use crate::supervise::replacements::ReplacementCause;
use crate::supervise::verdict::{Repeat, StopReason};
use crate::supervise::worker::Conclusion;
use crate::sys::{Change, Orphans};

impl Supervisor<'_> {
    /// Handles the replies and output of the slot's worker, and its exit. The exit status is polled
    /// only with `may_have_ended`, or once the reply pipe has closed.
    pub(super) fn service_worker(
        &mut self,
        slot: SlotId,
        [has_replies, has_output]: [bool; 2],
        may_have_ended: bool,
        orphans: &mut Orphans,
    ) -> io::Result<()> {
        let Some(worker) = &mut self.workers[slot] else { return Ok(()) };
        if has_replies {
            worker.connection.receive();
        }
        let check = may_have_ended || worker.connection.has_hung_up();
        let status = if check { worker.connection.status()? } else { None };
        self.take_replies(slot);
        let Some(worker) = &mut self.workers[slot] else { return Ok(()) };
        if has_output {
            let output = worker.connection.read_output_of_running_test();
            self.keep_output(slot, output);
        }
        if status.is_some() {
            self.on_exit(slot, status, orphans);
        }
        Ok(())
    }

    /// Handles every reply that has been received from the slot's worker.
    pub(super) fn take_replies(&mut self, slot: SlotId) {
        while let Some(worker) = &mut self.workers[slot] {
            let group = worker.group;
            match worker.connection.reply() {
                Ok(None) => return,
                Ok(Some(Reply::Stacks(stacks))) => worker.note_stacks(stacks, self.clock.elapsed),
                Ok(Some(Reply::Dying(thread))) => _ = worker.dying_thread.get_or_insert(thread),
                Ok(Some(_)) if worker.stop.is_some() => {}
                Ok(Some(Reply::Test(ticket, report))) => {
                    match self.plan.groups[group].batch_threads {
                        Some(_) => self.on_batch_report(slot, ticket, report),
                        None => self.on_report(slot, ticket, report),
                    }
                }
                Ok(Some(Reply::Problem(problem))) => self.report_problem(group, problem),
                Ok(Some(Reply::Ready { .. })) => {}
                Ok(Some(Reply::Starved(why))) => self.on_thread_shortage(slot, &why),
                Ok(Some(_)) => self.stop(slot, StopReason::Breach(Breach::OutOfTurn)),
                Err(breach) => self.stop(slot, StopReason::Breach(breach)),
            }
        }
    }

    fn on_report(&mut self, slot: SlotId, ticket: Ticket, report: Report) {
        let worker = self.workers[slot].as_mut().expect("a report comes from a worker");
        let current =
            worker.attempts.front_mut().filter(|it| it.ticket == ticket && !it.has_ended());
        match (report, current) {
            (Report::Declined, _) => self.on_declined(slot, ticket),
            // A test's thread may ask for a fact just as the test ends, so there may be no current
            // attempt.
            (Report::Ask(name), current) => {
                current
                    .into_iter()
                    .for_each(|it| it.account.phase = it.account.phase.while_probing());
                self.facts.ask(FactQuery {
                    slot,
                    ticket,
                    name,
                    binary: self.plan.groups[worker.group].binary,
                    lease: worker.briefing.devices.clone(),
                });
            }
            (_, None) => self.stop(slot, StopReason::Breach(Breach::OutOfTurn)),
            (Report::Starved(why), Some(_)) => self.on_thread_shortage(slot, &why),
            (Report::Done(done), Some(attempt)) => {
                let (goes_on, change) = (done.goes_on, done.change.clone());
                worker.quick_streak =
                    if goes_on && done.duration < QUICK { worker.quick_streak + 1 } else { 0 };
                worker.last_duration = done.duration;
                attempt.note(Report::Done(done), self.clock.elapsed);
                self.on_done(slot, goes_on, change);
            }
            (report, Some(attempt)) => {
                if attempt.checks_lists && matches!(report, Report::Began) {
                    self.checked
                        .insert((self.plan.selection.instances[ticket.job].test, worker.group));
                }
                let is_leased =
                    matches!(report, Report::Began) && !worker.briefing.devices.is_empty();
                attempt.note(report, self.clock.elapsed);
                worker.last = Some(ticket.job);
                self.groups[worker.group].failed_starts = 0;
                self.results.announce(ticket.job);
                if is_leased {
                    let instance = Arc::clone(&self.plan.selection.instances[ticket.job]);
                    self.results.emit(Event::Leased(instance, worker.briefing.devices.clone()));
                }
            }
        }
    }

    /// Requeues a job that the worker declined, and the jobs behind it. They may have been requeued
    /// already, after a result with `goes_on` unset.
    fn on_declined(&mut self, slot: SlotId, ticket: Ticket) {
        let attempts = &self.worker(slot).attempts;
        let Some(first) = attempts.iter().position(|attempt| attempt.ticket == ticket) else {
            return;
        };
        self.take_back(slot, first);
        if first == 0 {
            self.results.scheduler.mark_idle(slot, true);
        }
    }

    /// Handles a worker that could not start a thread. The job is requeued if a fresh worker or
    /// fewer workers may help, and fails otherwise.
    fn on_thread_shortage(&mut self, slot: SlotId, why: &str) {
        let others = self.results.scheduler.workers() - 1;
        let worker = self.worker(slot);
        let Some(attempt) = worker.attempts.front() else { return };
        // The worker's earlier tests may have left threads running, and then a fresh worker is
        // enough.
        let is_used = attempt.follows_another;
        // Otherwise another worker may have used up the threads, even one that has exited since.
        if is_used || !worker.is_alone {
            if !is_used {
                self.limit_workers(others.max(1), why);
            }
            self.take_back(slot, 0);
            return self.results.scheduler.mark_idle(slot, false);
        }
        let refusal = End::Refused(format!("no thread could be started: {why}"));
        self.worker(slot).attempts[0].account.body = Some(refusal.into());
        self.on_done(slot, false, None);
    }

    /// Handles the end of the current test. `goes_on` says whether the worker will run the jobs
    /// that were sent ahead, and `change` how the test changed its process.
    fn on_done(&mut self, slot: SlotId, goes_on: bool, change: Option<Change>) {
        // If the worker has gone on, any unread output belongs to the next test.
        if !goes_on {
            self.read_rest_of_output(slot);
            self.take_back(slot, 1);
        }
        let worker = self.workers[slot].as_mut().expect("a report comes from a worker");
        // An isolated test's result includes its process's exit status, so wait for the exit.
        if self.plan.groups[worker.group].isolated && worker.connection.process.is_some() {
            return self.results.scheduler.mark_idle(slot, false);
        }
        let yields = self.locks.should_yield(&mut worker.lease, self.clock.updated);
        if yields {
            worker.quick_streak = 0;
        }
        let (job, is_process) =
            (worker.attempts[0].ticket.job, worker.connection.process.is_some());
        // Under `panic=abort` a panic or a skip ends the process, whatever the verdict.
        let may_go_on = worker.dying_thread.is_none() && !worker.is_for_one_job;
        let is_reusable = self.conclude(slot) && may_go_on;
        if self.worker(slot).attempts.is_empty() {
            self.results.scheduler.mark_idle(slot, is_reusable && change.is_none() && !yields);
        }
        if let Some(change) = change.filter(|_| is_reusable && is_process) {
            self.replacements
                .add(ReplacementCause::Change(change), self.plan.selection.instances[job].name());
        }
    }

    /// Records the verdict on the worker's current attempt. Returns whether it passed or skipped,
    /// which allows the worker to be reused: a failure may have left a GPU context or a static in
    /// any state.
    pub(super) fn conclude(&mut self, slot: SlotId) -> bool {
        let worker = self.workers[slot].as_mut().expect("only a worker has attempts");
        let Some(attempt) = worker.attempts.pop_front() else { return false };
        let options = &self.suites[self.plan.groups[worker.group].binary].options;
        let job = attempt.ticket.job;
        let is_repeat = self.results.is_repeating(job);
        // A repeat needs a separate process. Allow that only if the tests run in the host for a
        // coverage tool, and not because the user asked for it.
        let is_host = worker.connection.process.is_none();
        let may_leave_host = options.coverage == Some(CoverageScope::OfHost)
            && self.launcher.only_environment().is_none();
        worker.has_skipped &= !is_host || may_leave_host;
        let (when, results) = ((slot, self.clock.elapsed), &mut self.results);
        let record = match worker.conclude((&attempt, is_repeat), when, self.plan, options, results)
        {
            Conclusion::Counts(record, death) => {
                self.results.end_repeat(job, death);
                *record
            }
            Conclusion::Repeat(repeat, output) => {
                self.groups[worker.group].avoids_host = is_host && may_leave_host;
                if repeat == Repeat::Poisoned {
                    self.replacements
                        .add(ReplacementCause::Poison, self.plan.selection.instances[job].name());
                }
                self.results.repeat(job, repeat, output);
                return false;
            }
        };
        let is_harmless = matches!(record.outcome, Outcome::Passed | Outcome::Skipped { .. });
        if self.options.bisect {
            let time = attempt.began.unwrap_or(self.clock.elapsed)..=self.clock.elapsed;
            let is_its_own =
                |cause| matches!(cause, Failure::Assert | Failure::Crash | Failure::Timeout);
            let has_failed =
                matches!(record.outcome, Outcome::Failed { cause, .. } if is_its_own(cause));
            self.history.add(AttemptSpan { job, worker: worker.briefing.salt, time }, has_failed);
        }
        if !worker.lease.devices.is_empty() {
            self.results.update_device_health(job, &record.outcome, &worker.lease.devices);
        }
        self.results.record(job, record, &worker.lease.devices);
        is_harmless
    }

    /// Sends the tests the facts that have become known, and restarts those tests' clocks.
    pub(super) fn answer_queries(&mut self) {
        for (FactQuery { slot, ticket, .. }, answer) in self.facts.answers() {
            let worker = self.worker(slot);
            worker.connection.send(&Request::Tell(ticket, answer));
            if let Some(attempt) = worker.attempts.front_mut()
                && attempt.ticket == ticket
                && attempt.account.phase == Phase::Probing
            {
                attempt.account.phase = Phase::Running;
            }
        }
    }

    pub(super) fn read_rest_of_output(&mut self, slot: SlotId) {
        let output = self.worker(slot).connection.read_output();
        self.keep_output(slot, output);
    }

    fn keep_output(&mut self, slot: SlotId, output: Vec<u8>) {
        if !output.is_empty() {
            self.worker(slot).output.push(&output);
            if self.options.output != OutputMode::Captured {
                self.results.emit(Event::Output(output));
            }
        }
    }
}
