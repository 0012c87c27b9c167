//! What a job needs of its worker.

use serde::{Deserialize, Serialize};

use super::{BinaryId, ByLease, Device, Lock, Text};
use crate::environment::Edits;

/// What a worker is started with, and holds for as long as it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Needs {
    pub binary: BinaryId,
    pub(crate) env: ByLease<Edits>,
    pub devices: Option<DeviceNeed>,
    pub locks: Vec<Lock>,
    /// How many of the run's threads each of its tests takes, besides the one that every test does.
    pub(crate) extra_threads: usize,
    /// No other worker may live beside it.
    pub alone: bool,
    /// Its tests count on a static lock, so no other such worker of its binary may live beside it.
    pub(crate) takes_turns: bool,
    /// How many workers of its binary may live at once, with this one.
    pub(crate) most_of_binary: Option<usize>,
    /// Set if it gets all ready jobs of its group at once, for one libtest process with this many threads.
    pub(crate) batch_threads: Option<usize>,
    /// Its tests start an MPI launcher.
    pub(crate) has_ranks: bool,
    /// It runs one test only.
    pub(crate) isolated: bool,
    /// The words of a command that the test's process runs under.
    pub(crate) wrapper: ByLease<Vec<Text>>,
    /// It is the worker's children that run under the wrapper: MPI ranks, or a binary of another harness.
    pub(crate) wraps_children: bool,
    /// Its verdicts depend on its output, which is then captured even where it is shown live.
    pub(crate) is_captured: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceNeed {
    pub count: usize,
    /// Absent if it has its devices to itself.
    pub share: Option<Share>,
    /// The suitable devices of each vendor that has enough of them, or those of one provider.
    pub(crate) pools: Vec<Vec<Device>>,
}

/// The terms on which a worker shares a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    /// Its budget in bytes, or 0 without one.
    pub memory: u64,
    /// The most tests on the device, with its own.
    pub(crate) most_tests: usize,
}

/// One worker on one device.
#[derive(Clone, Copy)]
pub struct Tenant {
    pub share: Option<Share>,
    /// The device's memory, as this worker's provider gives it.
    pub(crate) capacity: Option<u64>,
}

impl Tenant {
    /// Whether these can all be on one device. Where they disagree about it, the strictest is right.
    pub(crate) fn all_fit(tenants: impl IntoIterator<Item = Self>) -> bool {
        let (mut count, mut most, mut memory, mut room) = (0, usize::MAX, 0u64, u64::MAX);
        for Self { share, capacity } in tenants {
            count += 1;
            most = most.min(share.map_or(1, |share| share.most_tests));
            memory = memory.saturating_add(share.map_or(0, |share| share.memory));
            room = room.min(capacity.unwrap_or(u64::MAX));
        }
        count <= most && memory <= room
    }
}

impl Needs {
    /// All devices that its worker may get.
    pub(crate) fn suitable(&self) -> Vec<Device> {
        self.devices.as_ref().map_or(Vec::new(), |need| need.pools.concat())
    }

    /// How hard its devices are to come by: their number, and how much it takes of each.
    pub(crate) fn demand(&self) -> (usize, u64) {
        let of =
            |need: &DeviceNeed| (need.count, need.share.map_or(u64::MAX, |share| share.memory));
        self.devices.as_ref().map_or((0, 0), of)
    }

    pub fn on(&self, device: &Device) -> Tenant {
        let share = self.devices.as_ref().and_then(|need| need.share).filter(|_| !device.exclusive);
        Tenant { share, capacity: device.memory }
    }
}
