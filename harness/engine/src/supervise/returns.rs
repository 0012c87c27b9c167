//! Keeps the values that the instances of an `#[agree]` test have returned, until the agreement job
//! that compares them has its result.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use super::attempt::RunningAttempt;
use crate::machine::traits_of;
use crate::model::{Device, Instance, JobId, Outcome, Returned, Sibling, Values};
use crate::plan::Plan;

pub(super) struct Returns<'a> {
    plan: &'a Plan,
    /// The instances that an agreement waits for.
    awaited: HashSet<JobId>,
    held: HashMap<JobId, Held>,
}

/// What one instance has returned over all its runs. Dropping it deletes the files.
struct Held {
    sibling: Sibling,
    passes: u32,
    /// Whether any passing run returned no values from any rank.
    lacks_values: bool,
    /// The scratch directories that hold the files with the values.
    directories: Vec<PathBuf>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.directories.iter().for_each(|directory| drop(fs::remove_dir_all(directory)));
    }
}

impl<'a> Returns<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let (selection, mut awaited) = (&plan.selection, HashSet::new());
        for (job, _) in selection
            .instances
            .entries()
            .filter(|(_, it)| !selection.sets.is_empty() && it.is_agreement())
        {
            awaited.extend(selection.dependencies(job));
        }
        Self { plan, awaited, held: HashMap::new() }
    }

    fn entry(&mut self, job: JobId) -> &mut Held {
        let name = self.plan.selection.instances[job].name().to_owned();
        let sibling = Sibling { name, outcome: Outcome::Passed, returned: None };
        self.held.entry(job).or_insert(Held {
            sibling,
            passes: 0,
            lacks_values: false,
            directories: Vec::new(),
        })
    }

    /// Stores the values of an attempt that has passed. Returns whether this took ownership of the
    /// attempt's scratch directory, which the caller must then leave in place.
    pub(super) fn add(
        &mut self,
        attempt: &RunningAttempt,
        lease: &[Device],
        scratch: Option<&PathBuf>,
    ) -> bool {
        let (job, plan) = (attempt.ticket.job, self.plan);
        let (instance, planned) =
            (&plan.selection.instances[job], plan.job(job).expect("it has run"));
        let Held { sibling, passes, lacks_values, directories } = self.entry(job);
        *passes += 1;
        *lacks_values |= attempt.accounts().all(|it| it.values.is_none() && !it.has_same_values);
        let returned = sibling.returned.get_or_insert_with(|| Returned {
            place: instance.place.to_string(),
            traits: traits(instance, planned.ranks, lease),
            tolerance_scale: planned.tolerance_scale(lease),
            values: Vec::new(),
        });
        // A later run may be on a device with a looser tolerance.
        returned.tolerance_scale = returned.tolerance_scale.max(planned.tolerance_scale(lease));
        // A later run reports values only if they differ from the first run's. One such run is
        // enough to show the difference, so no more are stored.
        let known = returned.values.len();
        if returned.values.first().map(|it| it.run) == returned.values.last().map(|it| it.run) {
            let values = attempt.accounts().filter_map(|account| account.values.as_deref());
            returned.values.extend(values.map(|it| Values { run: *passes, ..it.clone() }));
        }
        let has_added = returned.values.len() > known;
        directories.extend(scratch.filter(|_| has_added).cloned());
        has_added
    }

    /// Returns the values to send with a job. An agreement gets the instances that it compares, and
    /// an instance gets what it returned in its earlier runs.
    pub(super) fn siblings(&self, job: JobId) -> Vec<Sibling> {
        let selection = &self.plan.selection;
        let held = |job| Some(self.held.get(&job)?.sibling.clone());
        match &selection.instances[job] {
            instance if !instance.spec.agrees => Vec::new(),
            instance if !instance.is_agreement() => Vec::from_iter(held(job)),
            agreement => {
                let earlier =
                    selection.produced.iter().filter(|it| it.case == agreement.case_name());
                let earlier = earlier.map(|it| Sibling {
                    name: it.name.clone(),
                    outcome: it.outcome.clone(),
                    returned: it.returned.as_deref().cloned(),
                });
                Vec::from_iter(earlier.chain(selection.dependencies(job).filter_map(held)))
            }
        }
    }

    /// Returns the names of the instances that have values for the agreement to compare.
    pub(super) fn compared(&self, job: JobId) -> Vec<String> {
        self.siblings(job)
            .into_iter()
            .filter(|it| it.returned.is_some())
            .map(|it| it.name)
            .collect()
    }

    /// Records an instance's final outcome. Returns its values if it passed and returned values in
    /// every run.
    pub(super) fn close(&mut self, job: JobId, outcome: &Outcome) -> Option<Box<Returned>> {
        let Held { sibling, lacks_values, .. } = self.entry(job);
        sibling.outcome = outcome.clone();
        sibling.returned.take_if(|_| *outcome != Outcome::Passed || *lacks_values);
        sibling.returned.clone().map(Box::new)
    }

    /// Deletes the files that are no longer needed. Call this after the reports have seen the job's
    /// result.
    pub(super) fn release(&mut self, job: JobId) {
        let selection = &self.plan.selection;
        if selection.instances[job].is_agreement() {
            selection.dependencies(job).for_each(|instance| drop(self.held.remove(&instance)));
        } else if !self.awaited.contains(&job) {
            self.held.remove(&job);
        }
    }
}

/// Returns the properties that the instance may share with others, such as its variant, its number
/// of ranks and its kind of device.
fn traits(instance: &Instance, ranks: Option<u32>, lease: &[Device]) -> Vec<String> {
    let mut traits =
        Vec::from_iter(instance.variant.as_ref().map(|it| format!("variant {}", it.name)));
    traits.extend(ranks.map(|count| crate::text::count(count as usize, "rank")));
    traits.extend(ranks.filter(|&count| count > 1).map(|_| "several ranks".into()));
    traits.push(if lease.is_empty() { "no device" } else { "a device" }.into());
    traits.extend(traits_of(lease));
    traits
}
