//! Versions that compare by their numeric parts.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A version such as `6.4.1`, for a `#[probe]` to return.
///
/// Versions compare by numeric parts. A leading `v`, and a suffix such as `-rc1`, are dropped.
///
/// ```
/// use hwtest::Version;
///
/// let version = |text: &str| text.parse::<Version>().unwrap();
/// assert_eq!(version("7"), version("7.0.0"));
/// assert!(version("6.10") > version("6.4.1-83"));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version(Vec<u64>);

impl Version {
    /// Finds the first dotted number in `text`, or else the first plain number.
    ///
    /// ```
    /// let version = hwtest::Version::find("x86_64-gcc-12 (Debian) 12.2.0").unwrap();
    /// assert_eq!(version.to_string(), "12.2.0");
    /// ```
    pub fn find(text: &str) -> Option<Self> {
        let numbers = || {
            let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
            runs.filter_map(|run| run.trim_matches('.').parse::<Self>().ok())
        };
        numbers().find(|version| version.0.len() > 1).or_else(|| numbers().next())
    }

    #[doc(hidden)]
    pub fn new(major: u64, minor: u64) -> Self {
        Self(vec![major, minor])
    }

    /// Returns the parts without trailing zeros, so that `7` equals `7.0.0`.
    fn significant(&self) -> &[u64] {
        &self.0[..self.0.iter().rposition(|&part| part != 0).map_or(0, |last| last + 1)]
    }
}

/// The error for text that is not a [`Version`].
///
/// ```
/// let error = "latest".parse::<hwtest::Version>().unwrap_err();
/// assert_eq!(error.to_string(), "`latest` is not a version such as 6.4.1");
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` is not a version such as 6.4.1")]
pub struct ParseVersionError(String);

impl FromStr for Version {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, ParseVersionError> {
        let text = text.trim();
        let bare = text.strip_prefix('v').unwrap_or(text);
        let end = bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len());
        let parts = bare[..end].split('.').map(str::parse).collect::<Result<_, _>>();
        parts.map(Self).map_err(|_| ParseVersionError(text.to_owned()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.significant().cmp(other.significant())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}
