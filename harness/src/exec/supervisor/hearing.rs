//! What the workers say and print, and what their ends mean.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use super::{Supervisor, position};
use crate::event::Event;
use crate::exec::attempt::Ending;
use crate::exec::helper::with_output;
use crate::outcome::{Failure, Outcome, Ran};
use crate::protocol::{Done, Reply};
use crate::registry::TESTS;
use crate::sys::{self, Orphans};

/// After this many deaths at start-up in a row, a group's workers are taken to be broken.
const MOST_FAILED_STARTS: u32 = 2;
/// The same for SIGKILL, which comes from outside and says little about the binary.
const MOST_KILLED_STARTS: u32 = 30;

impl Supervisor<'_> {
    /// Reads what the slot's worker has written, and with `may_have_ended` looks whether it lives.
    pub(super) fn attend(
        &mut self,
        slot: usize,
        may_have_ended: bool,
        orphans: &mut Orphans,
    ) -> io::Result<()> {
        let Some(seat) = &mut self.seats[slot] else { return Ok(()) };
        let has_output = seat.connection.read(&mut self.poller, position(slot));
        let check = may_have_ended || seat.connection.has_hung_up();
        let status = if check { seat.connection.status()? } else { None };
        self.hear_all(slot);
        if self.seats[slot].is_none() {
            return Ok(());
        }
        if has_output {
            let output = self.seat(slot).connection.read_output_of_running_test();
            self.keep(slot, &output);
        }
        if let Some(status) = status {
            self.bury(slot, status, orphans);
        }
        Ok(())
    }

    pub(super) fn hear_all(&mut self, slot: usize) {
        loop {
            match self.seat(slot).connection.reply() {
                Ok(Some(reply)) => self.hear(slot, reply),
                Ok(None) => return,
                Err(error) => {
                    return self.end(slot, Ending::Died(format!("was ended ({error})")));
                }
            }
        }
    }

    fn hear(&mut self, slot: usize, reply: Reply) {
        let seat = self.seats[slot].as_mut().expect("a reply comes from a worker");
        let Some(running) = seat.running.as_mut().filter(|_| seat.doom.is_none()) else { return };
        match reply {
            Reply::Done(done) => self.hear_done(slot, done),
            Reply::Declined if running.sent_ahead => self.put_back(slot, true),
            // It is about jobs that we had taken back already.
            Reply::Declined => {}
            Reply::Starved(why) => self.hear_starved(slot, &why),
            Reply::Ready { tests } if tests == TESTS.len() => {
                // A test's clock does not count its process's start.
                (seat.ready, running.since) = (true, self.clock.elapsed);
                self.groups[seat.group].failed_starts = 0;
            }
            Reply::Ask(ask) => seat.answer(ask, self.plan, self.machine),
            Reply::Skipping(reason) => running.seen.skip = Some(reason),
            Reply::Subtest(subtest) => running.seen.subtests.push(subtest),
            Reply::Rank(rank) => running.seen.open_ranks.retain(|&open| open != rank),
            _ => seat.end(
                Ending::Died("was ended (it is another build of this binary)".into()),
                self.clock.elapsed,
            ),
        }
    }

    /// The worker has not begun its job, nor will it begin those that were sent ahead.
    fn put_back(&mut self, slot: usize, reusable: bool) {
        let seat = self.seat(slot);
        if let Some(running) = seat.running.take() {
            seat.ahead.push_front(running.job);
        }
        self.take_back(slot);
        self.ledger.scheduler.rest(slot, reusable);
    }

    fn hear_starved(&mut self, slot: usize, why: &str) {
        let others = self.ledger.scheduler.workers() - 1;
        // Its earlier tests may have left the threads, and then a fresh worker is enough.
        let is_used = self.seat(slot).passed.is_some();
        if is_used || self.narrow(others.max(1), why) || others > 0 {
            return self.put_back(slot, false);
        }
        let outcome =
            Outcome::failed(Failure::Harness, format!("no thread could be started: {why}"));
        self.hear_done(
            slot,
            Done { outcome, duration: Duration::ZERO, reusable: false, goes_on: false },
        );
    }

    fn keep(&mut self, slot: usize, output: &[u8]) {
        self.seat(slot).output.push(output);
        if !self.settings.capture {
            self.ledger.tell(Event::Output(output));
        }
    }

    pub(super) fn read_rest_of_output(&mut self, slot: usize) {
        let output = self.seat(slot).connection.read_output();
        self.keep(slot, &output);
    }

    fn hear_done(&mut self, slot: usize, Done { outcome, duration, reusable, goes_on }: Done) {
        // What a worker that has gone on prints now is the next test's.
        if !goes_on {
            self.read_rest_of_output(slot);
            self.take_back(slot);
        }
        self.conclude(slot, Ending::Reported(outcome), Some(duration));
        let seat = self.seats[slot].as_mut().expect("a reply comes from a worker");
        let yields = self.locks.should_yield(&mut seat.lease, self.clock.updated);
        seat.streak = if goes_on && !yields { seat.streak + 1 } else { 0 };
        match seat.go_on(self.plan, self.clock.elapsed) {
            Some(job) => self.ledger.announce(job),
            None => self.ledger.scheduler.rest(slot, reusable && !yields),
        }
    }

    pub(super) fn conclude(&mut self, slot: usize, ending: Ending, measured: Option<Duration>) {
        let (plan, settings, now) = (self.plan, self.settings, self.clock.elapsed);
        let ran = |since: Duration| Ran {
            start: since.as_secs_f64(),
            seconds: measured.unwrap_or(now - since).as_secs_f64(),
            worker: slot,
            devices: Vec::new(),
        };
        if let Some((job, attempt)) = self.seat(slot).conclude(ending, ran, plan, settings) {
            self.ledger.record(job, attempt);
        }
    }

    /// Deals with a worker whose process has ended.
    fn bury(&mut self, slot: usize, status: ExitStatus, orphans: &mut Orphans) {
        // In this process, the children of the next test could not be told from strays.
        if self.launcher.here.is_none() {
            orphans.sweep();
        }
        self.read_rest_of_output(slot);
        self.take_back(slot);
        let how = sys::describe(status);
        let seat = self.seats[slot].as_mut().expect("the worker is still seated");
        match (seat.running.as_ref().map(|running| running.job), seat.doom.clone()) {
            (Some(_), Some(doom)) => self.conclude(slot, doom, None),
            (Some(_), None) if seat.ready => self.conclude(slot, Ending::Died(how), None),
            (Some(job), None) => {
                let (group, why) =
                    (seat.group, format!("the worker process {how} while it started"));
                let why = with_output(why, &seat.output.take());
                self.ledger.scheduler.put_back(job);
                self.groups[group].failed_starts += 1;
                let most =
                    if sys::was_killed(status) { MOST_KILLED_STARTS } else { MOST_FAILED_STARTS };
                if self.groups[group].failed_starts >= most {
                    self.give_up(group, &why);
                }
            }
            // A leak checker, say, reports only at the exit.
            (None, None) if !status.success() && seat.passed.is_some() => {
                let name = seat.passed.map_or("", |job| &self.plan.selection.instances[job].name);
                let why = format!("a worker {how} after its last test, {name}, had passed");
                self.ledger.tell(Event::Problem(&with_output(why, &seat.output.take())));
            }
            (None, _) => {}
        }
        self.vacate(slot);
    }
}
