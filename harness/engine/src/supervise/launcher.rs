//! Starts the worker for a group, as a new process or in the host. The worker's environment is in
//! place before its first instruction runs.

use std::io;

use super::connection::Connection;
use super::locks::{Lease, Locks};
use super::{InProcess, Launch, Suite};
use crate::environment::Changes;
use crate::machine::test_env;
use crate::model::{BinaryId, ById, Needs, Text};
use crate::options::{BinaryOptions, CoverageScope, HELD_LOCKS, RunOptions};
use crate::protocol::{Briefing, Request};

pub(crate) struct WorkerLauncher<'a> {
    options: &'a RunOptions,
    suites: &'a ById<BinaryId, Suite>,
    /// The environment variables that each binary's set-up has exported.
    exports: ById<BinaryId, Changes>,
    /// Set if tests run in the host where they can.
    pub(super) in_process: Option<InProcess>,
}

/// Returns the wrapper command for the worker, or with `of_children` for the processes that the
/// worker starts. Empty if there is none.
fn wrapper<'a>(needs: &'a Needs, lease: &Lease, of_children: bool) -> &'a [Text] {
    let words =
        needs.wrapper.nearest(&lease.devices).filter(|_| needs.wraps_children == of_children);
    words.map_or(&[], Vec::as_slice)
}

impl<'a> WorkerLauncher<'a> {
    pub(crate) fn new(
        options: &'a RunOptions,
        suites: &'a ById<BinaryId, Suite>,
        exports: ById<BinaryId, Changes>,
        in_process: Option<InProcess>,
    ) -> Self {
        Self { options, suites, exports, in_process }
    }

    /// Builds the first message to a worker: its devices, environment and settings.
    pub(super) fn briefing(&self, needs: &Needs, lease: &Lease) -> Briefing {
        let Suite { options: BinaryOptions { env, limits, .. }, launch, .. } =
            &self.suites[needs.binary];
        let exports = &self.exports[needs.binary];
        let inherited = |name: &str| launch.clone().with_env(exports).lookup(name);
        let edits = needs.env.edits(&lease.devices);
        let (test, own) = (test_env(&edits, &lease.devices, inherited), edits.resolve(inherited));
        let mut unleased = Changes::default();
        for (name, _) in test.iter().filter(|&change| own.iter().all(|it| it != change)) {
            unleased.extend([(name, inherited(name).as_deref())]);
        }
        Briefing {
            devices: lease.devices.clone(),
            suite: env.iter().chain(exports.iter()).collect(),
            test,
            unleased,
            rank: None,
            child_wrapper: wrapper(needs, lease, true).into(),
            scale: limits.enforced.then_some(limits.scale),
            salt: fastrand::u64(..),
            temp_dir: self.options.temp_dir.to_str().map(Into::into),
        }
    }

    /// If the run may start no worker process, returns the skip reason for tests that would need
    /// one.
    pub(super) fn only_environment(&self) -> Option<&'a str> {
        self.options.in_process.as_ref()?.only_environment.as_deref()
    }

    /// Starts a worker, and queues its briefing. Returns `None` if the tests need a separate
    /// process and the run may not start one.
    pub(super) fn start(
        &mut self,
        needs: &Needs,
        briefing: &Briefing,
        lease: &Lease,
        locks: &Locks,
        avoids_host: bool,
    ) -> io::Result<Option<Connection>> {
        let (suite, wrapper) = (&self.suites[needs.binary], wrapper(needs, lease, false));
        let mut launch = suite
            .launch
            .clone()
            .under(wrapper)
            .with_env(&self.exports[needs.binary])
            .with_env(&briefing.test);
        launch.env.set(HELD_LOCKS, locks.held(lease));
        let forbids_workers = self.only_environment().is_some();
        // MPI tests want a worker process, since only that can end the ranks if the run is killed.
        let wants_worker = avoids_host
            || !wrapper.is_empty()
            || (needs.has_ranks && !forbids_workers)
            || (needs.isolated && suite.options.coverage == Some(CoverageScope::OfHost));
        let suits =
            |host: &&mut InProcess| !wants_worker && host.suits(&suite.options.env, &briefing.test);
        let mut connection = match self.in_process.as_mut().filter(suits) {
            Some(host) => host.start(launch.env, launch.capture)?,
            None if forbids_workers => return Ok(None),
            None => suite
                .for_tests(Launch { capture: launch.capture || needs.is_captured, ..launch })
                .start(locks.handle(lease).as_slice())?,
        };
        connection.queue(&Request::Brief(briefing.clone()));
        Ok(Some(connection))
    }
}
