//! The outcome of a test. Journals store these types, so their serialized form is a file format.

use serde::{Deserialize, Serialize};

/// A run's exit codes.
pub mod code {
    pub const SUCCESS: u8 = 0;
    pub const FAILURE: u8 = 101;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// The test failed, as `#[xfail]` expected.
    Xfailed {
        reason: Option<String>,
    },
    Skipped {
        cause: Skip,
        reason: Option<String>,
    },
    Failed {
        cause: Failure,
        note: Option<String>,
    },
}

/// Why a test was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Ignored,
    Quarantined,
    /// The test cannot run, because of the machine, a parameter, a dependency or its own `skip!`.
    Unable,
}

/// Why a test failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The test panicked or returned an error, or an expected failure did not happen.
    Assert,
    /// The test's process ended without a result.
    Crash,
    Timeout,
    /// The test passed, but too slowly for `--ensure-time`.
    Slow,
    Interrupted,
    /// The harness could not run the test.
    Harness,
}

impl Outcome {
    pub fn unable(reason: impl Into<String>) -> Self {
        Self::Skipped { cause: Skip::Unable, reason: Some(reason.into()) }
    }

    pub fn failed(cause: Failure, note: impl Into<String>) -> Self {
        Self::Failed { cause, note: Some(note.into()) }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    pub fn is_skip(&self) -> bool {
        matches!(self, Self::Skipped { .. })
    }

    /// Returns the reason for a skip or an expected failure, or the note on a failure.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Xfailed { reason } | Self::Skipped { reason, .. } => reason.as_deref(),
            Self::Failed { note, .. } => note.as_deref(),
        }
    }
}
