//! The values of flags that have a syntax of their own. `hwtest.toml` shares some.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::condition::{self, Expr, Mistake};

/// A time limit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Limit(pub(crate) Duration);

#[derive(Debug, thiserror::Error)]
#[error("expected a time above zero with its unit, such as 500ms, 30s or 5m")]
pub(crate) struct BadLimit;

impl FromStr for Limit {
    type Err = BadLimit;

    fn from_str(text: &str) -> Result<Self, BadLimit> {
        humantime::parse_duration(text).ok().filter(|t| !t.is_zero()).map(Self).ok_or(BadLimit)
    }
}

impl TryFrom<String> for Limit {
    type Error = BadLimit;

    fn try_from(text: String) -> Result<Self, BadLimit> {
        text.parse()
    }
}

/// A factor for time limits.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Scale(pub(crate) f64);

#[derive(Debug, thiserror::Error)]
#[error("expected a number above zero, such as 2 or 1.5")]
pub(crate) struct BadScale;

impl Scale {
    pub(crate) fn of(self, limit: Duration) -> Duration {
        Duration::try_from_secs_f64(limit.as_secs_f64() * self.0).unwrap_or(Duration::MAX)
    }
}

impl FromStr for Scale {
    type Err = BadScale;

    fn from_str(text: &str) -> Result<Self, BadScale> {
        text.parse::<f64>().map_err(|_| BadScale)?.try_into()
    }
}

impl TryFrom<f64> for Scale {
    type Error = BadScale;

    fn try_from(factor: f64) -> Result<Self, BadScale> {
        if factor > 0.0 && factor.is_finite() { Ok(Self(factor)) } else { Err(BadScale) }
    }
}

/// The parts `first..=last` of a run that is split `total` ways, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "ShardFields")]
pub(crate) struct Shard {
    pub(crate) first: u32,
    pub(crate) last: u32,
    pub(crate) total: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("expected K/N or J-K/N with 1 <= J <= K <= N <= {}, or `auto`", Shard::MOST)]
pub(crate) struct BadShard;

impl Shard {
    pub(crate) const WHOLE: Self = Self { first: 1, last: 1, total: 1 };
    const MOST: u32 = 100_000;

    pub(crate) fn new(first: u32, last: u32, total: u32) -> Result<Self, BadShard> {
        let valid = [1, first, last, total, Self::MOST].is_sorted();
        if valid { Ok(Self { first, last, total }) } else { Err(BadShard) }
    }

    pub(crate) fn contains(self, part: u32) -> bool {
        (self.first..=self.last).contains(&part)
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

#[derive(Clone, Copy, Debug)]
pub(crate) enum ShardFlag {
    Given(Shard),
    Auto,
}

impl FromStr for ShardFlag {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let (range, total) = text.split_once('/').ok_or(BadShard)?;
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.trim().parse().map_err(|_| BadShard);
        Shard::new(number(first)?, number(last)?, number(total)?).map(Self::Given)
    }
}

/// A condition whose names are tags.
pub(super) fn tags(text: &str) -> Result<Expr, Mistake> {
    let expr = condition::parse(text)?;
    let extra = expr.atoms().into_iter().find_map(|atom| {
        atom.argument.as_ref().or(atom.comparison.as_ref().map(|(_, value)| value)).map(|w| w.at)
    });
    match extra {
        Some(at) => {
            Err(Mistake::new(text, at, "a tag is only a name; join tags with `and`, `or`, `not`"))
        }
        None => Ok(expr),
    }
}
