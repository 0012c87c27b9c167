//! What a job needs of its worker.

use serde::{Deserialize, Serialize};

use super::{Device, Text};
use crate::environment::Changes;

/// What a worker is started with, and holds for as long as it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Needs {
    pub(crate) env: Changes,
    pub(crate) devices: Option<DeviceNeed>,
    pub(crate) locks: Vec<Text>,
    /// No other worker may live beside it.
    pub(crate) alone: bool,
    /// It runs one test only.
    pub(crate) isolated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeviceNeed {
    pub(crate) count: usize,
    pub(crate) shared: bool,
    /// The suitable devices of each vendor that has enough of them.
    pub(crate) pools: Vec<Vec<Device>>,
}
