//! How a test went. Journals store these types, so their serialised form is a file format.

use std::path::PathBuf;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Frame, Panic};

/// A run's exit codes.
pub(crate) mod code {
    pub(crate) const SUCCESS: u8 = 0;
    pub(crate) const FAILURE: u8 = 101;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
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
pub(crate) enum Skip {
    Ignored,
    Quarantined,
    /// The machine, a parameter, a dependency or the test itself said that it cannot run.
    Unable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failure {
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
    pub(crate) fn unable(reason: impl Into<String>) -> Self {
        Self::Skipped { cause: Skip::Unable, reason: Some(reason.into()) }
    }

    pub(crate) fn failed(cause: Failure, note: impl Into<String>) -> Self {
        Self::Failed { cause, note: Some(note.into()) }
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    pub(crate) fn is_skip(&self) -> bool {
        matches!(self, Self::Skipped { .. })
    }

    /// The reason or the note.
    pub(crate) fn message(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Xfailed { reason } | Self::Skipped { reason, .. } => reason.as_deref(),
            Self::Failed { note, .. } => note.as_deref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subtest {
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
}

/// One try at a test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) outcome: Outcome,
    /// Absent if no worker had the test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ran: Option<Ran>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) subtests: Vec<Subtest>,
    /// The panic that failed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) panic: Option<Box<Panic>>,
    /// Where it crashed or hung.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) frame: Option<Box<Frame>>,
    /// What was set for the test, as it is shown; recorded for a failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) environment: Vec<String>,
    /// The test's directory, if it was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) directory: Option<PathBuf>,
}

/// When and where an attempt ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ran {
    /// Seconds since the run began.
    pub(crate) start: f64,
    pub(crate) seconds: f64,
    pub(crate) worker: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) devices: Vec<String>,
}

impl Attempt {
    /// Whether this later attempt makes a failure of the same instance merely flaky. An expected failure does so only
    /// on the same devices, since another `#[xfail]` may apply elsewhere.
    pub(crate) fn excuses(&self, failure: &Self) -> bool {
        match self.outcome {
            Outcome::Passed => true,
            Outcome::Xfailed { .. } => {
                failure.devices().is_empty() || failure.devices() == self.devices()
            }
            Outcome::Skipped { .. } | Outcome::Failed { .. } => false,
        }
    }

    pub(crate) fn devices(&self) -> &[String] {
        self.ran.as_ref().map_or(&[], |ran| &ran.devices)
    }

    /// The outcome's, with where it failed.
    pub(crate) fn message(&self) -> Option<String> {
        let place = self
            .panic
            .as_ref()
            .map(ToString::to_string)
            .or(self.frame.as_ref().map(|frame| format!("in {frame}")));
        let parts = Vec::from_iter(self.outcome.message().into_iter().chain(place.as_deref()));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.ran.as_ref()?.seconds).ok()
    }
}

/// What a test that had a process of its own has left for its dependants.
#[derive(Serialize, Deserialize)]
pub(crate) struct Produced {
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
    pub(crate) directory: Option<PathBuf>,
}

/// The one result that each instance gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TestResult {
    pub(crate) last: Attempt,
    /// The failed attempts before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) retried: Vec<Attempt>,
    /// It is a skip only because a test that it depends on has failed, so a rerun takes it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_blocked: bool,
}

impl TestResult {
    pub(crate) fn after(retried: Vec<Attempt>, last: Attempt) -> Self {
        Self { last, retried, is_blocked: false }
    }

    pub(crate) fn without_running(outcome: Outcome) -> Self {
        let last = Attempt {
            outcome,
            ran: None,
            output: String::new(),
            subtests: Vec::new(),
            panic: None,
            frame: None,
            environment: Vec::new(),
            directory: None,
        };
        Self::after(Vec::new(), last)
    }

    pub(crate) fn is_flaky(&self) -> bool {
        !self.retried.is_empty() && !self.last.outcome.is_failure()
    }
}
