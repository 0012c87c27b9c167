//! Holds the entries of all configuration files as one list of rules, and finds the rules that
//! match a test.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Error;
use crate::model::{Attribute, Given, Gpu, Instance, Place, Quoted};
use crate::options::Tags;
use crate::pattern::{Pattern, PatternIndex};

/// One `[[override]]`, `[[xfail]]` or `[[quarantine]]` entry.
pub(crate) struct Rule {
    pub(crate) table: &'static str,
    /// The canonical path of the file that has the entry.
    pub(crate) file: Arc<Path>,
    pub(crate) place: Place,
    pub(crate) selector: Selector,
    pub(crate) when: Option<Quoted>,
    /// The attributes that the rule gives. Each carries the rule's `when`, unless the rule is
    /// structural.
    pub(crate) given: Vec<Given>,
    /// Whether the rule has a [structural](Attribute::is_structural) attribute. Such a rule is
    /// matched against a test's name before the suffixes for ranks, variant and device are added.
    /// Its `when` is evaluated for the machine, not for a lease.
    pub(crate) is_structural: bool,
    pub(super) settings: Vec<RuleSetting>,
}

/// Selects the tests that a rule applies to: the entry's `match`, `binary` and `tag` keys.
pub(crate) struct Selector {
    pub(crate) name: Option<Pattern>,
    pub(crate) binary: Option<Pattern>,
    pub(crate) tag: Option<Tags>,
    /// Whether `name` is also tried without the instance's device suffix, which differs between
    /// machines.
    pub(super) matches_without_device: bool,
}

impl Selector {
    pub(crate) fn is_for_binary(&self, id: &str) -> bool {
        self.binary.as_ref().is_none_or(|pattern| pattern.is_match(id))
    }
}

/// A setting on which two rules with identical selectors must not contradict each other.
pub(super) struct RuleSetting {
    /// The setting's name, as the error message shows it.
    about: &'static str,
    value: String,
}

impl RuleSetting {
    pub(super) const RUNNING: &str = "whether they run";

    pub(super) fn new(about: &'static str, value: impl ToString) -> Self {
        Self { about, value: value.to_string() }
    }

    /// Returns the setting that an attribute decides, or `None` if it cannot cause a contradiction.
    /// For example, a later `timeout`, `tolerance-scale`, `retries` or `wrap` simply wins.
    pub(super) fn of(attribute: &Attribute) -> Option<Self> {
        Some(match attribute {
            Attribute::Class(class) => Self::new("`hw`", class),
            Attribute::Gpu(gpu) => {
                let without_places = gpu.as_deref().map(|gpu| {
                    let Gpu { count, when, shared, from, memory, each, also_cpu } = gpu;
                    let texts = [when, from, memory].map(|it| it.as_ref().map(|it| &it.text));
                    (count, texts, shared, each, also_cpu)
                });
                Self::new("`gpu`", format_args!("{without_places:?}"))
            }
            Attribute::Variants(variants) => Self::new("`variants`", format_args!("{variants:?}")),
            Attribute::Mpi(mpi) => Self::new("`mpi`", format_args!("{mpi:?}")),
            Attribute::Cpus(cpus) => Self::new("`cpus`", cpus),
            _ => return None,
        })
    }
}

/// Returns an error if two rules have the same `match`, `binary`, `tag` and `when`, but
/// contradictory settings.
pub(super) fn check_consistent(rules: &[Rule]) -> Result<(), Error> {
    let mut seen = HashMap::<_, Vec<(&RuleSetting, &Rule)>>::new();
    for rule in rules.iter().filter(|rule| !rule.settings.is_empty()) {
        let Selector { name, binary, tag, .. } = &rule.selector;
        let tests = (
            name.as_ref().map(Pattern::as_str),
            binary.as_ref().map(Pattern::as_str),
            tag.as_ref().map(Tags::to_string),
            rule.when.as_ref().map(|when| &when.text),
        );
        let earlier = seen.entry(tests).or_default();
        for setting @ RuleSetting { about, value } in &rule.settings {
            match earlier.iter().find(|(other, _)| other.about == *about) {
                None => earlier.push((setting, rule)),
                Some((other, _)) if other.value == *value => {}
                Some((_, Rule { table, place, .. })) => {
                    let message = format!(
                        "this `[[{}]]` contradicts the `[[{table}]]` at {place}: they are for the same tests, and differ \
                         in {about}; keep one",
                        rule.table
                    );
                    return Err(Error::Invalid { place: rule.place.clone(), message });
                }
            }
        }
    }
    Ok(())
}

/// All rules, indexed by their `match` patterns. A later rule overrides an earlier one.
#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) all: Vec<Rule>,
    structural: PatternIndex,
    others: PatternIndex,
}

impl Rules {
    pub(super) fn new(all: Vec<Rule>) -> Self {
        let index = |is_structural| {
            let rules = all.iter().enumerate().filter(|(_, it)| it.is_structural == is_structural);
            PatternIndex::new(rules.map(|(number, rule)| (number, rule.selector.name.as_ref())))
        };
        Self { structural: index(true), others: index(false), all }
    }

    pub(crate) fn has_structural(&self) -> bool {
        !self.structural.is_empty()
    }

    /// Returns the sorted indices of the rules whose `match` and `binary` fit the instance.
    /// `is_structural` chooses between the structural rules and all others. The caller checks `tag`
    /// and `when`.
    pub(crate) fn matching(&self, instance: &Instance, is_structural: bool) -> Vec<usize> {
        let (name, mut found) = (instance.name(), Vec::new());
        if is_structural { &self.structural } else { &self.others }.candidates(name, &mut found);
        if !found.is_empty() {
            found.sort_unstable();
            found.dedup();
            found.retain(|&number| {
                let Rule { selector, given, .. } = &self.all[number];
                if instance.is_agreement() && !given.iter().any(|it| it.attribute.suits_agreement())
                {
                    return false;
                }
                let has_name = selector.name.as_ref().is_none_or(|pattern| {
                    pattern.is_match(name)
                        || (selector.matches_without_device && pattern.is_match(instance.stem()))
                });
                has_name && selector.is_for_binary(&instance.id.binary)
            });
        }
        found
    }

    /// Returns all attributes that rules may give to tests of this binary.
    pub(crate) fn for_binary(&self, id: &str) -> impl Iterator<Item = &Given> {
        self.all.iter().filter(move |it| it.selector.is_for_binary(id)).flat_map(|it| &it.given)
    }
}
