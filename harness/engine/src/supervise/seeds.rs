//! Which attempts a seed has had a part in: those that asked for it, and those of the tests that depend on them.

use std::collections::HashMap;

use crate::model::{JobId, Seed, SetId};
use crate::plan::Plan;

#[derive(Default)]
pub(super) struct Seeds {
    of_jobs: HashMap<JobId, Seed>,
    /// A set is looked through once, when all its jobs have their results.
    of_sets: HashMap<SetId, Option<Seed>>,
}

impl Seeds {
    /// For an attempt that has ended.
    pub(super) fn of_attempt(&mut self, plan: &Plan, job: JobId, has_asked: bool) -> Option<Seed> {
        let (selection, Self { of_jobs, of_sets }) = (&plan.selection, self);
        if !has_asked && selection.after[job].is_empty() {
            return None;
        }
        let instance = &selection.instances[job];
        let of_set = |&set: &SetId| {
            *of_sets.entry(set).or_insert_with(|| {
                selection.sets[set].iter().find_map(|it| of_jobs.get(it).copied())
            })
        };
        let seed = match has_asked {
            true => Seed::new(instance.run_seed, instance.case_name()),
            false => selection.after[job]
                .iter()
                .find_map(of_set)
                .or_else(|| selection.produced.iter().find_map(|it| it.seed))?,
        };
        of_jobs.insert(job, seed);
        Some(seed)
    }
}
