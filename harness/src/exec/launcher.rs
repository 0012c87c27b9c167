//! Starts workers, each with its environment in place before its first instruction.

use std::io;

use super::Here;
use super::connection::{Connection, Spawn};
use super::locks::Lease;
use crate::cli::Format;
use crate::environment::Changes;
use crate::plan::Needs;
use crate::protocol::Briefing;
use crate::settings::{HELD_LOCKS, Settings};
use crate::sys;

pub(crate) struct Launcher<'a> {
    settings: &'a Settings,
    /// From `hwtest.toml`, then from the run's set-up.
    suite: Changes,
    /// Set if tests run in this process.
    pub(super) here: Option<Here>,
}

pub(super) enum Launched {
    Worker(Connection),
    /// Tests run in this process, which did not start with this environment.
    Elsewhere(Changes),
}

impl<'a> Launcher<'a> {
    pub(crate) fn new(settings: &'a Settings, exports: &Changes, here: Option<Here>) -> Self {
        let mut suite = settings.config.environment();
        suite.extend(exports.iter());
        Self { settings, suite, here }
    }

    /// Output that the user wants live still passes through us where standard output is a format
    /// for programs, which a stray `print!` would corrupt.
    pub(crate) fn captures(settings: &Settings) -> bool {
        settings.capture || matches!(settings.format, Format::Json | Format::Junit)
    }

    pub(super) fn briefing(&self, needs: &Needs, lease: &Lease) -> Briefing {
        let mut test = needs.env.clone();
        if let Some(device) = lease.devices.first() {
            test.extend(device.vendor.mask(&lease.devices).iter());
        }
        let scale = (!self.settings.debugger).then_some(self.settings.scale.0);
        Briefing { devices: lease.devices.clone(), suite: self.suite.clone(), test, rank: 0, scale }
    }

    pub(super) fn launch(&mut self, briefing: &Briefing, lease: &Lease) -> io::Result<Launched> {
        let mut ours = self.settings.for_children.clone();
        ours.set(HELD_LOCKS, lease.names.join(","));
        let users: Changes = briefing.suite.iter().chain(briefing.test.iter()).collect();
        if let Some(here) = &mut self.here {
            return here.launch(&ours, &users);
        }
        let held: Vec<_> = lease.files.iter().map(sys::handle).collect();
        let spawn = Spawn {
            env: &ours.iter().chain(users.iter()).collect(),
            capture: Self::captures(self.settings),
            grouping: self.settings.grouping(),
            held: &held,
        };
        Connection::spawn(spawn).map(Launched::Worker)
    }
}
