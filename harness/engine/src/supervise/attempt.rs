//! The state of one attempt at a job while it runs: what the worker has reported, and the time that
//! counts against its limits.

use std::time::Duration;

use crate::protocol::{Account, Phase, Report, Ticket};

pub(super) struct RunningAttempt {
    pub(super) ticket: Ticket,
    /// Whether the worker must check that the test's full parameter lists match the plan.
    pub(super) checks_lists: bool,
    /// Whether the worker was given another job before this one.
    pub(super) follows_another: bool,
    /// What the worker has reported so far.
    pub(super) account: Account,
    /// What each MPI rank has reported so far. Empty for other tests.
    pub(super) ranks: Vec<Account>,
    /// When the test body began, on the run's clock.
    pub(super) began: Option<Duration>,
    /// Time spent before the body began.
    pub(super) preparing: Duration,
    /// Time spent in the body. Only this counts against the test's time limit.
    pub(super) running: Duration,
    /// Time that the body spent waiting for a probe.
    probing: Duration,
    /// The body's duration as the worker measured it, including `probing`.
    measured: Option<Duration>,
    /// Whether the test may have created its directories. True until the worker reports otherwise.
    pub(super) has_files: bool,
    /// Whether the test has already been reported as slow.
    pub(super) reported_slow: bool,
}

impl RunningAttempt {
    pub(super) fn new(
        ticket: Ticket,
        ranks: u32,
        checks_lists: bool,
        follows_another: bool,
    ) -> Self {
        Self {
            ticket,
            checks_lists,
            follows_another,
            account: Account::default(),
            ranks: if ranks == 0 { Vec::new() } else { vec![Account::default(); ranks as usize] },
            began: None,
            preparing: Duration::ZERO,
            running: Duration::ZERO,
            probing: Duration::ZERO,
            measured: None,
            has_files: true,
            reported_slow: false,
        }
    }

    /// Returns the furthest phase that the worker or any of its ranks has reached.
    pub(super) fn phase(&self) -> Phase {
        match self.ranks.as_slice() {
            [] => self.account.phase,
            ranks => ranks.iter().map(|rank| rank.phase).fold(self.account.phase, Phase::max),
        }
    }

    /// Returns the accounts of the ranks in order, followed by the worker's.
    pub(super) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.ranks.iter().chain([&self.account])
    }

    pub(super) fn has_ended(&self) -> bool {
        self.account.body.is_some()
    }

    /// Records a report from the worker.
    pub(super) fn note(&mut self, report: Report, now: Duration) {
        match report {
            Report::Rank(rank, account) => {
                self.ranks
                    .get_mut(rank as usize)
                    .into_iter()
                    .for_each(|known| *known = Account::clone(&account));
            }
            Report::Done(ref done) => {
                self.has_files = done.has_files;
                self.measured = self.ranks.is_empty().then_some(done.duration);
                self.account.note(report);
            }
            report => self.account.note(report),
        }
        if self.began.is_none() && self.phase() >= Phase::Running {
            self.began = Some(now);
        }
    }

    /// Adds elapsed time to the counter of the current phase.
    pub(super) fn advance(&mut self, time: Duration) {
        match self.phase() {
            _ if self.has_ended() => {}
            Phase::Sent | Phase::Preparing | Phase::InHook => self.preparing += time,
            Phase::Running => self.running += time,
            Phase::Probing => self.probing += time,
        }
    }

    /// Returns the time since this became the worker's current attempt.
    pub(super) fn elapsed(&self) -> Duration {
        self.preparing + self.running + self.probing
    }

    /// Returns how long the body has run, without waits for probes.
    pub(super) fn duration(&self) -> Duration {
        match self.measured {
            Some(measured) => measured.saturating_sub(self.probing),
            None => self.running,
        }
    }
}
