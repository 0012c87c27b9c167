//! Gives a group its worker, with the environment in place before its first instruction.

use std::io;

use super::connection::Connection;
use super::locks::{Lease, Locks};
use super::{InProcess, Launch};
use crate::environment::Changes;
use crate::model::{Device, Needs, Text};
use crate::options::{HELD_LOCKS, RunOptions, Single};
use crate::protocol::{Briefing, Request};

pub(crate) struct Launcher<'a> {
    options: &'a RunOptions,
    /// With the suite's variables, but not the set-up's.
    pub(super) launch: Launch,
    /// The variables of the run's set-up.
    exports: Changes,
    /// Set if tests run in this process where they can.
    pub(super) in_process: Option<InProcess>,
}

/// The variables of a test's attributes and of its lease.
pub(super) fn test_env(needs: &Needs, lease: &[Device]) -> Changes {
    let mut env = needs.env.clone();
    if let Some(device) = lease.first() {
        env.extend(device.vendor.mask(lease).iter());
    }
    env
}

fn wrapper(needs: &Needs, on_ranks: bool) -> &[Text] {
    needs.wrapper.as_ref().filter(|it| it.on_ranks == on_ranks).map_or(&[], |it| &it.words)
}

impl<'a> Launcher<'a> {
    pub(crate) fn new(
        options: &'a RunOptions,
        launch: Launch,
        exports: Changes,
        in_process: Option<InProcess>,
    ) -> Self {
        Self { options, launch, exports, in_process }
    }

    pub(super) fn briefing(&self, needs: &Needs, lease: &Lease) -> Briefing {
        let RunOptions { suite_env, limits, temp_dir, .. } = self.options;
        Briefing {
            devices: lease.devices.clone(),
            suite: suite_env.iter().chain(self.exports.iter()).collect(),
            test: test_env(needs, &lease.devices),
            rank: 0,
            rank_wrapper: wrapper(needs, true).into(),
            scale: limits.enforced.then_some(limits.scale),
            temp_dir: temp_dir.to_str().map(Into::into),
        }
    }

    /// Gives `None` if the tests would need another process, and the run may use none.
    pub(super) fn start(
        &mut self,
        needs: &Needs,
        briefing: &Briefing,
        lease: &Lease,
        locks: &Locks,
    ) -> io::Result<Option<Connection>> {
        let wrapper = wrapper(needs, false);
        let mut launch =
            self.launch.clone().under(wrapper).with_env(&self.exports).with_env(&briefing.test);
        launch.env.set(HELD_LOCKS, locks.held(lease));
        let suits = |host: &&mut InProcess| {
            wrapper.is_empty() && host.suits(&self.options.suite_env, &briefing.test)
        };
        let mut connection = match self.in_process.as_mut().filter(suits) {
            Some(host) => host.start(&launch)?,
            None if self.options.single.is_some_and(Single::forbids_workers) => return Ok(None),
            None => launch.start(locks.handle(lease).as_slice())?,
        };
        connection.queue(&Request::Brief(briefing.clone()));
        Ok(Some(connection))
    }
}
