//! The flags that leave instances out.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt;

use super::depends::Edges;
use super::instance::instances;
use super::{Cases, Error, Instance};
use crate::cli::Flags;
use crate::config::Config;
use crate::settings::Settings;
use crate::text::suggestion;

/// What left an instance out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exclusion {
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
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Name => "its name matches no filter",
            Self::Pattern => "its name does not match --match",
            Self::Variant => "its variant is not in --variant",
            Self::NotIgnored => "it is not ignored, and --ignored is given",
            Self::NotFailed => "it has not failed, and --rerun-failed is given",
            Self::Skip => "its name matches --skip",
            Self::ShouldPanic => "it should panic, and --exclude-should-panic is given",
            Self::Tag => "its tags do not meet --tag",
            Self::Tier => "it is not in --tier",
            Self::Class => "its class is not in --hw-classification",
            Self::Shard(shard) => return write!(f, "it is in shard {shard}"),
        })
    }
}

/// An instance's own tags, and those that its tiers add.
pub(crate) fn tags<'a>(instance: &'a Instance, config: &'a Config) -> Vec<&'a str> {
    let own = instance.own_tags();
    let tiers = config.tiers.values().filter(|tier| tier.contains(&instance.name, &own));
    let added = tiers.flat_map(|tier| &tier.add_tags).map(String::as_str);
    own.iter().copied().chain(added).collect()
}

fn contains(name: &str, filter: &str) -> bool {
    // rust-analyzer asks for `m::match` where the function is `m::r#match`.
    name.contains(filter) || (name.contains('#') && name.replace("r#", "").contains(filter))
}

/// The instances, less those that the name filters leave out and nothing else looks at.
pub(super) fn candidates(
    cases: &mut dyn FnMut(usize) -> Result<Cases, String>,
    flags: &Flags,
) -> Result<(Vec<Instance>, usize), Error> {
    // The last four list what is left out, or warn of a name that no instance at all has.
    let needs_all = flags.filters.is_empty()
        || flags.explain
        || flags.report_dir.is_some()
        || !flags.tag.is_empty()
        || !flags.variant.is_empty();
    let is_unwanted = |name: &str| match (flags.exact, &*flags.filters) {
        (true, [only]) => only != name,
        (exact, filters) => {
            !filters.iter().any(|f| if exact { f == name } else { contains(name, f) })
        }
    };
    instances(cases, if needs_all { None } else { Some(&is_unwanted) })
}

pub(super) struct Filters<'a> {
    pub(super) settings: &'a Settings,
    pub(super) failed: Option<&'a HashSet<String>>,
}

impl Filters<'_> {
    /// For each instance, what leaves it out.
    pub(super) fn apply(&self, all: &[Instance], edges: &Edges) -> Vec<Option<Exclusion>> {
        let mut out: Vec<_> =
            all.iter().map(|i| self.yielding(i).or_else(|| self.firm(i))).collect();
        if !edges.is_empty() {
            self.pull_in_dependencies(all, edges, &mut out);
        }
        out
    }

    fn names(&self, filters: &[String], instance: &Instance) -> bool {
        filters.iter().any(|filter| match self.settings.flags.exact {
            true => instance.is_named(filter),
            false => contains(&instance.name, filter),
        })
    }

    /// The filters that a dependency is pulled in through.
    fn yielding(&self, instance: &Instance) -> Option<Exclusion> {
        let Settings { flags, config, nextest, .. } = self.settings;
        let name = &*instance.name;
        let is_ignored =
            || instance.is_ignored() || config.quarantine.iter().any(|q| q.matches(name));
        if !flags.filters.is_empty() && !self.names(&flags.filters, instance) {
            Some(Exclusion::Name)
        } else if !flags.patterns.is_empty() && !flags.patterns.iter().all(|p| p.is_match(name)) {
            Some(Exclusion::Pattern)
        } else if !flags.variant.is_empty()
            && !flags.variant.iter().any(|v| v == instance.variant_name())
        {
            Some(Exclusion::Variant)
        } else if flags.ignored && !nextest && !is_ignored() {
            // To nextest, planned skips are ignored tests too, and those are not known yet.
            Some(Exclusion::NotIgnored)
        } else if self.failed.is_some_and(|failed| !failed.contains(name)) {
            Some(Exclusion::NotFailed)
        } else {
            None
        }
    }

    /// The filters that nothing overrides. The class is last, so that the summary can count the
    /// tests which lack nothing but a class.
    fn firm(&self, instance: &Instance) -> Option<Exclusion> {
        let Settings { flags, config, .. } = self.settings;
        let has_tags = || {
            let tags = tags(instance, config);
            let mut has = |atom: &crate::condition::Atom| {
                Ok::<_, Infallible>(tags.contains(&&*atom.name.text))
            };
            flags.tag.iter().all(|expr| expr.holds(&mut has) == Ok(true))
        };
        let in_tier =
            |tier: &String| config.tiers[tier].contains(&instance.name, &instance.own_tags());
        let classes = &flags.hw_classification;
        if !flags.skip.is_empty() && self.names(&flags.skip, instance) {
            Some(Exclusion::Skip)
        } else if flags.exclude_should_panic && instance.spec.should_panic {
            Some(Exclusion::ShouldPanic)
        } else if !flags.tag.is_empty() && !has_tags() {
            Some(Exclusion::Tag)
        } else if !flags.tier.is_empty() && !flags.tier.iter().any(in_tier) {
            Some(Exclusion::Tier)
        } else if !classes.is_empty() && !classes.contains(&instance.spec.class) {
            Some(Exclusion::Class)
        } else {
            None
        }
    }

    fn pull_in_dependencies(&self, all: &[Instance], edges: &Edges, out: &mut [Option<Exclusion>]) {
        let mut unvisited: Vec<usize> = (0..all.len()).filter(|&i| out[i].is_none()).collect();
        while let Some(dependent) = unvisited.pop() {
            for &dependency in edges.of(dependent) {
                if out[dependency].is_some() {
                    out[dependency] = self.firm(&all[dependency]);
                    unvisited.extend(out[dependency].is_none().then_some(dependency));
                }
            }
        }
    }
}

/// Cargo gives the same flags to every binary, so a name that this one lacks is no error.
pub(super) fn unknown_names(
    all: &[Instance],
    Settings { flags, config, .. }: &Settings,
) -> Vec<String> {
    let unknown = |what: &str, wanted: Vec<&str>, of: &dyn Fn(&Instance) -> Vec<String>| {
        if wanted.is_empty() {
            return Vec::new();
        }
        let known: HashSet<String> = all.iter().flat_map(of).collect();
        let warn = |name| {
            let nearest = suggestion(name, known.iter().map(String::as_str));
            format!("no test in this binary has the {what} `{name}`{nearest}")
        };
        wanted.into_iter().filter(|&name| !known.contains(name)).map(warn).collect()
    };
    let wanted_tags = flags.tag.iter().flat_map(|expr| expr.atoms()).map(|atom| &*atom.name.text);
    let variants = flags.variant.iter().map(String::as_str).collect();
    [
        unknown("variant", variants, &|instance| vec![instance.variant_name().to_owned()]),
        unknown("tag", wanted_tags.collect(), &|i| {
            tags(i, config).into_iter().map(Into::into).collect()
        }),
    ]
    .concat()
}
