//! Selects and orders the instances of a run: expands the tests, and applies the configuration's
//! rules, the filters and sharding.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Error;
use super::check::Checker;
use super::conditions::Evaluator;
use super::depends::Graph;
use super::filter::{
    EarlierOutcome, Exclusion, Filters, Rerun, candidates, dependencies, likely_mistakes,
    should_expand_models, unknown_names,
};
use super::rules::{self, Matcher, Matches};
use super::shard::{self, Member};
use crate::machine::Machine;
use crate::model::expand::multiply;
use crate::model::{
    BinaryId, ById, Cases, Instance, JobId, Manifest, Outcome, Produced, SetId, Shard, Test,
};
use crate::options::{Config, SelectOptions};
use crate::text::fixed_hash;

const PASSED: Option<Exclusion> = Some(Exclusion::Ran(EarlierOutcome::Passed));

/// The inputs for selecting the tests of one binary.
pub struct Input<'a> {
    pub manifest: &'a Manifest,
    /// Queried only for the models of `#[gpu(each)]`, and for the `when` of a structural entry.
    pub machine: &'a mut Machine,
    pub config: &'a Config,
    pub rerun: Option<Rerun>,
    /// The seed for shuffling this binary's tests, unless the whole run has a shuffle seed.
    pub shuffle_seed: Option<u64>,
    /// Each test's duration in the binary's last run, in seconds, by name.
    pub(crate) last_times: BTreeMap<String, f64>,
    /// The stored results of tests that have run separately, by name. These tests do not run again
    /// as dependencies.
    pub(crate) produced: BTreeMap<String, Produced>,
}

/// The selected instances of all binaries, with their order and dependencies.
#[derive(Default)]
pub struct Selection {
    /// The selected instances in run order, grouped by binary.
    pub(crate) instances: ById<JobId, Arc<Instance>>,
    /// For each instance, the sets whose members must all pass first.
    pub after: ById<JobId, Vec<SetId>>,
    pub(crate) sets: ById<SetId, Vec<JobId>>,
    pub parts: ById<BinaryId, Part>,
    pub(crate) filtered_out: usize,
    pub shard: Shard,
    /// Set if the order is shuffled.
    pub shuffle_seed: Option<u64>,
    /// The stored results of dependencies that have run separately.
    pub(crate) produced: Vec<Produced>,
    pub(crate) warnings: Vec<String>,
    /// The entries of the configuration that match no test.
    pub(crate) stale: Vec<String>,
    /// Errors from earlier runs that this rerun cannot clear, because it leaves out some of their
    /// tests.
    pub(crate) standing_errors: Vec<(BinaryId, String)>,
}

/// One binary's part of a selection.
pub struct Part {
    jobs: Range<usize>,
    /// The instances that are not selected, each with the reason. Those that only a name filter
    /// rejects may be missing here, but are counted in `Selection::filtered_out`.
    pub left_out: Vec<(Instance, Exclusion)>,
    /// A hash of the instances of all shards and of their assignment to shards. Shards that split
    /// the same tests in the same way have the same digest.
    pub digest: u64,
    /// The number of instances in each shard. Empty if the run is not sharded.
    pub sizes: Vec<u32>,
}

/// One binary's selection while it is being built. Instances are identified by their index in
/// `all`.
struct Draft<'a> {
    input: Input<'a>,
    all: Vec<Instance>,
    /// The number of instances that the name filters rejected early, and that are not in `all`.
    counted: usize,
    /// For each configuration entry, whether it matches an instance.
    matched: Vec<bool>,
    graph: Graph,
    /// For each instance, the reason to leave it out, or `None` if it is selected.
    exclusions: Vec<Option<Exclusion>>,
    /// The indices of the selected instances, sorted by name.
    order: Vec<usize>,
    digest: u64,
    sizes: Vec<u32>,
}

impl<'a> Draft<'a> {
    fn new(
        binary: BinaryId,
        input: Input<'a>,
        options: &SelectOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let Input { manifest, config, .. } = input;
        let mut checker = Checker::new(manifest, input.machine.catalog(), config);
        checker.check_manifest()?;
        let mut rules = Matcher::new(config, checker);
        let (mut all, counted) = candidates(binary, manifest, config, options);
        rules.apply_structural(&mut all, input.machine)?;
        multiply(&mut all);
        let (mut evaluator, dependencies) =
            (Evaluator::new(manifest, input.machine), dependencies(manifest, config));
        for instance in Vec::from_iter(
            all.extract_if(.., |it| should_expand_models(it, &dependencies, options)),
        ) {
            let mut with_rules = [instance.clone()];
            rules.apply_others(&mut with_rules)?;
            all.extend(evaluator.for_each_model(instance, &with_rules[0])?);
        }
        rules.apply_others(&mut all)?;
        let graph = Graph::resolve(&all)?;
        let filters = Filters {
            options,
            config: input.config,
            due: input.rerun.as_ref().map(|rerun| &rerun.due),
            produced: &input.produced,
        };
        let mut exclusions = filters.apply(&all, &graph);
        warnings.extend(filters.keep_unlisted(&all, &mut exclusions));
        Ok(Self {
            input,
            order: sorted(&all, &exclusions)?,
            all,
            counted,
            matched: rules.matched,
            graph,
            exclusions,
            digest: 0,
            sizes: Vec::new(),
        })
    }

    fn matches(&self) -> Matches<'_> {
        let Self { input: Input { manifest, config, .. }, matched, all, .. } = self;
        Matches { binary: &manifest.binary.id, config, matched, instances: all }
    }
}

impl Selection {
    pub fn new(inputs: Vec<Input>, options: &SelectOptions) -> Result<Self, Error> {
        let mut selection =
            Self { shard: options.shard, shuffle_seed: options.shuffle_seed, ..Self::default() };
        let draft =
            |(binary, input)| Draft::new(BinaryId(binary), input, options, &mut selection.warnings);
        let mut drafts: Vec<Draft> =
            inputs.into_iter().enumerate().map(draft).collect::<Result<_, _>>()?;

        let all =
            drafts.iter().flat_map(|draft| draft.all.iter().map(|it| (it, draft.input.config)));
        selection.warnings.extend(likely_mistakes(all.clone(), options));
        for name in unknown_names(all, options) {
            if options.has_all_binaries {
                return Err(Error::Unknown(name));
            }
            selection.warnings.push(format!("no test in this binary has the {name}"));
        }
        // A test whose cases could not be listed may be the one that an entry is for.
        let is_unlisted = |test: &Test| matches!(test.cases, Cases::Failed(_));
        let has_rules = drafts.iter().any(|draft| !draft.matched.is_empty());
        if has_rules
            && rules::looks_for_stale(options)
            && !drafts.iter().flat_map(|draft| draft.input.manifest.tests.iter()).any(is_unlisted)
        {
            selection.stale =
                rules::stale(&Vec::from_iter(drafts.iter().map(Draft::matches)), options);
        }
        if options.shard != Shard::WHOLE {
            keep_shard(&mut drafts, options);
        }
        drafts.into_iter().for_each(|draft| selection.append(draft, options.run_seed));
        Ok(selection)
    }

    /// Puts a binary's selected instances in their final order, and adds them to the selection as
    /// jobs.
    fn append(&mut self, draft: Draft, run_seed: u64) {
        let Draft { input, mut all, counted, graph, exclusions, mut order, digest, sizes, .. } =
            draft;
        if let Some(seed) = self.shuffle_seed.or(input.shuffle_seed) {
            shuffle(&mut order, seed);
        } else if !input.last_times.is_empty() {
            for instance in &mut all {
                let seconds = input.last_times.get(instance.name());
                instance.last_time = seconds.and_then(|&it| Duration::try_from_secs_f64(it).ok());
            }
        }
        skip_if_dependency_left_out(&mut all, &graph, &order, &exclusions);
        let has_run = |why: &Option<Exclusion>| {
            !input.produced.is_empty() && matches!(why, Some(Exclusion::Ran(_)))
        };
        for (instance, _) in all.iter().zip(&exclusions).filter(|(_, why)| has_run(why)) {
            self.produced.push(input.produced[instance.name()].clone());
        }
        assign_seeds(&mut all, &graph, run_seed, input.rerun.as_ref());
        for error in input.rerun.iter().flat_map(|rerun| &rerun.errors) {
            let owed: HashSet<&str> = error.tests.iter().map(String::as_str).collect();
            let is_left_out =
                |why: &Option<Exclusion>| !matches!(why, None | Some(Exclusion::Shard(_)));
            if let Some((it, _)) = all
                .iter()
                .zip(&exclusions)
                .find(|(it, why)| is_left_out(why) && owed.contains(it.name()))
            {
                let text = format!(
                    "an error from an earlier run still fails this one, until {} has run again: {}",
                    it.name(),
                    error.text
                );
                self.standing_errors.push((it.binary, text));
            }
        }
        self.filtered_out += counted + all.len() - order.len();

        let (first_job, first_set) = (self.instances.len(), self.sets.len());
        self.sets.extend(as_jobs(&graph, &order, all.len(), first_job));
        let mut all: Vec<Option<Instance>> = all.into_iter().map(Some).collect();
        self.instances.extend(order.iter().filter_map(|&i| all[i].take()).map(Arc::new));
        self.after.extend(order.iter().map(|&instance| match graph.awaited_by(instance) {
            [] => Vec::new(),
            sets => sets.iter().map(|set| SetId(first_set + set.0)).collect(),
        }));
        self.parts.push(Part {
            jobs: first_job..self.instances.len(),
            left_out: all.into_iter().zip(exclusions).filter_map(|(i, why)| i.zip(why)).collect(),
            digest,
            sizes,
        });
    }

    pub(crate) fn jobs_of(&self, binary: BinaryId) -> impl Iterator<Item = (JobId, &Instance)> {
        self.parts[binary].jobs.clone().map(|job| (JobId(job), &*self.instances[JobId(job)]))
    }

    pub fn left_out(&self) -> impl Iterator<Item = &(Instance, Exclusion)> {
        self.parts.iter().flat_map(|part| &part.left_out)
    }

    /// Returns the jobs that must pass before `job` can start.
    pub fn dependencies(&self, job: JobId) -> impl Iterator<Item = JobId> {
        self.after[job].iter().flat_map(|&set| &self.sets[set]).copied()
    }
}

/// Shuffles deterministically. The items must be sorted by name for a seed to reproduce a run's
/// order.
pub(crate) fn shuffle<T>(by_name: &mut [T], seed: u64) {
    fastrand::Rng::with_seed(seed).shuffle(by_name);
}

/// Returns the indices of the selected instances, sorted by name. Fails if two have the same name.
fn sorted(all: &[Instance], exclusions: &[Option<Exclusion>]) -> Result<Vec<usize>, Error> {
    let selected = (0..all.len()).filter(|&position| exclusions[position].is_none());
    let mut named: Vec<(&str, usize)> = selected.map(|i| (all[i].name(), i)).collect();
    named.sort_unstable_by(|a, b| a.0.cmp(b.0));
    if let Some([(name, a), (_, b)]) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let (a, b) = (&all[*a].place, &all[*b].place);
        let (first, second) = (a.min(b).clone(), a.max(b).clone());
        return Err(Error::SameName { name: (*name).to_owned(), first, second });
    }
    Ok(named.into_iter().map(|(_, position)| position).collect())
}

/// Leaves out the instances of other shards.
fn keep_shard(drafts: &mut [Draft], options: &SelectOptions) {
    let members =
        Vec::from_iter(drafts.iter().map(|Draft { input, all, graph, order, .. }| {
            let leaders = graph.leaders(all);
            let member = |&i: &usize| Member {
                name: all[i].stem(),
                leader: all[leaders[i]].stem(),
                has_parts: all[i].placement.is_some(),
            };
            (&input.manifest.binary, order.iter().map(member).collect())
        }));
    let shards = shard::assign(&members, options.shard.total, options.timings.as_ref());

    for (Draft { all, exclusions, order, digest, sizes, .. }, shards) in
        drafts.iter_mut().zip(shards)
    {
        sizes.resize(options.shard.total as usize, 0);
        // Hash each name once, without its device suffix, so that machines with different GPU
        // models get the same digest.
        let mut stems = HashSet::new();
        for (&position, shard) in order.iter().zip(shards) {
            let instance = &all[position];
            if instance.placement.is_none() || stems.insert(instance.stem()) {
                *digest = digest.wrapping_add(fixed_hash(&format!("{} {shard}", instance.stem())));
            }
            sizes[shard as usize - 1] += 1;
            if !options.shard.contains(shard) {
                exclusions[position] = Some(Exclusion::Shard(shard));
            }
        }
        order.retain(|&position| exclusions[position].is_none());
    }
}

/// Sets each instance's run seed. In a rerun, a test gets the seed with which it failed, and so do
/// all tests that are connected to it by dependencies.
fn assign_seeds(all: &mut [Instance], graph: &Graph, run_seed: u64, rerun: Option<&Rerun>) {
    if run_seed != 0 {
        all.iter_mut().for_each(|instance| instance.run_seed = run_seed);
    }
    let Some(Rerun { seeds, .. }) = rerun.filter(|rerun| !rerun.seeds.is_empty()) else { return };
    let (leaders, mut by_leader) = (graph.leaders(all), vec![None; all.len()]);
    for (instance, &leader) in all.iter().zip(&leaders) {
        by_leader[leader] = by_leader[leader].or(seeds.get(instance.name()));
    }
    for (instance, &leader) in all.iter_mut().zip(&leaders) {
        instance.run_seed = by_leader[leader].copied().unwrap_or(run_seed);
    }
}

/// Skips each selected instance that has a dependency which was left out. Agreements are exempt:
/// they compare the instances that remain.
fn skip_if_dependency_left_out(
    all: &mut [Instance],
    graph: &Graph,
    order: &[usize],
    exclusions: &[Option<Exclusion>],
) {
    if graph.is_empty() {
        return;
    }
    let gap = |set: &Vec<usize>| {
        let (member, why) = set.iter().find_map(|&member| {
            Some((member, exclusions[member].filter(|&why| Some(why) != PASSED)?))
        })?;
        Some(format!("needs {}, which is left out: {why}", all[member].name()))
    };
    let gaps: ById<SetId, Option<String>> = graph.sets.iter().map(gap).collect();
    for &dependent in order {
        if let Some(reason) = graph.awaited_by(dependent).iter().find_map(|&set| gaps[set].as_ref())
            && !all[dependent].is_agreement()
        {
            all[dependent].settled.get_or_insert(Box::new(Outcome::unable(reason)));
        }
    }
}

/// Converts each dependency set to the job ids of its selected members.
fn as_jobs(graph: &Graph, order: &[usize], count: usize, first_job: usize) -> Vec<Vec<JobId>> {
    if graph.is_empty() {
        return Vec::new();
    }
    let mut jobs = vec![None; count];
    for (job, &instance) in order.iter().enumerate() {
        jobs[instance] = Some(JobId(first_job + job));
    }
    graph.sets.iter().map(|set| set.iter().filter_map(|&member| jobs[member]).collect()).collect()
}
