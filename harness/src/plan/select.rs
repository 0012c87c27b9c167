//! Which instances a run is about, and in what order.

use std::collections::HashSet;
use std::sync::Arc;

use super::Error;
use super::depends::Graph;
use super::filter::{Exclusion, Filters, candidates, unknown_names};
use super::jobs::condition;
use super::shard::{self, Member};
use crate::machine::Catalog;
use crate::model::{ById, Instance, JobId, Manifest, Outcome, SetId, Shard};
use crate::options::SelectOptions;
use crate::text::fixed_hash;

pub(crate) struct Selection {
    /// In the order of the run.
    pub(crate) instances: ById<JobId, Arc<Instance>>,
    /// For each instance, the sets whose members must all pass first.
    pub(crate) after: ById<JobId, Vec<SetId>>,
    pub(crate) sets: ById<SetId, Vec<JobId>>,
    /// Those that only their name leaves out may be missing here, but are in `filtered_out`.
    pub(crate) left_out: Vec<(Instance, Exclusion)>,
    pub(crate) filtered_out: usize,
    pub(crate) shard: Shard,
    /// Stands for what all shards together run, and how it is split among them.
    pub(crate) digest: u64,
    /// Set if the order is shuffled.
    pub(crate) seed: Option<u64>,
    pub(crate) warnings: Vec<String>,
}

impl Selection {
    /// `failed` holds the names that `--rerun-failed` asks for.
    pub(crate) fn new(
        manifest: &Manifest,
        catalog: &Catalog,
        options: &SelectOptions,
        failed: Option<&HashSet<String>>,
    ) -> Result<Self, Error> {
        // A mistake is an error on every machine, and whatever is selected.
        for quoted in manifest.specs.iter().flat_map(|spec| spec.conditions()) {
            condition(catalog, quoted)?;
        }
        let (mut all, counted) = candidates(manifest, options);
        let graph = Graph::resolve(&all)?;
        let filters = Filters { options, failed };
        let mut out = filters.apply(&all, &graph);
        let mut warnings = filters.keep_unlisted(manifest, &all, &mut out);
        let mut order = sorted(&all, &out)?;
        let digest = keep_shard(&all, &graph, options, &mut order, &mut out);
        if let Some(seed) = options.seed {
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
        }
        settle_the_unsupported(&mut all, &graph, &order, &out);
        warnings.extend(unknown_names(&all, options));
        let filtered_out = counted + all.len() - order.len();

        let mut all: Vec<Option<Instance>> = all.into_iter().map(Some).collect();
        let instances = order.iter().filter_map(|&i| all[i].take()).map(Arc::new).collect();
        Ok(Self {
            instances,
            after: order.iter().map(|&instance| graph.awaited_by(instance).to_vec()).collect(),
            sets: as_jobs(&graph, &order, all.len()),
            left_out: all.into_iter().zip(out).filter_map(|(i, why)| i.zip(why)).collect(),
            filtered_out,
            shard: options.shard,
            digest,
            seed: options.seed,
            warnings,
        })
    }

    /// The jobs that must pass before this one.
    pub(crate) fn dependencies(&self, job: JobId) -> impl Iterator<Item = JobId> {
        self.after[job].iter().flat_map(|&set| &self.sets[set]).copied()
    }
}

/// The positions of the selected instances, by name.
fn sorted(all: &[Instance], out: &[Option<Exclusion>]) -> Result<Vec<usize>, Error> {
    let selected = (0..all.len()).filter(|&position| out[position].is_none());
    let mut named: Vec<(&str, usize)> = selected.map(|i| (all[i].name(), i)).collect();
    named.sort_unstable_by(|a, b| a.0.cmp(b.0));
    if let Some([(name, a), (_, b)]) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let (a, b) = (&all[*a].place, &all[*b].place);
        let (first, second) = (a.min(b).clone(), a.max(b).clone());
        return Err(Error::SameName { name: (*name).to_owned(), first, second });
    }
    Ok(named.into_iter().map(|(_, position)| position).collect())
}

/// Leaves out the instances of other shards, and gives the digest.
fn keep_shard(
    all: &[Instance],
    graph: &Graph,
    options: &SelectOptions,
    order: &mut Vec<usize>,
    out: &mut [Option<Exclusion>],
) -> u64 {
    let Some(first) = all.first().filter(|_| options.shard != Shard::WHOLE) else { return 0 };
    let leaders = graph.leaders(all);
    let member = |&i: &usize| Member { name: all[i].name(), leader: all[leaders[i]].name() };
    let members: Vec<_> = order.iter().map(member).collect();
    let shards =
        shard::assign(&members, options.shard.total, &first.id.binary, options.timings.as_ref());
    let mut digest = 0u64;
    for (&position, shard) in order.iter().zip(shards) {
        digest = digest.wrapping_add(fixed_hash(&format!("{} {shard}", all[position].name())));
        if !options.shard.contains(shard) {
            out[position] = Some(Exclusion::Shard(shard));
        }
    }
    order.retain(|&position| out[position].is_none());
    digest
}

/// Makes a skip of each instance that has a dependency which was left out.
fn settle_the_unsupported(
    all: &mut [Instance],
    graph: &Graph,
    order: &[usize],
    out: &[Option<Exclusion>],
) {
    if graph.is_empty() {
        return;
    }
    let gap = |set: &Vec<usize>| {
        let (member, why) = set.iter().find_map(|&member| Some((member, out[member]?)))?;
        Some(format!("needs {}, which is left out: {why}", all[member].name()))
    };
    let gaps: ById<SetId, Option<String>> = graph.sets.iter().map(gap).collect();
    for &dependent in order {
        if let Some(reason) = graph.awaited_by(dependent).iter().find_map(|&set| gaps[set].as_ref())
        {
            all[dependent].settled.get_or_insert(Box::new(Outcome::unable(reason)));
        }
    }
}

/// The selected members of each set.
fn as_jobs(graph: &Graph, order: &[usize], count: usize) -> ById<SetId, Vec<JobId>> {
    if graph.is_empty() {
        return ById::default();
    }
    let mut jobs = vec![None; count];
    for (job, &instance) in order.iter().enumerate() {
        jobs[instance] = Some(JobId(job));
    }
    graph.sets.iter().map(|set| set.iter().filter_map(|&member| jobs[member]).collect()).collect()
}
