//! Instances: a test, with one value for each type, parameter and variant.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BinaryId, Outcome, Place, Spec, TestIndex, Text, TrialName, Variant};

/// Tells an instance from all others of a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TestId {
    pub(crate) binary: Arc<str>,
    pub(crate) name: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub(crate) id: TestId,
    /// How much of the name is the name that libtest would give.
    pub(crate) base_length: usize,
    pub(crate) binary: BinaryId,
    pub(crate) test: TestIndex,
    pub(crate) place: Place,
    pub(crate) case: Case,
    pub(crate) variant: Option<Arc<Variant>>,
    pub(crate) spec: Arc<Spec>,
    /// Set if its cases or its dependencies have already decided the outcome.
    pub(crate) settled: Option<Box<Outcome>>,
    /// How long it took when it last ran.
    pub(crate) last_time: Option<Duration>,
}

/// Which of a test's cases an instance runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Case {
    Only,
    Params(Combination),
    Trial(TrialName),
}

/// One value for each of a test's parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Combination {
    /// The place of each value in its list.
    pub(crate) positions: Vec<usize>,
    /// The [`fingerprint`](super::fingerprint) of these values.
    pub(crate) picked: u64,
    /// That of all values of all the lists.
    pub(crate) lists: u64,
}

impl Instance {
    pub(crate) const USUAL_COST: Duration = Duration::from_millis(50);

    pub(crate) fn name(&self) -> &str {
        &self.id.name
    }

    pub(crate) fn base_name(&self) -> &str {
        &self.name()[..self.base_length]
    }

    /// The path of its function's module, which is empty at the crate's root.
    pub(crate) fn module(&self) -> &str {
        let base = self.base_name();
        match &self.case {
            // A trial's own name may have `::` in it.
            Case::Trial(trial) => {
                let own = crate::text::one_line(&trial.name);
                base.strip_suffix(&own).unwrap_or(base).trim_end_matches("::")
            }
            _ => base.rsplit_once("::").map_or("", |(module, _)| module),
        }
    }

    pub(crate) fn variant_name(&self) -> &str {
        self.variant.as_ref().map_or("default", |variant| &variant.name)
    }

    /// How long it is likely to take.
    pub(crate) fn cost(&self) -> Duration {
        match self.last_time {
            Some(time) => time.clamp(Duration::from_millis(1), Duration::from_secs(86_400)),
            None if self.spec.is_whole => Duration::from_secs(10),
            None => Self::USUAL_COST,
        }
    }

    pub(crate) fn is_ignored(&self) -> bool {
        self.spec.ignored || matches!(self.case, Case::Trial(TrialName { ignored: true, .. }))
    }

    /// Whether `filter` is this instance's name, its test's, or one between the two.
    pub(crate) fn is_named(&self, filter: &str) -> bool {
        filter.len() >= self.base_length
            && self.name().strip_prefix(filter).is_some_and(|r| r.is_empty() || r.starts_with("::"))
    }

    /// Its attributes' tags, and the names of its types and values.
    pub(crate) fn own_tags(&self) -> Vec<&str> {
        let mut tags: Vec<&str> = self.spec.tags.iter().map(|tag| &**tag).collect();
        tags.extend(self.name()[self.base_length..].split("::").skip(1));
        if self.variant.is_some() {
            tags.pop();
        }
        tags
    }
}
