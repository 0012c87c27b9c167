//! The environment, devices and locks that a job needs from its worker.

use serde::{Deserialize, Serialize};

use super::{BinaryId, ByLease, Device, Lock, Text};
use crate::environment::Edits;

/// What a worker is started with, and holds for as long as it lives. Jobs with equal needs can
/// share a worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Needs {
    pub binary: BinaryId,
    pub(crate) env: ByLease<Edits>,
    pub devices: Option<DeviceNeed>,
    pub locks: Vec<Lock>,
    /// How many of the run's thread slots each test takes, beyond the one that every test takes.
    pub(crate) extra_threads: usize,
    /// Whether no other worker may exist at the same time.
    pub alone: bool,
    /// Whether the tests rely on a static lock. Only one such worker per binary may exist at a
    /// time.
    pub(crate) takes_turns: bool,
    /// The maximum number of simultaneous workers for this binary, including this one.
    pub(crate) most_of_binary: Option<usize>,
    /// Set if the worker gets all ready jobs of its group as one batch, which it runs in a single
    /// libtest process with this many threads.
    pub(crate) batch_threads: Option<usize>,
    /// Whether the tests start an MPI launcher.
    pub(crate) has_ranks: bool,
    /// Whether the worker runs only one test, and then exits.
    pub(crate) isolated: bool,
    /// The words of a command that the test's process runs under.
    pub(crate) wrapper: ByLease<Vec<Text>>,
    /// Whether the wrapper applies to the worker's children (MPI ranks, or a binary of another
    /// harness) instead of to the worker.
    pub(crate) wraps_children: bool,
    /// Whether a verdict depends on the tests' output. The output is then captured even if it is
    /// also shown live.
    pub(crate) is_captured: bool,
}

/// The devices that a worker must lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceNeed {
    pub count: usize,
    /// `None` if the worker needs exclusive use of its devices.
    pub share: Option<Share>,
    /// The sets from which a lease can be taken: the suitable devices of each vendor that has
    /// enough, or those of one provider.
    pub(crate) pools: Vec<Vec<Device>>,
}

/// The terms on which a worker shares a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    /// The worker's budget of device memory in bytes, or 0 if it has none.
    pub memory: u64,
    /// The maximum number of tests on the device at once, including this worker's test.
    pub(crate) most_tests: usize,
}

/// One worker's claim on one device.
#[derive(Clone, Copy)]
pub struct Tenant {
    pub share: Option<Share>,
    /// The device's total memory, as reported by this worker's provider.
    pub(crate) capacity: Option<u64>,
}

impl Tenant {
    /// Whether these workers can all use one device at once, within its memory and its limit of
    /// tests. If the workers disagree on either number, the lowest applies.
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
    /// Returns all devices that the worker could lease.
    pub(crate) fn suitable(&self) -> Vec<Device> {
        self.devices.as_ref().map_or(Vec::new(), |need| need.pools.concat())
    }

    /// Returns a sort key for how hard the devices are to get: their number, then the memory needed
    /// on each. Exclusive use counts as the most memory.
    pub(crate) fn demand(&self) -> (usize, u64) {
        let of =
            |need: &DeviceNeed| (need.count, need.share.map_or(u64::MAX, |share| share.memory));
        self.devices.as_ref().map_or((0, 0), of)
    }

    /// Returns the claim that a worker with these needs would make on `device`.
    pub fn on(&self, device: &Device) -> Tenant {
        let share = self.devices.as_ref().and_then(|need| need.share).filter(|_| !device.exclusive);
        Tenant { share, capacity: device.memory }
    }
}
