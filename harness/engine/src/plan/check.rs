//! Checks attributes and configuration entries for errors that do not depend on the machine or on
//! which tests are selected.

use std::collections::HashSet;

use super::Error;
use super::conditions::{at, invalid, memory_budget, parameters, pattern};
use crate::condition::{self, Expr, Mistake};
use crate::machine::Catalog;
use crate::model::{Attribute, Cases, Given, Manifest, Quoted, Xfail};
use crate::options::Config;
use crate::text::suggestion;

/// Checks the attributes of one binary's tests.
pub(super) struct Checker<'a> {
    manifest: &'a Manifest,
    catalog: Catalog,
    /// Whether a configuration entry may give a device provider to a test of this binary.
    has_provider_entry: bool,
    /// The conditions that have been checked, each with whether that check included its names.
    seen: HashSet<(&'a str, bool)>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(manifest: &'a Manifest, catalog: &Catalog, config: &Config) -> Self {
        let has_provider_entry = !catalog.providers().is_empty()
            && config.rules.for_binary(&manifest.binary.id).any(|it| it.provider().is_some());
        Self { manifest, catalog: catalog.clone(), has_provider_entry, seen: HashSet::new() }
    }

    pub(super) fn check_manifest(&mut self) -> Result<(), Error> {
        self.manifest.specs.iter().try_for_each(|spec| self.check(&spec.given, &spec.given))
    }

    /// Checks `attributes`, which apply to a test whose own attributes are `all`. Only a provider's
    /// devices reveal which facts they have, so a name that could be such a fact is checked later,
    /// during planning.
    pub(super) fn check(&mut self, attributes: &'a [Given], all: &[Given]) -> Result<(), Error> {
        for given in attributes {
            self.check_values(given)?;
            if let Some(condition) = given.requirement() {
                let is_provided =
                    self.has_provider_entry || all.iter().any(|it| it.provider().is_some());
                self.check_condition(condition, !is_provided)?;
            }
            if let (Some(when), None) = (&given.when, given.entry) {
                self.check_condition(when, self.catalog.providers().is_empty())?;
            }
        }
        Ok(())
    }

    /// Checks the values of an attribute that are not conditions: provider, memory size and `xfail`
    /// pattern. Also rejects `mpi` for a binary that does not use hwtest.
    fn check_values(&self, given: &Given) -> Result<(), Error> {
        let providers = || self.catalog.providers().iter().map(|provider| &*provider.name);
        if let Some(from @ Quoted { text, .. }) = given.provider()
            && providers().all(|name| name != text)
        {
            let (binary, nearest) = (&self.manifest.binary.id, suggestion(text, providers()));
            let of = given.entry.map(|_| format!(" of {binary}")).unwrap_or_default();
            return Err(invalid(from, format!("`{text}` is not a `#[provider]`{of}{nearest}")));
        }
        match &given.attribute {
            Attribute::Gpu(Some(gpu)) => {
                gpu.memory.iter().try_for_each(|it| memory_budget(it).map(drop))
            }
            Attribute::Xfail(Xfail { matches: Some(text), .. }) if given.entry.is_none() => {
                pattern(text).map(drop)
            }
            Attribute::Mpi(_) if self.manifest.binary.foreign().is_some() => {
                Err(Error::Attribute {
                    place: given.place.clone(),
                    problem: format!(
                        "this entry sets `mpi` for a test of {}, which does not use hwtest; add a `binary` \
                         key to the entry that leaves this binary out",
                        self.manifest.binary.id
                    ),
                })
            }
            _ => Ok(()),
        }
    }

    fn check_condition(&mut self, quoted: &'a Quoted, checks_names: bool) -> Result<(), Error> {
        let text = &*quoted.text;
        if !self.seen.insert((text, checks_names)) {
            return Ok(());
        }
        let parsed =
            if checks_names { self.catalog.test_condition(text) } else { condition::parse(text) };
        parsed.and_then(|expr| check_parameters(text, &expr, self.manifest)).map_err(at(quoted))
    }
}

/// Checks that each `param(x)` in a condition names a parameter of some test in the binary. Any
/// test will do, since a module's condition may name a parameter that only some of its tests have.
fn check_parameters(text: &str, expr: &Expr, manifest: &Manifest) -> Result<(), Mistake> {
    let known = || manifest.tests.iter().flat_map(parameters);
    let are_all_known =
        || !manifest.tests.iter().any(|test| matches!(test.cases, Cases::Failed(_)));
    let mut named = expr
        .atoms()
        .into_iter()
        .filter(|atom| atom.name.text == "param")
        .flat_map(|atom| &atom.argument);
    match named.find(|word| known().all(|name| name != word.text) && are_all_known()) {
        Some(word) => {
            let message =
                format!("no test has the parameter `{word}`{}", suggestion(&word.text, known()));
            Err(Mistake::new(text, word.at, message))
        }
        None => Ok(()),
    }
}
