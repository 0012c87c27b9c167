//! The entries of all files as one list of rules, and the search for those that match a test.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Error;
use crate::model::{Attribute, Given, Gpu, Instance, Place, Quoted};
use crate::options::Tags;
use crate::pattern::{Index, Pattern};

/// One `[[override]]`, `[[xfail]]` or `[[quarantine]]`.
pub(crate) struct Rule {
    pub(crate) table: &'static str,
    /// The canonical path of its file.
    pub(crate) file: Arc<Path>,
    pub(crate) place: Place,
    pub(crate) selector: Selector,
    pub(crate) when: Option<Quoted>,
    /// Each has the rule's `when`, unless the rule is structural.
    pub(crate) given: Vec<Given>,
    /// It has a [structural](Attribute::is_structural) attribute. Then it is matched against a test's name before that has
    /// parts for ranks, variant and device, and its `when` is judged on the machine.
    pub(crate) is_structural: bool,
    pub(super) choices: Vec<Choice>,
}

/// The tests that a rule is for.
pub(crate) struct Selector {
    pub(crate) name: Option<Pattern>,
    pub(crate) binary: Option<Pattern>,
    pub(crate) tag: Option<Tags>,
    /// Whether `name` may also match a name without its part for the device, which differs between machines.
    pub(super) takes_stems: bool,
}

impl Selector {
    pub(crate) fn is_for_binary(&self, id: &str) -> bool {
        self.binary.as_ref().is_none_or(|pattern| pattern.is_match(id))
    }
}

/// Something that two rules for the very same tests must agree on.
pub(super) struct Choice {
    about: &'static str,
    value: String,
}

impl Choice {
    pub(super) const RUNNING: &str = "whether they run";

    pub(super) fn new(about: &'static str, value: impl ToString) -> Self {
        Self { about, value: value.to_string() }
    }

    /// A later `timeout`, `tolerance-scale`, `retries` or `wrap` is no contradiction, and wins.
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

/// Refuses two rules that have the same `match`, `binary`, `tag` and `when`, and make different choices.
pub(super) fn check_consistent(rules: &[Rule]) -> Result<(), Error> {
    let mut made = HashMap::<_, Vec<(&Choice, &Rule)>>::new();
    for rule in rules.iter().filter(|rule| !rule.choices.is_empty()) {
        let Selector { name, binary, tag, .. } = &rule.selector;
        let tests = (
            name.as_ref().map(Pattern::as_str),
            binary.as_ref().map(Pattern::as_str),
            tag.as_ref().map(Tags::to_string),
            rule.when.as_ref().map(|when| &when.text),
        );
        let earlier = made.entry(tests).or_default();
        for choice @ Choice { about, value } in &rule.choices {
            match earlier.iter().find(|(other, _)| other.about == *about) {
                None => earlier.push((choice, rule)),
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

/// A later rule beats an earlier one.
#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) all: Vec<Rule>,
    structural: Index,
    others: Index,
}

impl Rules {
    pub(super) fn new(all: Vec<Rule>) -> Self {
        let index = |is_structural| {
            let rules = all.iter().enumerate().filter(|(_, it)| it.is_structural == is_structural);
            Index::new(rules.map(|(number, rule)| (number, rule.selector.name.as_ref())))
        };
        Self { structural: index(true), others: index(false), all }
    }

    pub(crate) fn has_structural(&self) -> bool {
        !self.structural.is_empty()
    }

    /// The positions, in order, of the structural or of the other rules whose `match` and `binary` fit the instance.
    pub(crate) fn naming(&self, instance: &Instance, is_structural: bool) -> Vec<usize> {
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
                        || (selector.takes_stems && pattern.is_match(instance.stem()))
                });
                has_name && selector.is_for_binary(&instance.id.binary)
            });
        }
        found
    }

    /// The attributes that the tests of this binary may get.
    pub(crate) fn for_binary(&self, id: &str) -> impl Iterator<Item = &Given> {
        self.all.iter().filter(move |it| it.selector.is_for_binary(id)).flat_map(|it| &it.given)
    }
}
