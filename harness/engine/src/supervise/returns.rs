//! What the instances of `#[agree]` tests have returned, from their passes until their agreement has its result.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use super::attempt::Attempt;
use crate::machine::traits_of;
use crate::model::{Device, Instance, JobId, Outcome, Returned, Sibling, Values};
use crate::plan::Plan;

pub(super) struct Returns<'a> {
    plan: &'a Plan,
    /// The instances that an agreement waits for.
    awaited: HashSet<JobId>,
    held: HashMap<JobId, Held>,
}

struct Held {
    sibling: Sibling,
    passes: u32,
    /// In one of those, no rank has returned any values.
    lacks_values: bool,
    /// The scratch directories that have its files.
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

    /// Takes the values of an attempt that has passed. Says whether it now owns the attempt's scratch directory.
    pub(super) fn add(
        &mut self,
        attempt: &Attempt,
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
        // A later run may be on a device that has been given more room.
        returned.tolerance_scale = returned.tolerance_scale.max(planned.tolerance_scale(lease));
        // A later run reports only values that have changed, and one such run is enough to show that.
        let known = returned.values.len();
        if returned.values.first().map(|it| it.run) == returned.values.last().map(|it| it.run) {
            let values = attempt.accounts().filter_map(|account| account.values.as_deref());
            returned.values.extend(values.map(|it| Values { run: *passes, ..it.clone() }));
        }
        let has_added = returned.values.len() > known;
        directories.extend(scratch.filter(|_| has_added).cloned());
        has_added
    }

    /// For a job's call: what an agreement is to compare, or what an instance has returned in its earlier runs.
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

    /// The names of the instances whose values an agreement has.
    pub(super) fn compared(&self, job: JobId) -> Vec<String> {
        self.siblings(job)
            .into_iter()
            .filter(|it| it.returned.is_some())
            .map(|it| it.name)
            .collect()
    }

    /// For an instance that has its result. Gives what it has returned, if it has passed with values in each run.
    pub(super) fn close(&mut self, job: JobId, outcome: &Outcome) -> Option<Box<Returned>> {
        let Held { sibling, lacks_values, .. } = self.entry(job);
        sibling.outcome = outcome.clone();
        sibling.returned.take_if(|_| *outcome != Outcome::Passed || *lacks_values);
        sibling.returned.clone().map(Box::new)
    }

    /// Removes the files that nothing needs any more, now that the reports have had the job's result.
    pub(super) fn release(&mut self, job: JobId) {
        let selection = &self.plan.selection;
        if selection.instances[job].is_agreement() {
            selection.dependencies(job).for_each(|instance| drop(self.held.remove(&instance)));
        } else if !self.awaited.contains(&job) {
            self.held.remove(&job);
        }
    }
}

/// What the instance may have in common with others.
fn traits(instance: &Instance, ranks: Option<u32>, lease: &[Device]) -> Vec<String> {
    let mut traits =
        Vec::from_iter(instance.variant.as_ref().map(|it| format!("variant {}", it.name)));
    traits.extend(ranks.map(|count| crate::text::count(count as usize, "rank")));
    traits.extend(ranks.filter(|&count| count > 1).map(|_| "several ranks".into()));
    traits.push(if lease.is_empty() { "no device" } else { "a device" }.into());
    traits.extend(traits_of(lease));
    traits
}
