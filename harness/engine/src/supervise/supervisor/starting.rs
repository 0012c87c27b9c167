//! Starts a worker for a group: takes its locks, launches its process, and handles failures of
//! either.

use super::Supervisor;
use crate::model::{Device, Event, Failure, GroupId, Outcome, SlotId};
use crate::supervise::helper::with_output;
use crate::supervise::locks::{self, Taken};
use crate::supervise::worker::Worker;
use crate::sys;
use crate::text::count;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Locks(#[from] locks::Error),
    #[error(transparent)]
    Process(#[from] std::io::Error),
}

impl Error {
    /// Whether the system has run out of a resource, such as file descriptors or processes.
    fn is_shortage(&self) -> bool {
        match self {
            Self::Process(cause) | Self::Locks(locks::Error::Directory { cause, .. }) => {
                sys::is_shortage(cause)
            }
            Self::Locks(locks::Error::Deadlock { .. }) => false,
        }
    }
}

impl Supervisor<'_> {
    pub(super) fn start(&mut self, slot: SlotId, group: GroupId, pools: &[Vec<Device>]) {
        if let Some(outcome) = self.groups[group].given_up.clone() {
            return self.abandon(group, &outcome);
        }
        match self.launch(slot, group, pools) {
            Ok(()) => {}
            // We are most likely out of file descriptors or processes, so continue with fewer
            // workers.
            Err(error) if self.results.scheduler.workers() > 0 && error.is_shortage() => {
                self.limit_workers(self.results.scheduler.workers(), &error.to_string());
            }
            Err(error) => self.give_up(group, format!("no worker could be started: {error}"), ""),
        }
    }

    /// Gives the group's ready jobs this outcome.
    pub(super) fn abandon(&mut self, group: GroupId, outcome: &Outcome) {
        for job in self.results.scheduler.take_all(group) {
            self.results.settle(job, outcome.clone());
        }
    }

    /// Lowers the limit on live workers for the rest of the run, and tells the user why.
    pub(super) fn limit_workers(&mut self, most: usize, why: &str) {
        if self.results.scheduler.limit_workers(most) {
            self.results
                .emit(Event::Notice(format!("going on with {}: {why}", count(most, "worker"))));
        }
    }

    /// Takes the group's lease and starts its worker, or defers the group if another process holds
    /// what it needs.
    fn launch(&mut self, slot: SlotId, group: GroupId, pools: &[Vec<Device>]) -> Result<(), Error> {
        let needs = &self.plan.groups[group];
        let stalled = !self.results.scheduler.has_worker(group);
        let lease = match self.locks.take(group, needs, pools, stalled)? {
            Taken::Lease(lease) => lease,
            Taken::Busy(what) => {
                self.results.scheduler.defer(group);
                if stalled && !std::mem::replace(&mut self.groups[group].said_waiting, true) {
                    self.results
                        .emit(Event::Notice(format!("waiting for {what} (in another process)")));
                }
                return Ok(());
            }
        };
        let briefing = self.launcher.briefing(needs, &lease);
        let avoids_host = std::mem::take(&mut self.groups[group].avoids_host);
        let started = self.launcher.start(needs, &briefing, &lease, &self.locks, avoids_host);
        if !matches!(started, Ok(Some(_))) {
            self.locks.release(&lease);
        }
        match started? {
            Some(connection) => {
                if let Some(tool) =
                    self.blind_tool.take_if(|_| connection.process.is_some() && !avoids_host)
                {
                    self.results.emit(Event::Remark(format!("warning: {}", tool.warning())));
                }
                self.results.scheduler.started(slot, group, lease.devices.clone());
                let is_alone = self.results.scheduler.most_workers() == 1;
                let host =
                    self.launcher.in_process.as_ref().filter(|_| connection.process.is_none());
                let mut worker = Worker::new(connection, lease, group, briefing, is_alone);
                (worker.has_skipped, worker.is_for_one_job) =
                    (host.is_some_and(|it| it.has_skipped), avoids_host);
                self.workers[slot] = Some(worker);
            }
            None => {
                let reason = self.launcher.only_environment().unwrap_or_default();
                self.groups[group].given_up = Some(Outcome::unable(reason));
            }
        }
        Ok(())
    }

    /// Marks all remaining jobs of the group to fail with the note `why`. The worker's output is
    /// shown once, in an error for the run.
    pub(super) fn give_up(&mut self, group: GroupId, why: String, output: &str) {
        if self.groups[group].given_up.is_none() {
            let needs = &self.plan.groups[group];
            let env = needs.env.edits(&needs.suitable()).shown().join(" ");
            let place = if env.is_empty() { env } else { format!("with {env}, ") };
            self.report_problem(group, place + &with_output(&why, output));
            self.groups[group].given_up = Some(Outcome::failed(Failure::Harness, why));
        }
    }
}
