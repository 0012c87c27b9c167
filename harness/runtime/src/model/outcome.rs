//! How a test went. Journals store these types, so their serialised form is a file format.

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
    /// It failed, as `#[xfail]` said it would.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Ignored,
    Quarantined,
    /// The machine, a parameter, a dependency or the test itself said that it cannot run.
    Unable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// A panic or an error, or the lack of one that was expected.
    Assert,
    /// Its process ended without a result.
    Crash,
    Timeout,
    /// It passed, but too slowly for `--ensure-time`.
    Slow,
    Interrupted,
    /// It could not be run.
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

    /// The reason or the note.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Xfailed { reason } | Self::Skipped { reason, .. } => reason.as_deref(),
            Self::Failed { note, .. } => note.as_deref(),
        }
    }
}
