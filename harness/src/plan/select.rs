//! Which instances a run is about, and in what order.

use std::collections::{HashMap, HashSet};

use super::depends::Edges;
use super::filter::{Exclusion, Filters, candidates, unknown_names};
use super::shard::{self, Member, Timings};
use super::{Cases, Error, Instance};
use crate::cli::Shard;
use crate::outcome::Outcome;
use crate::settings::Settings;
use crate::text::fixed_hash;

pub(crate) struct Selection {
    /// In the order of the run.
    pub(crate) instances: Vec<Instance>,
    /// For each instance, the positions of those that must pass first.
    pub(crate) after: Vec<Vec<usize>>,
    /// Those that only their name leaves out may be missing here, but are in `filtered_out`.
    pub(crate) left_out: Vec<(Instance, Exclusion)>,
    pub(crate) filtered_out: usize,
    /// Stands for what all shards together run, and how it is split among them.
    pub(crate) digest: u64,
    pub(crate) warnings: Vec<String>,
}

impl Selection {
    /// `cases` lists those of the test at a position in `TESTS`. `failed` holds the names that `--rerun-failed` asks for.
    pub(crate) fn new(
        cases: &mut dyn FnMut(usize) -> Result<Cases, String>,
        settings: &Settings,
        failed: Option<&HashSet<String>>,
    ) -> Result<Self, Error> {
        let (mut all, counted) = candidates(cases, &settings.flags)?;
        let edges = Edges::resolve(&all)?;
        let mut out = Filters { settings, failed }.apply(&all, &edges);
        let mut order = sorted(&all, &out)?;
        let digest = keep_shard(&all, &edges, settings, &mut order, &mut out)?;
        if let Some(seed) = settings.seed {
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
        }
        let after = positions_of_dependencies(&mut all, &edges, &order, &out);
        let warnings = unknown_names(&all, settings);
        let filtered_out = counted + all.len() - order.len();
        let instances = order.iter().map(|&position| all[position].clone()).collect();
        let left_out = all.into_iter().zip(out).filter_map(|(i, out)| Some((i, out?))).collect();
        Ok(Self { instances, after, left_out, filtered_out, digest, warnings })
    }
}

/// The positions of the selected instances, by name.
fn sorted(all: &[Instance], out: &[Option<Exclusion>]) -> Result<Vec<usize>, Error> {
    let selected = (0..all.len()).filter(|&position| out[position].is_none());
    let mut named: Vec<(&str, usize)> = selected.map(|i| (&*all[i].name, i)).collect();
    named.sort_unstable_by(|a, b| a.0.cmp(b.0));
    if let Some([(name, a), (_, b)]) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let (a, b) = (all[*a].place(), all[*b].place());
        let (first, second) = (a.min(b), a.max(b));
        return Err(Error::SameName { name: (*name).to_owned(), first, second });
    }
    Ok(named.into_iter().map(|(_, position)| position).collect())
}

/// Leaves out the instances of other shards, and gives the digest.
fn keep_shard(
    all: &[Instance],
    edges: &Edges,
    settings: &Settings,
    order: &mut Vec<usize>,
    out: &mut [Option<Exclusion>],
) -> Result<u64, Error> {
    let timings = settings.flags.timings.as_deref().map(Timings::read).transpose()?;
    if settings.shard == Shard::WHOLE {
        return Ok(0);
    }
    let leaders = edges.leaders(all);
    let member = |&i: &usize| Member { name: &all[i].name, leader: &all[leaders[i]].name };
    let members: Vec<_> = order.iter().map(member).collect();
    let shards =
        shard::assign(&members, settings.shard.total, &settings.target.id(), timings.as_ref());
    let mut digest = 0u64;
    for (&position, shard) in order.iter().zip(shards) {
        digest = digest.wrapping_add(fixed_hash(&format!("{} {shard}", all[position].name)));
        if !settings.shard.contains(shard) {
            out[position] = Some(Exclusion::Shard(shard));
        }
    }
    order.retain(|&position| out[position].is_none());
    Ok(digest)
}

/// Also settles the instances whose dependency was left out.
fn positions_of_dependencies(
    all: &mut [Instance],
    edges: &Edges,
    order: &[usize],
    out: &[Option<Exclusion>],
) -> Vec<Vec<usize>> {
    let mut after = vec![Vec::new(); order.len()];
    if edges.is_empty() {
        return after;
    }
    let in_run: HashMap<usize, usize> =
        order.iter().enumerate().map(|(new, &old)| (old, new)).collect();
    for (&dependent, after) in order.iter().zip(&mut after) {
        for &dependency in edges.of(dependent) {
            match out[dependency] {
                None => after.push(in_run[&dependency]),
                Some(why) => {
                    let reason =
                        format!("needs {}, which is left out: {why}", all[dependency].name);
                    all[dependent].settled.get_or_insert(Box::new(Outcome::unable(reason)));
                }
            }
        }
    }
    after
}
