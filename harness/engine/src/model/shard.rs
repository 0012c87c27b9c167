//! What tells runs apart, the parts of one that is split, and the timings that balance them. All are in
//! stored files.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a merge needs, to tell a second attempt at a run from another run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The same in all journals of one command.
    pub attempt: String,
    /// From `--run-id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The flags that chose its tests, in a fixed order.
    pub selection: String,
    /// Its `--require` or that of its tiers, unless the user has named the machine. Any machine that meets it will then do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub require: Vec<String>,
    /// Whether another runner has started it for one test. Then `selection` lacks that name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_piece: bool,
    /// Whether it runs again what has failed.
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
#[error("expected K/N or J-K/N with 1 <= J <= K <= N <= {}, or `auto`", Shard::MOST)]
pub struct BadShard;

impl Shard {
    pub const WHOLE: Self = Self { first: 1, last: 1, total: 1 };
    const MOST: u32 = 100_000;

    pub fn new(first: u32, last: u32, total: u32) -> Result<Self, BadShard> {
        let valid = [1, first, last, total, Self::MOST].is_sorted();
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

/// The file of `--timings`: seconds, by binary and instance.
#[derive(Serialize, Deserialize)]
pub struct Timings {
    pub version: u32,
    #[serde(default)]
    pub binaries: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Timings {
    pub const VERSION: u32 = 1;
}
