//! The attempts at a test, and its result. Journals store these types, so their serialised form is a file format.

use std::path::PathBuf;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Frame, Margin, Outcome, Panic, Returned, Seed};

/// How the note begins on a test that has passed where it was expected to fail.
pub const UNEXPECTED_PASS: &str = "the test passed, but";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subtest {
    pub name: String,
    pub outcome: Outcome,
}

/// One try at a test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub outcome: Outcome,
    /// Absent if no worker had the test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran: Option<Ran>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) subtests: Vec<Subtest>,
    /// The panic that failed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panic: Option<Box<Panic>>,
    /// Where it crashed or hung.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame: Option<Box<Frame>>,
    /// Absent unless an `[[xfail]]` entry has excused this attempt, or could. Only a run with journals works it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Box<Symptom>>,
    /// What was set for the test, as it is shown; recorded for a failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environment: Vec<String>,
    /// The test's directory, if it was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
    /// Absent unless the test has asked for its seed, or one that it depends on has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub margins: Vec<Margin>,
    /// For an instance of `#[agree]` that has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned: Option<Box<Returned>>,
    /// For an agreement: the instances that it has had results of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) compared: Vec<String>,
}

/// What an attempt has worked on. A later attempt says nothing about a failure unless it has worked on the same.
#[derive(Default)]
pub(crate) struct Material {
    /// Absent if no seed has had a part in it.
    pub(crate) run_seed: Option<u64>,
    pub(crate) compared: Vec<String>,
}

impl Material {
    pub(crate) fn covers(&self, earlier: &Self) -> bool {
        self.run_seed.zip(earlier.run_seed).is_none_or(|(ours, theirs)| ours == theirs)
            && earlier.compared.iter().all(|name| self.compared.contains(name))
    }
}

/// What an `[[xfail]]` entry must say to expect a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Symptom {
    /// A regex. There is none for a failure without a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<String>,
    /// A condition that describes the lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The entry that has excused the failure has `strict = false`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_pass: bool,
}

/// When and where an attempt ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    /// Seconds since the run began.
    pub start: f64,
    pub seconds: f64,
    pub worker: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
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

    pub(crate) fn material(&self) -> Material {
        Material { run_seed: self.seed.map(|seed| seed.run), compared: self.compared.clone() }
    }

    pub fn devices(&self) -> &[String] {
        self.ran.as_ref().map_or(&[], |ran| &ran.devices)
    }

    /// The outcome's, with where it failed.
    pub fn message(&self) -> Option<String> {
        let place = self
            .panic
            .as_ref()
            .map(ToString::to_string)
            .or(self.frame.as_ref().map(|frame| format!("in {frame}")));
        let parts = Vec::from_iter(self.outcome.message().into_iter().chain(place.as_deref()));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// An attempt that never got a worker has taken no time.
    pub fn seconds(&self) -> f64 {
        self.ran.as_ref().map_or(0.0, |ran| ran.seconds)
    }

    pub fn duration(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.ran.as_ref()?.seconds).ok()
    }
}

/// What a test that had a process of its own has left for its dependants.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Produced {
    pub name: String,
    /// Its name without the parts for ranks, variant and device.
    pub case: String,
    pub outcome: Outcome,
    pub directory: Option<PathBuf>,
    pub seed: Option<Seed>,
    pub returned: Option<Box<Returned>>,
}

/// The one result that each instance gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub last: Attempt,
    /// The failed attempts before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<Attempt>,
    /// It is a skip only because a test that it depends on has failed, so a rerun takes it too.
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
