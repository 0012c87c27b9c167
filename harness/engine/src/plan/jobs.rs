//! The plan: for each selected instance, either a job to run or an outcome that is known in
//! advance, such as a skip.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::conditions::{Evaluator, NoJob};
use super::planner::Planner;
use super::{Error, Selection};
use crate::machine::Machine;
use crate::model::{
    BinaryId, ById, ByLease, Device, GroupId, JobId, Manifest, Needs, Outcome, Place, Text,
};
use crate::options::BinaryOptions;
use crate::pattern::Pattern;

/// The selected instances, and what will happen to each on this machine.
pub struct Plan {
    pub selection: Selection,
    pub(crate) jobs: ById<JobId, Planned>,
    /// The distinct needs of all jobs. Jobs in the same group can share a worker.
    pub groups: ById<GroupId, Needs>,
    pub(crate) unknown_facts: Vec<UnknownFact>,
}

/// What will happen to one instance.
pub(crate) enum Planned {
    /// The outcome is known without running the test.
    Settled(Outcome),
    Run(Arc<Job>),
}

/// A name in a `when` condition that is no known fact for its test. It becomes an error unless some
/// provider's devices turn out to have that fact.
pub(crate) struct UnknownFact {
    pub(crate) binary: BinaryId,
    pub(crate) name: String,
    /// Whether the `when` is in a configuration entry, which may be meant for other binaries too.
    pub(crate) is_in_entry: bool,
    pub(crate) error: Error,
}

/// How to run an instance. Instances with the same attributes share one `Job`.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub group: GroupId,
    pub(crate) ranks: Option<u32>,
    pub(crate) main_thread: bool,
    pub(crate) timeouts: ByLease<Option<Duration>>,
    pub(super) retries: ByLease<u32>,
    pub(super) tolerance_scales: ByLease<f64>,
    pub(crate) xfails: ByLease<PlannedXfail>,
    /// The indices of the instance's attributes that apply on none of its possible leases.
    pub(crate) unapplied: Vec<usize>,
}

/// An expected failure, with its `matches` pattern parsed.
#[derive(Clone, Default)]
pub(crate) struct PlannedXfail {
    pub reason: Option<Text>,
    pub matches: Option<Arc<Pattern>>,
    pub(crate) may_pass: bool,
    /// The place of the `[[xfail]]` entry, or `None` for an `#[xfail]` attribute.
    pub(crate) entry: Option<Place>,
}

impl std::fmt::Display for PlannedXfail {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.entry {
            Some(Place { file, line, .. }) => write!(f, "the `[[xfail]]` at {file}:{line}"),
            None => f.write_str("`#[xfail]`"),
        }
    }
}

impl Job {
    pub(crate) fn timeout(&self, lease: &[Device]) -> Option<Duration> {
        *self.timeouts.nearest(lease)?
    }

    pub(crate) fn retries(&self, lease: &[Device]) -> u32 {
        self.retries.nearest(lease).copied().unwrap_or(0)
    }

    pub(crate) fn tolerance_scale(&self, lease: &[Device]) -> f64 {
        self.tolerance_scales.nearest(lease).copied().unwrap_or(1.0)
    }

    /// Whether the job has retries on at least one possible lease.
    pub(crate) fn may_retry(&self) -> bool {
        self.retries.all().any(|&retries| retries > 0)
    }

    /// Keeps those of `devices` that differ from every device of `lease` in which expected failures
    /// apply.
    pub(crate) fn unlike(&self, lease: &[Device], mut devices: Vec<Device>) -> Vec<Device> {
        devices.retain(|device| lease.iter().all(|own| self.xfails.tells_apart(own, device)));
        devices
    }
}

impl Plan {
    /// Creates a plan with no jobs yet. Call `add` for each binary, in the order of their ids.
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            jobs: ById::default(),
            groups: ById::default(),
            unknown_facts: Vec::new(),
        }
    }

    /// Plans the selected instances of one binary.
    pub fn add(
        &mut self,
        id: BinaryId,
        manifest: &Manifest,
        options: &BinaryOptions,
        machine: &mut Machine,
    ) -> Result<(), Error> {
        let evaluator = Evaluator::new(manifest, machine);
        let mut planner = Planner::new(&manifest.binary, options, evaluator, &mut self.groups);
        for (_, instance) in self.selection.jobs_of(id) {
            self.jobs.push(match planner.job(instance) {
                Ok(job) => Planned::Run(job),
                Err(NoJob::Settled(outcome)) => Planned::Settled(outcome),
                Err(NoJob::Invalid(error)) => return Err(error),
            });
        }
        self.unknown_facts.append(&mut planner.evaluator.unknown);
        Ok(())
    }

    /// Builds a plan for `--bisect` that runs `jobs` in the given order, each after its
    /// dependencies, and without retries. Also returns a map from the new job ids to the ids in
    /// this plan.
    pub(crate) fn sequence(&self, jobs: &[JobId]) -> (Self, ById<JobId, JobId>) {
        let (mut sequence, mut originals) = (Self::new(Selection::default()), ById::default());
        sequence.groups = self.groups.clone();
        let mut added = HashMap::new();
        let mut unvisited = Vec::from_iter(jobs.iter().rev().copied());
        while let Some(&job) = unvisited.last() {
            let unadded = Vec::from_iter(
                self.selection.dependencies(job).filter(|it| !added.contains_key(it)),
            );
            if !unadded.is_empty() {
                unvisited.extend(unadded.into_iter().rev());
                continue;
            }
            unvisited.pop();
            if added.contains_key(&job) {
                continue;
            }
            let Self { selection, jobs, .. } = &mut sequence;
            let awaited = selection
                .sets
                .push(self.selection.dependencies(job).map(|it| added[&it]).collect());
            selection.after.push(vec![awaited]);
            selection.instances.push(Arc::clone(&self.selection.instances[job]));
            jobs.push(match &self.jobs[job] {
                Planned::Run(job) => {
                    Planned::Run(Job { retries: ByLease::default(), ..Job::clone(job) }.into())
                }
                Planned::Settled(outcome) => Planned::Settled(outcome.clone()),
            });
            added.insert(job, originals.push(job));
        }
        (sequence, originals)
    }

    pub(crate) fn job(&self, job: JobId) -> Option<&Job> {
        match &self.jobs[job] {
            Planned::Run(job) => Some(job),
            Planned::Settled(_) => None,
        }
    }
}
