//! One attempt at a job, from its call to its verdict, and the clock that it runs against.

use std::time::Duration;

use crate::protocol::{Account, Phase, Report, Ticket};

pub(super) struct Attempt {
    pub(super) ticket: Ticket,
    /// Whether its worker compares whole lists of parameters with the plan.
    pub(super) checks_lists: bool,
    /// Whether its worker was given another job before.
    pub(super) follows_another: bool,
    pub(super) account: Account,
    pub(super) ranks: Vec<Account>,
    /// When its body began, on the run's clock.
    pub(super) began: Option<Duration>,
    /// The time before the body, in it, and in it while a probe ran. Only the second is the test's.
    pub(super) preparing: Duration,
    pub(super) running: Duration,
    probing: Duration,
    /// The body's time by the worker's clock.
    measured: Option<Duration>,
    /// Unless the worker has said otherwise, the test may have made directories.
    pub(super) has_files: bool,
    pub(super) called_slow: bool,
}

impl Attempt {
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
            called_slow: false,
        }
    }

    /// That of the worker, or of the rank that is furthest along.
    pub(super) fn phase(&self) -> Phase {
        match self.ranks.as_slice() {
            [] => self.account.phase,
            ranks => ranks.iter().map(|rank| rank.phase).fold(self.account.phase, Phase::max),
        }
    }

    /// Those of its ranks in their order, and its worker's.
    pub(super) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.ranks.iter().chain([&self.account])
    }

    pub(super) fn has_ended(&self) -> bool {
        self.account.body.is_some()
    }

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

    /// Counts time that has passed.
    pub(super) fn advance(&mut self, time: Duration) {
        match self.phase() {
            _ if self.has_ended() => {}
            Phase::Sent | Phase::Preparing | Phase::InHook => self.preparing += time,
            Phase::Running => self.running += time,
            Phase::Probing => self.probing += time,
        }
    }

    /// Since it became its worker's current attempt.
    pub(super) fn elapsed(&self) -> Duration {
        self.preparing + self.running + self.probing
    }

    /// How long the body has taken.
    pub(super) fn duration(&self) -> Duration {
        match self.measured {
            Some(measured) => measured.saturating_sub(self.probing),
            None => self.running,
        }
    }
}
