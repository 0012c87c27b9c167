//! What a job needs of its worker.

use serde::{Deserialize, Serialize};

use super::{BinaryId, Device, Text};
use crate::environment::Changes;

/// What a worker is started with, and holds for as long as it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Needs {
    pub(crate) binary: BinaryId,
    pub(crate) env: Changes,
    pub(crate) devices: Option<DeviceNeed>,
    pub(crate) locks: Vec<Lock>,
    /// No other worker may live beside it.
    pub(crate) alone: bool,
    /// It runs one test only.
    pub(crate) isolated: bool,
    pub(crate) wrapper: Option<Wrapper>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub(crate) name: Text,
    /// Holders that all share it may run together.
    pub(crate) shared: bool,
}

impl Lock {
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        self.name == other.name && !(self.shared && other.shared)
    }
}

/// A command that the test's process runs under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Wrapper {
    pub(crate) words: Vec<Text>,
    /// It is the worker's children that run under it: MPI ranks, or a binary of another harness.
    pub(crate) on_children: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeviceNeed {
    pub(crate) count: usize,
    pub(crate) shared: bool,
    /// The suitable devices of each vendor that has enough of them.
    pub(crate) pools: Vec<Vec<Device>>,
}
