//! Instances: a test, with one value for each type, parameter and variant.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BinaryId, Outcome, Place, Spec, TestIndex, Text, TrialName, Variant};
use crate::text::after_path;

/// The last part of the name of the instance that compares what the others of an `#[agree]` test return.
pub const AGREEMENT: &str = "agreement";

/// Tells an instance from all others of a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestId {
    pub binary: Arc<str>,
    pub name: Text,
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: TestId,
    /// How much of the name is the name that libtest would give.
    pub base_length: usize,
    /// How much of the name comes before its parts for ranks, variant and device.
    pub case_length: usize,
    pub binary: BinaryId,
    pub test: TestIndex,
    pub place: Place,
    pub case: Case,
    pub variant: Option<Arc<Variant>>,
    pub placement: Option<Placement>,
    pub spec: Arc<Spec>,
    /// Set if its cases or its dependencies have already decided the outcome.
    pub settled: Option<Box<Outcome>>,
    /// How long it took when it last ran.
    pub last_time: Option<Duration>,
    /// From `--seed`, or in a rerun the one that the test has failed with.
    pub run_seed: u64,
}

/// What the last part of the name stands for, under `#[gpu(each)]` or `#[gpu(also_cpu)]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    Cpu,
    Gpu,
    /// The devices of this model.
    Model(Arc<str>),
}

/// Which of a test's cases an instance runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Case {
    Only,
    Params(Combination),
    Trial(TrialName),
    /// None: it compares what the other instances of its case have returned.
    Agreement,
}

/// One value for each of a test's parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    /// The place of each value in its list.
    pub positions: Vec<usize>,
    /// The [`fingerprint`](super::fingerprint) of these values.
    pub picked: u64,
    /// That of all values of all the lists.
    pub lists: u64,
}

impl Instance {
    pub const USUAL_COST: Duration = Duration::from_millis(50);

    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub fn base_name(&self) -> &str {
        &self.name()[..self.base_length]
    }

    /// The name that it shares with the instances which differ from it only in ranks, variant or device.
    pub fn case_name(&self) -> &str {
        &self.name()[..self.case_length]
    }

    pub fn is_agreement(&self) -> bool {
        matches!(self.case, Case::Agreement)
    }

    /// Its name without the part for its device, which may differ between machines.
    pub fn stem(&self) -> &str {
        match self.placement {
            Some(_) => self.name().rsplit_once("::").expect("it has that part").0,
            None => self.name(),
        }
    }

    /// For the instance of one model: the name that stands for all models where none is known.
    pub fn name_without_model(&self) -> Option<String> {
        let Some(Placement::Model(_)) = self.placement else { return None };
        let also_cpu = self.spec.gpu.as_ref().is_some_and(|gpu| gpu.also_cpu);
        Some([self.stem(), if also_cpu { "::gpu" } else { "" }].concat())
    }

    /// The names of its types, then those of its values.
    pub fn case_names(&self) -> Vec<&str> {
        let mut parts = Vec::from_iter(self.stem()[self.base_length..].split("::").skip(1));
        parts.pop_if(|_| self.variant.is_some() || self.is_agreement());
        parts
    }

    /// The path of its function's module, which is empty at the crate's root.
    pub fn module(&self) -> &str {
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

    pub fn variant_name(&self) -> &str {
        self.variant.as_ref().map_or("default", |variant| &variant.name)
    }

    /// How long it is likely to take.
    pub fn cost(&self) -> Duration {
        match self.last_time {
            Some(time) => time.clamp(Duration::from_millis(1), Duration::from_secs(86_400)),
            None if self.spec.is_whole => Duration::from_secs(10),
            None => Self::USUAL_COST,
        }
    }

    pub fn is_ignored(&self) -> bool {
        self.spec.ignored || matches!(self.case, Case::Trial(TrialName { ignored: true, .. }))
    }

    /// Whether `filter` is this instance's name, its test's, or one between the two.
    pub fn is_named(&self, filter: &str) -> bool {
        (filter.len() >= self.base_length && after_path(self.name(), filter).is_some())
            || self.name_without_model().is_some_and(|name| name == filter)
    }

    /// Its attributes' tags, `gpu` and `mpi`, and the names of its types, values, variant and device.
    pub fn own_tags(&self) -> Vec<&str> {
        let mut tags: Vec<&str> = self.spec.tags.iter().map(|tag| &**tag).collect();
        tags.extend(
            self.spec
                .gpu
                .as_ref()
                .map(|_| "gpu")
                .into_iter()
                .chain(self.spec.mpi.as_ref().map(|_| "mpi")),
        );
        tags.extend(self.case_names());
        tags.extend(self.variant.as_ref().map(|variant| &*variant.name));
        tags.extend(self.name()[self.stem().len()..].strip_prefix("::"));
        tags
    }
}
