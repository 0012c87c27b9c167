//! Instances: the units that are selected, run and reported.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BinaryId, Outcome, Place, Spec, TestIndex, Text, TrialName, VariantSpec};
use crate::text::after_path;

/// The last name segment of the instance that compares the values returned by the other instances
/// of an `#[agree]` test.
pub const AGREEMENT: &str = "agreement";

/// Identifies an instance within a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestId {
    pub binary: Arc<str>,
    pub name: Text,
}

/// A test with one choice for each of its types, parameters, numbers of ranks, variants and
/// devices.
///
/// Each choice adds a segment to the name, in that order: `ops::add::f32::64::ranks_2::eager::gpu`.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: TestId,
    /// The length of the name's prefix that libtest would use as the test's name.
    pub base_length: usize,
    /// The length of the name without its segments for ranks, variant and device.
    pub case_length: usize,
    pub binary: BinaryId,
    pub test: TestIndex,
    pub place: Place,
    pub case: Case,
    pub variant: Option<Arc<VariantSpec>>,
    pub placement: Option<Placement>,
    pub spec: Arc<Spec>,
    /// The outcome, if the instance's cases or dependencies decide it without a run.
    pub settled: Option<Box<Outcome>>,
    /// How long the instance took when it last ran.
    pub last_time: Option<Duration>,
    /// The value of `--seed`, or in a rerun the seed with which the test failed.
    pub run_seed: u64,
}

/// Where an instance of `#[gpu(each)]` or `#[gpu(also_cpu)]` runs. The last segment of the
/// instance's name says the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    Cpu,
    Gpu,
    /// On the devices of this model.
    Model(Arc<str>),
}

/// Which of a test's cases an instance runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Case {
    Only,
    Params(Combination),
    Trial(TrialName),
    /// Runs no case, but compares the values that the other instances of its case returned.
    Agreement,
}

/// One value for each of a test's parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    /// For each parameter, the index of the chosen value in its list.
    pub positions: Vec<usize>,
    /// The [`fingerprint`](super::fingerprint) of the chosen values.
    pub picked: u64,
    /// The fingerprint of all values of all parameters.
    pub lists: u64,
}

impl Instance {
    /// The estimated duration of a test that has no recorded time.
    pub const DEFAULT_COST: Duration = Duration::from_millis(50);

    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// Returns the name that libtest would give the test, without the instance's own segments.
    pub fn base_name(&self) -> &str {
        &self.name()[..self.base_length]
    }

    /// Returns the name without its segments for ranks, variant and device.
    pub fn case_name(&self) -> &str {
        &self.name()[..self.case_length]
    }

    pub fn is_agreement(&self) -> bool {
        matches!(self.case, Case::Agreement)
    }

    /// Returns the name without its device segment, which may differ between machines.
    pub fn stem(&self) -> &str {
        match self.placement {
            Some(_) => self.name().rsplit_once("::").expect("it has that part").0,
            None => self.name(),
        }
    }

    /// For an instance on one device model, returns the name that the test has when no model is
    /// known, as on a machine without GPUs.
    pub fn name_without_model(&self) -> Option<String> {
        let Some(Placement::Model(_)) = self.placement else { return None };
        let also_cpu = self.spec.gpu.as_ref().is_some_and(|gpu| gpu.also_cpu);
        Some([self.stem(), if also_cpu { "::gpu" } else { "" }].concat())
    }

    /// Returns the name segments for the instance's types, parameter values and listed ranks.
    pub fn case_names(&self) -> Vec<&str> {
        let mut parts = Vec::from_iter(self.stem()[self.base_length..].split("::").skip(1));
        parts.pop_if(|_| self.variant.is_some() || self.is_agreement());
        parts
    }

    /// Returns the path of the test function's module, which is empty at the crate root.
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

    /// Estimates how long the instance will run.
    pub fn cost(&self) -> Duration {
        match self.last_time {
            Some(time) => time.clamp(Duration::from_millis(1), Duration::from_secs(86_400)),
            None if self.spec.is_whole => Duration::from_secs(10),
            None => Self::DEFAULT_COST,
        }
    }

    pub fn is_ignored(&self) -> bool {
        self.spec.ignored || matches!(self.case, Case::Trial(TrialName { ignored: true, .. }))
    }

    /// Returns whether `filter` is the instance's full name, its test's name, or a prefix between
    /// the two that ends at a `::`.
    pub fn is_named(&self, filter: &str) -> bool {
        (filter.len() >= self.base_length && after_path(self.name(), filter).is_some())
            || self.name_without_model().is_some_and(|name| name == filter)
    }

    /// Returns the instance's tags: those from attributes, `gpu` and `mpi` if they apply, and the
    /// names of its types, values, variant and device.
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
