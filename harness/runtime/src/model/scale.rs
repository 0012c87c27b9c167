//! The factors of `tolerance-scale` and `--timeout-scale`. The latter also applies to the commands
//! that a test runs.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A factor for time limits or tolerances.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Scale(pub f64);

#[derive(Debug, thiserror::Error)]
#[error("expected a number above zero, such as 2 or 1.5")]
pub struct BadScale;

impl Scale {
    /// Multiplies `limit` by this factor, saturating on overflow.
    pub fn of(self, limit: Duration) -> Duration {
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
