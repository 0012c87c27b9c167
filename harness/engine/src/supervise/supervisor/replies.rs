//! What the workers say and print.

use std::io;
use std::sync::Arc;

use super::Supervisor;
use super::ahead::QUICK;
use crate::model::{Event, Failure, Outcome, SlotId};
use crate::options::{Coverage, Output};
use crate::protocol::{End, Phase, Reply, Report, Request, Ticket};
use crate::supervise::connection::Breach;
use crate::supervise::facts::Query;
use crate::supervise::history::Entry;
use crate::supervise::replacements::Cause;
use crate::supervise::verdict::{Repeat, Stop};
use crate::supervise::worker::Conclusion;
use crate::sys::{Change, Orphans};

impl Supervisor<'_> {
    /// Reads what the slot's worker has written, and with `may_have_ended` looks whether it lives.
    pub(super) fn attend(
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
                Ok(Some(Reply::Problem(problem))) => self.complain(group, problem),
                Ok(Some(Reply::Ready { .. })) => {}
                Ok(Some(Reply::Starved(why))) => self.on_starved(slot, &why),
                Ok(Some(_)) => self.stop(slot, Stop::Breach(Breach::OutOfTurn)),
                Err(breach) => self.stop(slot, Stop::Breach(breach)),
            }
        }
    }

    fn on_report(&mut self, slot: SlotId, ticket: Ticket, report: Report) {
        let worker = self.workers[slot].as_mut().expect("a report comes from a worker");
        let current =
            worker.attempts.front_mut().filter(|it| it.ticket == ticket && !it.has_ended());
        match (report, current) {
            (Report::Declined, _) => self.on_declined(slot, ticket),
            // A thread may ask just as its test ends.
            (Report::Ask(name), current) => {
                current
                    .into_iter()
                    .for_each(|it| it.account.phase = it.account.phase.while_probing());
                self.facts.ask(Query {
                    slot,
                    ticket,
                    name,
                    binary: self.plan.groups[worker.group].binary,
                    lease: worker.briefing.devices.clone(),
                });
            }
            (_, None) => self.stop(slot, Stop::Breach(Breach::OutOfTurn)),
            (Report::Starved(why), Some(_)) => self.on_starved(slot, &why),
            (Report::Done(done), Some(attempt)) => {
                let (goes_on, change) = (done.goes_on, done.change.clone());
                worker.streak =
                    if goes_on && done.duration < QUICK { worker.streak + 1 } else { 0 };
                worker.pace = done.duration;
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

    /// The call may have been taken back already, with a result that did not go on.
    fn on_declined(&mut self, slot: SlotId, ticket: Ticket) {
        let attempts = &self.worker(slot).attempts;
        let Some(first) = attempts.iter().position(|attempt| attempt.ticket == ticket) else {
            return;
        };
        self.take_back(slot, first);
        if first == 0 {
            self.results.scheduler.rest(slot, true);
        }
    }

    fn on_starved(&mut self, slot: SlotId, why: &str) {
        let others = self.results.scheduler.workers() - 1;
        let worker = self.worker(slot);
        let Some(attempt) = worker.attempts.front() else { return };
        // Its earlier tests may have left the threads, and then a fresh worker is enough.
        let is_used = attempt.follows_another;
        // Or another worker had them, even one that has gone since.
        if is_used || !worker.is_alone {
            if !is_used {
                self.narrow(others.max(1), why);
            }
            self.take_back(slot, 0);
            return self.results.scheduler.rest(slot, false);
        }
        let refusal = End::Refused(format!("no thread could be started: {why}"));
        self.worker(slot).attempts[0].account.body = Some(refusal.into());
        self.on_done(slot, false, None);
    }

    fn on_done(&mut self, slot: SlotId, goes_on: bool, change: Option<Change>) {
        // What a worker that has gone on prints now is the next test's.
        if !goes_on {
            self.read_rest_of_output(slot);
            self.take_back(slot, 1);
        }
        let worker = self.workers[slot].as_mut().expect("a report comes from a worker");
        // The exit of a process that had only this test is part of its result.
        if self.plan.groups[worker.group].isolated && worker.connection.process.is_some() {
            return self.results.scheduler.rest(slot, false);
        }
        let yields = self.locks.should_yield(&mut worker.lease, self.clock.updated);
        if yields {
            worker.streak = 0;
        }
        let (job, is_process) =
            (worker.attempts[0].ticket.job, worker.connection.process.is_some());
        // Under `panic=abort` a panic or a skip ends the process, whatever the verdict.
        let may_go_on = worker.dying_thread.is_none() && !worker.is_for_one_job;
        let is_reusable = self.conclude(slot) && may_go_on;
        if self.worker(slot).attempts.is_empty() {
            self.results.scheduler.rest(slot, is_reusable && change.is_none() && !yields);
        }
        if let Some(change) = change.filter(|_| is_reusable && is_process) {
            self.replacements.add(Cause::Change(change), self.plan.selection.instances[job].name());
        }
    }

    /// Ends the worker's current attempt, and says whether that was a pass or a skip. A failure may have left a GPU
    /// context or a static in any state.
    pub(super) fn conclude(&mut self, slot: SlotId) -> bool {
        let worker = self.workers[slot].as_mut().expect("only a worker has attempts");
        let Some(attempt) = worker.attempts.pop_front() else { return false };
        let options = &self.suites[self.plan.groups[worker.group].binary].options;
        let job = attempt.ticket.job;
        let is_repeat = self.results.is_repeating(job);
        // A repeat needs another process, which only a user who has not asked for this one should get.
        let is_host = worker.connection.process.is_none();
        let may_leave_host = options.coverage == Some(Coverage::OfHost)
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
                    self.replacements.add(Cause::Poison, self.plan.selection.instances[job].name());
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
            self.history.add(Entry { job, worker: worker.briefing.salt, time }, has_failed);
        }
        if !worker.lease.devices.is_empty() {
            self.results.judge_devices(job, &record.outcome, &worker.lease.devices);
        }
        self.results.record(job, record, &worker.lease.devices);
        is_harmless
    }

    pub(super) fn answer_queries(&mut self) {
        for (Query { slot, ticket, .. }, answer) in self.facts.answers() {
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
            if self.options.output != Output::Captured {
                self.results.emit(Event::Output(output));
            }
        }
    }
}
