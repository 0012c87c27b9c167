//! A run's identity, its shards, and the timings that balance them. These types are stored in
//! files, so their serialized form is a file format.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Identifies a run. When journals are merged, this distinguishes a second attempt at the same run
/// from a different run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// An id that is the same in all journals that one command writes.
    pub attempt: String,
    /// From `--run-id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The flags that selected the run's tests, in a canonical order.
    pub selection: String,
    /// The conditions from `--require` or from the tiers. Any machine that meets them can stand in
    /// for this one. Empty if the user has named the machine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub require: Vec<String>,
    /// Whether nextest or CTest started this run for a single test. If so, `selection` omits that
    /// test's name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_piece: bool,
    /// Whether this run repeats earlier failures, by `--rerun-failed` or `--failed-in`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rerun: bool,
}

/// The parts `first..=last` of a run that is split `total` ways, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "ShardFields")]
pub struct Shard {
    pub first: u32,
    pub last: u32,
    pub total: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("expected K/N or J-K/N with 1 <= J <= K <= N <= {}, or `auto`", Shard::MAX_TOTAL)]
pub struct BadShard;

impl Shard {
    /// A run that is not sharded.
    pub const WHOLE: Self = Self { first: 1, last: 1, total: 1 };
    const MAX_TOTAL: u32 = 100_000;

    pub fn new(first: u32, last: u32, total: u32) -> Result<Self, BadShard> {
        let valid = [1, first, last, total, Self::MAX_TOTAL].is_sorted();
        if valid { Ok(Self { first, last, total }) } else { Err(BadShard) }
    }

    pub fn contains(self, part: u32) -> bool {
        (self.first..=self.last).contains(&part)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self::WHOLE
    }
}

#[derive(Deserialize)]
struct ShardFields {
    first: u32,
    last: u32,
    total: u32,
}

impl TryFrom<ShardFields> for Shard {
    type Error = BadShard;

    fn try_from(ShardFields { first, last, total }: ShardFields) -> Result<Self, BadShard> {
        Self::new(first, last, total)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { first, last, total } if first == last => write!(f, "{first}/{total}"),
            Self { first, last, total } => write!(f, "{first}-{last}/{total}"),
        }
    }
}

/// The content of the `--timings` file: durations in seconds, by binary id and instance name.
#[derive(Serialize, Deserialize)]
pub struct Timings {
    pub version: u32,
    #[serde(default)]
    pub binaries: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Timings {
    pub const VERSION: u32 = 1;
}
