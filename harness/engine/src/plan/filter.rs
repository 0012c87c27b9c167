//! Applies the selection flags (name filters, `--skip`, `--tag`, `--tier` and so on) to a binary's
//! instances.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::{fmt, slice};

use super::depends::Graph;
use super::rules::looks_for_stale;
use crate::model::expand::cases;
use crate::model::{
    Attribute, BinaryId, Class, Dependency, Given, Instance, Manifest, Outcome, Produced,
};
use crate::options::{Config, SelectOptions, Tags, names_whole_job};
use crate::text::{suggestion, without_raw};

/// The reason why an instance is not selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    Name,
    Pattern,
    Variant,
    NotIgnored,
    NotFailed,
    Skip,
    ShouldPanic,
    Tag,
    Tier,
    Class,
    Shard(u32),
    /// The instance is a dependency that has already run separately, as its own CTest entry.
    Ran(EarlierOutcome),
}

/// The outcome of a dependency that has already run separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierOutcome {
    Passed,
    Skipped,
    Failed,
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Name => "its name matches no filter",
            Self::Pattern => "its name does not match --match",
            Self::Variant => "its variant is not in --variant",
            Self::NotIgnored => "it is not ignored, and --ignored is given",
            Self::NotFailed => "it has a good result, and this is a rerun",
            Self::Skip => "its name matches --skip",
            Self::ShouldPanic => "it should panic, and --exclude-should-panic is given",
            Self::Tag => "its tags do not meet --tag",
            Self::Tier => "it is not in --tier",
            Self::Class => "its class is not in --hw-classification",
            Self::Ran(EarlierOutcome::Passed) => "it has passed in its own entry",
            Self::Ran(EarlierOutcome::Skipped) => "it was skipped in its own entry",
            Self::Ran(EarlierOutcome::Failed) => "it failed in its own entry",
            Self::Shard(shard) => return write!(f, "it is in shard {shard}"),
        })
    }
}

/// Returns an instance's own tags, and the `add-tags` of every tier that contains it.
pub(crate) fn tags<'a>(instance: &'a Instance, config: &'a Config) -> Vec<&'a str> {
    let own = instance.own_tags();
    let tiers = config.tiers.values().filter(|tier| tier.contains(instance.name(), &own));
    let added = tiers.flat_map(|tier| &tier.add_tags).map(String::as_str);
    own.iter().copied().chain(added).collect()
}

/// What earlier runs of one binary have left for a rerun to do.
pub struct Rerun {
    pub(crate) due: Due,
    pub errors: Vec<StandingError>,
    /// For each failed test that used a seed: the `--seed` of the run in which it failed, by test
    /// name.
    pub(crate) seeds: HashMap<String, u64>,
}

/// An error from an earlier run. It keeps failing reruns until all of `tests` have run again
/// without such an error.
pub struct StandingError {
    pub text: String,
    pub tests: Vec<String>,
}

/// The instances that are to run again, by name.
pub(crate) enum Due {
    These(HashSet<String>),
    AllBut(HashSet<String>),
}

impl Due {
    fn contains(&self, instance: &Instance) -> bool {
        let name = instance.name();
        match self {
            Self::These(names) => {
                names.contains(name)
                    || instance.name_without_model().is_some_and(|it| names.contains(&it))
            }
            Self::AllBut(names) => !names.contains(name),
        }
    }
}

/// Whether a test's name contains the filter, with or without the `r#` of raw identifiers.
fn contains(name: &str, filter: &str) -> bool {
    // rust-analyzer asks for `m::match` where the function is `m::r#match`.
    name.contains(filter) || (name.contains('#') && without_raw(name).contains(filter))
}

/// Expands the manifest's tests to their cases. To save time, cases that the name filters reject
/// are only counted, unless a later step needs them. Returns the cases and that count.
pub(super) fn candidates(
    binary: BinaryId,
    manifest: &Manifest,
    config: &Config,
    options: &SelectOptions,
) -> (Vec<Instance>, usize) {
    // With `--tag` or `--variant`, all instances are needed to warn about a name that no test has.
    let needs_all = options.filters.is_empty()
        || options.lists_left_out
        || !options.tags.is_empty()
        || !options.variants.is_empty()
        || !options.tiers.is_empty()
        || config.rules.has_structural()
        || (!config.rules.all.is_empty() && looks_for_stale(options));
    let is_unwanted = |name: &str| match (options.exact, &*options.filters) {
        (true, [only]) => only != name,
        (exact, filters) => {
            !filters.iter().any(|f| if exact { f == name } else { contains(name, f) })
        }
    };
    cases(
        (binary, &manifest.binary.id),
        manifest,
        if needs_all { None } else { Some(&is_unwanted) },
    )
}

/// Returns every dependency that the binary's attributes or a configuration entry declare.
pub(super) fn dependencies<'a>(manifest: &'a Manifest, config: &'a Config) -> Vec<&'a Dependency> {
    let own = manifest.specs.iter().flat_map(|spec| &spec.given);
    let given =
        own.chain(config.rules.all.iter().filter(|it| it.is_structural).flat_map(|it| &it.given));
    let of = |given: &'a Given| {
        if let Attribute::DependsOn(tests) = &given.attribute { &**tests } else { &[] }
    };
    given.flat_map(of).collect()
}

/// Whether to expand a `#[gpu(each)]` instance to one instance per GPU model. That needs device
/// detection, so it is done only if the filters could select one of the results.
pub(super) fn should_expand_models(
    instance: &Instance,
    dependencies: &[&Dependency],
    options: &SelectOptions,
) -> bool {
    let SelectOptions { classes, filters, exact, is_portable, .. } = options;
    let may_pull_in = |it: &&Dependency| {
        it.path.text.rsplit("::").next() == instance.base_name().rsplit("::").next()
    };
    let may_be_named = || {
        filters.iter().any(|filter| filter.starts_with(instance.base_name()))
            || dependencies.iter().any(may_pull_in)
    };
    instance.spec.gpu.as_ref().is_some_and(|gpu| gpu.each)
        && instance.settled.is_none()
        && !is_portable
        && (classes.is_empty() || classes.contains(&instance.spec.class))
        && (!exact || filters.is_empty() || may_be_named())
}

/// The inputs for filtering one binary's instances.
pub(super) struct Filters<'a> {
    pub(super) options: &'a SelectOptions,
    pub(super) config: &'a Config,
    pub(super) due: Option<&'a Due>,
    pub(super) produced: &'a BTreeMap<String, Produced>,
}

impl Filters<'_> {
    /// Returns, for each instance, the reason to leave it out, or `None` if it is selected.
    pub(super) fn apply(&self, all: &[Instance], graph: &Graph) -> Vec<Option<Exclusion>> {
        // Check the rerun's list last. Instances that other filters reject then get the same reason
        // as in the first run, so the counts and `--deny` agree with it.
        let is_done = |instance| self.due.is_some_and(|due| !due.contains(instance));
        let exclusion = |(position, it): (usize, _)| {
            self.exclusion_by_request(it)
                .or_else(|| match Instance::is_agreement(it) {
                    true => self.exclusion_of_agreement(
                        it,
                        &graph.sets[graph.awaited_by(position)[0]],
                        all,
                    ),
                    false => self.exclusion_by_property(it),
                })
                .or_else(|| is_done(it).then_some(Exclusion::NotFailed))
        };
        let mut exclusions: Vec<_> = all.iter().enumerate().map(exclusion).collect();
        if !graph.is_empty() {
            self.pull_in_dependencies(all, graph, &mut exclusions);
        }
        exclusions
    }

    /// Handles tests whose cases or GPU models could not be listed. Their instance names are
    /// unknown, so no name filter can tell whether they are wanted.
    ///
    /// Such a test is selected, and fails, if the filters may have been aimed at it: some requested
    /// name was not found, or nothing else is selected. Otherwise it stays out, and a warning is
    /// returned for it unless `--exact` is given.
    pub(super) fn keep_unlisted(
        &self,
        all: &[Instance],
        exclusions: &mut [Option<Exclusion>],
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        let is_unlisted =
            |instance: &Instance| instance.settled.as_ref().is_some_and(|it| it.is_failure());
        if !all.iter().any(is_unlisted) {
            return warnings;
        }
        let matches_nothing =
            |filter| !all.iter().any(|it| self.names(slice::from_ref(filter), it));
        let is_missing = self.options.filters.iter().any(matches_nothing)
            || exclusions.iter().all(Option::is_some)
            || matches!(self.due, Some(Due::These(failed))
                if all.iter().filter(|it| failed.contains(it.name())).count() < failed.len());
        for (instance, why) in all.iter().zip(exclusions) {
            if is_unlisted(instance)
                && matches!(why, Some(Exclusion::Name | Exclusion::Pattern | Exclusion::NotFailed))
                && self.exclusion_by_property(instance).is_none()
            {
                if is_missing {
                    *why = None;
                } else if !self.options.exact {
                    let name = instance.name();
                    warnings.push(format!(
                        "the cases of `{name}` could not be listed, so none is selected"
                    ));
                }
            }
        }
        warnings
    }

    /// Whether any of the name filters matches the instance.
    fn names(&self, filters: &[String], instance: &Instance) -> bool {
        filters.iter().any(|filter| match self.options.exact {
            true => instance.is_named(filter),
            false => contains(instance.name(), filter),
        })
    }

    /// Applies the filters that say which tests the user asked for: names, `--match`, `--variant`
    /// and `--ignored`. A dependency of a selected test runs even if these filters reject it.
    fn exclusion_by_request(&self, instance: &Instance) -> Option<Exclusion> {
        let Self { options, .. } = self;
        let (name, is_whole) = (instance.name(), instance.spec.is_whole);
        let is_quarantine = |it: &Attribute| matches!(it, Attribute::Quarantine { .. });
        let is_ignored = || instance.is_ignored() || instance.spec.attributes().any(is_quarantine);
        let takes_filters = is_whole
            && !options
                .filters
                .iter()
                .any(|it| names_whole_job(it, instance.base_name(), options.exact));
        if !options.filters.is_empty() && !takes_filters && !self.names(&options.filters, instance)
        {
            Some(Exclusion::Name)
        } else if !options.patterns.is_empty() && !options.patterns.iter().all(|p| p.is_match(name))
        {
            Some(Exclusion::Pattern)
        } else if !self.has_variant(instance) && !instance.is_agreement() {
            Some(Exclusion::Variant)
        } else if options.only_ignored && !is_whole && !is_ignored() {
            Some(Exclusion::NotIgnored)
        } else {
            None
        }
    }

    fn has_variant(&self, instance: &Instance) -> bool {
        let variants = &self.options.variants;
        variants.is_empty() || variants.iter().any(|name| name == instance.variant_name())
    }

    /// Returns the reason, if any, why an `#[agree]` instance is left out of its agreement's
    /// comparison.
    fn exclusion_of_sibling(&self, instance: &Instance) -> Option<Exclusion> {
        self.exclusion_by_property(instance)
            .or((!self.has_variant(instance)).then_some(Exclusion::Variant))
    }

    /// Filters an agreement, the job that compares the results of `siblings`. Unless it is excluded
    /// by name, it is left out when the filters leave fewer than two siblings. `#[gpu(each)]`
    /// counts as two on any machine, because all shards must reach the same decision.
    fn exclusion_of_agreement(
        &self,
        agreement: &Instance,
        siblings: &[usize],
        all: &[Instance],
    ) -> Option<Exclusion> {
        let Self { options, config, .. } = self;
        let excludes =
            |name| config.tiers.get(name).is_none_or(|tier| tier.excludes_name(agreement.name()));
        if self.names(&options.skip, agreement) {
            return Some(Exclusion::Skip);
        } else if !options.tiers.is_empty() && options.tiers.iter().all(excludes) {
            return Some(Exclusion::Tier);
        }
        let (mut left, mut why) = (0, None);
        for sibling in siblings.iter().map(|&position| &all[position]) {
            match self.exclusion_of_sibling(sibling) {
                None => {
                    left += 1 + usize::from(sibling.spec.gpu.as_ref().is_some_and(|gpu| gpu.each))
                }
                exclusion => why = exclusion,
            }
        }
        why.filter(|_| left < 2)
    }

    /// Applies the filters that also exclude dependencies: `--skip`, `--exclude-should-panic`,
    /// `--tag`, `--tier` and the class. The class is checked last, so that the summary can count
    /// the tests which were left out only for their class.
    fn exclusion_by_property(&self, instance: &Instance) -> Option<Exclusion> {
        let Self { options, config, .. } = self;
        let has_tags = || {
            let tags = tags(instance, config);
            options.tags.iter().all(|wanted| wanted.are_met_by(&tags))
        };
        let in_tier = |name: &String| {
            config
                .tiers
                .get(name)
                .is_some_and(|tier| tier.contains(instance.name(), &instance.own_tags()))
        };
        let classes = &options.classes;
        // hwtest made up the name of a job that runs a whole binary, so only an exact match skips
        // it. The binary applies `--skip` to its own tests.
        let is_skipped = || match instance.spec.is_whole {
            true => options.skip.iter().any(|word| instance.is_named(word)),
            false => self.names(&options.skip, instance),
        };
        if !options.skip.is_empty() && is_skipped() {
            Some(Exclusion::Skip)
        } else if options.exclude_should_panic && instance.spec.should_panic.is_some() {
            Some(Exclusion::ShouldPanic)
        } else if !options.tags.is_empty() && !has_tags() {
            Some(Exclusion::Tag)
        } else if !options.tiers.is_empty() && !options.tiers.iter().any(in_tier) {
            Some(Exclusion::Tier)
        } else if !classes.is_empty() && !classes.contains(&instance.spec.class) {
            Some(Exclusion::Class)
        } else {
            None
        }
    }

    /// Selects the transitive dependencies of the selected instances, except those that have
    /// already run or that `exclusion_by_property` rejects.
    fn pull_in_dependencies(
        &self,
        all: &[Instance],
        graph: &Graph,
        exclusions: &mut [Option<Exclusion>],
    ) {
        let mut unvisited: Vec<usize> =
            (0..all.len()).filter(|&i| exclusions[i].is_none()).collect();
        let mut visited = HashSet::new();
        while let Some(dependent) = unvisited.pop() {
            let sets = graph.awaited_by(dependent).iter().filter(|&&set| visited.insert(set));
            for &dependency in sets.flat_map(|&set| &graph.sets[set]) {
                if exclusions[dependency].is_some() {
                    let earlier =
                        self.produced.get(all[dependency].name()).map(|it| match it.outcome {
                            Outcome::Passed => EarlierOutcome::Passed,
                            Outcome::Skipped { .. } => EarlierOutcome::Skipped,
                            Outcome::Failed { .. } | Outcome::Xfailed { .. } => {
                                EarlierOutcome::Failed
                            }
                        });
                    let own = || match all[dependent].is_agreement() {
                        true => self.exclusion_of_sibling(&all[dependency]),
                        false => self.exclusion_by_property(&all[dependency]),
                    };
                    exclusions[dependency] = earlier.map(Exclusion::Ran).or_else(own);
                    unvisited.extend(exclusions[dependency].is_none().then_some(dependency));
                }
            }
        }
    }
}

/// Returns the requested variants and tags that no instance has, each formatted like "tag `x`".
pub(super) fn unknown_names<'a>(
    all: impl Iterator<Item = (&'a Instance, &'a Config)> + Clone,
    options: &SelectOptions,
) -> Vec<String> {
    let variants = all.clone().map(|(instance, _)| instance.variant_name());
    let known_tags = all.flat_map(|(instance, config)| tags(instance, config));
    [
        unknown("variant", options.variants.iter().map(String::as_str).collect(), variants),
        unknown("tag", options.tags.iter().flat_map(Tags::names).collect(), known_tags),
    ]
    .concat()
}

/// Returns warnings about filters that are probably mistakes, but could be intended.
pub(super) fn likely_mistakes<'a>(
    all: impl Iterator<Item = (&'a Instance, &'a Config)> + Clone,
    options: &SelectOptions,
) -> BTreeSet<String> {
    let mut likely_mistakes = BTreeSet::new();
    for filter in options.filters.iter().filter(|_| !options.classes.is_empty() && !options.exact) {
        if let Ok(class) = filter.parse::<Class>() {
            likely_mistakes.insert(format!(
                "`{filter}` is taken as a filter on test names; to select the class, write `{class}`"
            ));
        }
    }
    if !options.tiers.is_empty() {
        let known: HashSet<&str> =
            all.clone().flat_map(|(instance, _)| instance.own_tags()).collect();
        let mut configs = Vec::from_iter(all.map(|(_, config)| config));
        configs.dedup_by(|a, b| std::ptr::eq(*a, *b));
        for (name, tier) in configs
            .iter()
            .flat_map(|config| &config.tiers)
            .filter(|(name, _)| options.tiers.contains(name))
        {
            let describe = |tag| {
                format!(
                    "no test has the tag `{tag}` of the tier `{name}`{}",
                    suggestion(tag, known.iter().copied())
                )
            };
            likely_mistakes.extend(tier.unknown_tags(&known).map(describe));
        }
    }
    likely_mistakes
}

fn unknown<'a>(what: &str, wanted: Vec<&str>, known: impl Iterator<Item = &'a str>) -> Vec<String> {
    let known: HashSet<&str> = if wanted.is_empty() { HashSet::new() } else { known.collect() };
    let describe = |name| format!("{what} `{name}`{}", suggestion(name, known.iter().copied()));
    wanted.into_iter().filter(|name| !known.contains(name)).map(describe).collect()
}
