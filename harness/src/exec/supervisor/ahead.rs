//! Sending quick tests ahead, and taking them back. [`GO_ON_WITHIN`] says why none runs twice.

use std::time::{Duration, Instant};

use super::Supervisor;
use crate::exec::seat::Seat;
use crate::plan::{Case, Plan};
use crate::protocol::GO_ON_WITHIN;

/// Some 20 ms of the quickest tests.
const MOST_JOBS: usize = 192;
const LONGEST_NAME: usize = 200;
/// With its frame's header.
const LONGEST_REQUEST: usize = LONGEST_NAME + 32;
/// For the pages of a pipe that are only partly used.
const SLACK: usize = 16 << 10;

/// Well under what the quickest test takes.
const NAP_FOR_EACH_JOB: Duration = Duration::from_micros(20);

/// Whether the job's request is a short one.
fn fits(plan: &Plan, job: usize) -> bool {
    let instance = &plan.selection.instances[job];
    instance.name.len() <= LONGEST_NAME
        && instance.spec.mpi.is_none()
        && !matches!(instance.case, Case::Trial(_))
}

/// How many jobs to send now. The number grows with the streak, so that little is taken back where
/// quick tests are rare, and they go in batches.
fn room(seat: &Seat) -> usize {
    // Sending must never block: the worker may be in a test that hangs.
    let fitting = seat.connection.capacity.saturating_sub(SLACK) / LONGEST_REQUEST;
    let depth = seat.streak.saturating_sub(1).min(MOST_JOBS).min(fitting);
    let is_low = seat.running.is_some() && seat.doom.is_none() && seat.ahead.len() <= depth / 2;
    if is_low { depth - seat.ahead.len() } else { 0 }
}

impl Supervisor<'_> {
    pub(super) fn send_ahead(&mut self) {
        if !self.settings.sends_ahead() {
            return;
        }
        for seat in self.seats.iter_mut().flatten() {
            let count = room(seat).min(self.ledger.scheduler.share(seat.group));
            let next = || self.ledger.scheduler.next_ahead(seat.group, |&job| fits(self.plan, job));
            let jobs: Vec<usize> = std::iter::from_fn(next).take(count).collect();
            if !jobs.is_empty() {
                seat.send_ahead(self.plan, jobs);
            }
        }
    }

    /// Workers that have plenty to do get on faster if their results gather for a moment.
    pub(super) fn nap(&self) {
        let supplies = self.seats.iter().flatten().map(|seat| seat.ahead.len() as u32);
        if let Some(least) = supplies.filter(|&jobs| jobs >= 16).min() {
            std::thread::sleep(NAP_FOR_EACH_JOB * least);
        }
    }

    pub(super) fn take_back_stuck_jobs(&mut self) {
        for slot in 0..self.seats.len() {
            let Some(Seat { running: Some(running), connection, .. }) = &mut self.seats[slot]
            else {
                continue;
            };
            // By the real clock, which the worker goes by too.
            let waited = running.noticed.get_or_insert_with(Instant::now).elapsed();
            if waited > GO_ON_WITHIN && !connection.has_unread_replies() {
                self.take_back(slot);
            }
        }
    }

    /// Returns to the queue what the slot's worker will not run.
    pub(super) fn take_back(&mut self, slot: usize) {
        let seat = self.seat(slot);
        seat.streak = 0;
        for job in std::mem::take(&mut seat.ahead).into_iter().rev() {
            self.ledger.scheduler.put_back(job);
        }
    }
}
