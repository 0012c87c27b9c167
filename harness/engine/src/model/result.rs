//! A test's result and its individual attempts. Journals store these types, so their serialized
//! form is a file format.

use std::path::PathBuf;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Frame, Margin, Outcome, Panic, Returned, Seed};

/// The prefix of the failure note for a test that passed although it was expected to fail.
pub const UNEXPECTED_PASS: &str = "the test passed, but";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subtest {
    pub name: String,
    pub outcome: Outcome,
}

/// One execution of a test. A test that is retried has several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub outcome: Outcome,
    /// `None` if the test never reached a worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran: Option<AttemptRun>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) subtests: Vec<Subtest>,
    /// The panic that failed the attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panic: Option<Box<Panic>>,
    /// The stack frame in which the test crashed or hung.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame: Option<Box<Frame>>,
    /// Set if an `[[xfail]]` entry has excused this attempt, or could excuse it. Computed only in
    /// runs that write journals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Box<Symptom>>,
    /// The environment variables that were set for the test, formatted for display. Recorded for
    /// failures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environment: Vec<String>,
    /// The test's directory, if it was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
    /// Set if the test, or one of its dependencies, asked for its seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub margins: Vec<Margin>,
    /// What the test's body returned, if it is an `#[agree]` instance that passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned: Option<Box<Returned>>,
    /// For an agreement: the names of the instances whose results it compared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) compared: Vec<String>,
}

/// The inputs of an attempt. A later attempt can clear an earlier failure only if it had the same
/// inputs.
#[derive(Default)]
pub(crate) struct AttemptInputs {
    /// `None` if the attempt used no seed.
    pub(crate) run_seed: Option<u64>,
    pub(crate) compared: Vec<String>,
}

impl AttemptInputs {
    /// Whether these inputs reproduce `earlier`: the seeds do not differ, and every instance that
    /// was compared then was compared again.
    pub(crate) fn covers(&self, earlier: &Self) -> bool {
        self.run_seed.zip(earlier.run_seed).is_none_or(|(ours, theirs)| ours == theirs)
            && earlier.compared.iter().all(|name| self.compared.contains(name))
    }
}

/// The keys that an `[[xfail]]` entry needs in order to match a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Symptom {
    /// A regex for the failure's message, or `None` if it has no message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<String>,
    /// A condition that describes the devices on which the test failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// Whether the entry that excused the failure has `strict = false`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_pass: bool,
}

/// When and where an attempt ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptRun {
    /// The start time, in seconds since the run began.
    pub start: f64,
    pub seconds: f64,
    pub worker: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
}

impl Attempt {
    /// Whether this later attempt makes a failure of the same instance merely flaky. An expected
    /// failure does so only on the same devices, since another `#[xfail]` may apply elsewhere.
    pub(crate) fn excuses(&self, failure: &Self) -> bool {
        match self.outcome {
            Outcome::Passed => true,
            Outcome::Xfailed { .. } => {
                failure.devices().is_empty() || failure.devices() == self.devices()
            }
            Outcome::Skipped { .. } | Outcome::Failed { .. } => false,
        }
    }

    pub(crate) fn material(&self) -> AttemptInputs {
        AttemptInputs { run_seed: self.seed.map(|seed| seed.run), compared: self.compared.clone() }
    }

    pub fn devices(&self) -> &[String] {
        self.ran.as_ref().map_or(&[], |ran| &ran.devices)
    }

    /// Returns the outcome's message, followed by the panic or the stack frame where the test
    /// failed.
    pub fn message(&self) -> Option<String> {
        let place = self
            .panic
            .as_ref()
            .map(ToString::to_string)
            .or(self.frame.as_ref().map(|frame| format!("in {frame}")));
        let parts = Vec::from_iter(self.outcome.message().into_iter().chain(place.as_deref()));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Returns the duration in seconds, or 0 if the attempt never reached a worker.
    pub fn seconds(&self) -> f64 {
        self.ran.as_ref().map_or(0.0, |ran| ran.seconds)
    }

    pub fn duration(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.ran.as_ref()?.seconds).ok()
    }
}

/// The result that a test stores for its dependants when it runs separately, as its own CTest
/// entry.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Produced {
    pub name: String,
    /// The test's name without the suffixes for ranks, variant and device.
    pub case: String,
    pub outcome: Outcome,
    pub directory: Option<PathBuf>,
    pub seed: Option<Seed>,
    pub returned: Option<Box<Returned>>,
}

/// The final result of an instance. Each instance gets exactly one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub last: Attempt,
    /// The failed attempts that came before `last`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<Attempt>,
    /// Whether the test was skipped only because a dependency failed. A rerun then includes it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_blocked: bool,
}

impl TestResult {
    pub fn after(retried: Vec<Attempt>, last: Attempt) -> Self {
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
            symptom: None,
            environment: Vec::new(),
            directory: None,
            seed: None,
            margins: Vec::new(),
            returned: None,
            compared: Vec::new(),
        };
        Self::after(Vec::new(), last)
    }

    pub fn is_flaky(&self) -> bool {
        !self.retried.is_empty() && !self.last.outcome.is_failure()
    }
}
