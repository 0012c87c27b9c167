//! Tracks which random seed to report with an attempt. A seed affects the test that asked for it,
//! and the tests that depend on that test.

use std::collections::HashMap;

use crate::model::{JobId, Seed, SetId};
use crate::plan::Plan;

#[derive(Default)]
pub(super) struct Seeds {
    of_jobs: HashMap<JobId, Seed>,
    /// Caches the seed of each dependency set. A set is searched only once all its jobs have
    /// results.
    of_sets: HashMap<SetId, Option<Seed>>,
}

impl Seeds {
    /// Returns the seed that affected a finished attempt: its own if it asked for one, and
    /// otherwise a dependency's.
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
