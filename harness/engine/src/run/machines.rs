//! Creates the `Machine` of each binary in a run, and checks the conditions whose names may be
//! known to only some of the binaries.

use std::collections::BTreeMap;
use std::error::Error;

use super::Run;
use crate::machine::{Catalog, Focus, Machine, MachineFile, SharedAnswers};
use crate::model::{BinaryId, ById, Given, Hook};
use crate::options::Requirement;
use crate::plan::{self, UnknownFact};
use crate::protocol::{Provider, Question};
use crate::supervise::{Prober, Suite};

pub(super) type Machines = ById<BinaryId, Machine>;

impl Run<'_> {
    /// Creates a machine for each binary, and checks that some binary understands each `--require`.
    pub(super) fn machines(&self) -> Result<Machines, Box<dyn Error>> {
        let options = &self.options.machine;
        let (mut machines, mut common) = (Machines::default(), BTreeMap::<_, SharedAnswers>::new());
        let mut warnings = BTreeMap::<_, usize>::new();
        for suite in self.suites.iter() {
            let (borrowed, mut lenders): (Vec<_>, Vec<_>) =
                self.borrowed_providers(suite).into_iter().unzip();
            let catalog = Catalog::new(
                &suite.manifest.probes,
                &[&*suite.manifest.providers, &borrowed].concat(),
            )?;
            let file = options.file.as_deref().map(|path| MachineFile::read(path, &catalog));
            let file = file.transpose()?.unwrap_or_default();
            file.warnings(&catalog).for_each(|warning| *warnings.entry(warning).or_default() += 1);
            let machine = Machine::new(catalog, file, suite.launch.env.clone())
                .assigned(options.assigned.clone())
                .leasing_by_index(suite.options.leases_by_index)
                .sharing(common.entry(&suite.options.env).or_default().clone());
            let mut own = suite.prober();
            machines.push(machine.probing(move |question| {
                let is_asked = |it: &Hook| matches!(question, Question::Devices(Provider::Named(name)) if *name == it.name);
                borrowed.iter().position(is_asked).map_or(&mut own, |at| &mut lenders[at]).ask(question)
            }));
        }
        // Warn only about facts that no binary knows. Any other fact is not a typo.
        warnings
            .iter()
            .filter(|&(_, &count)| count == machines.len())
            .for_each(|(text, _)| self.warn(text));
        // Skip the check if there are no tests: `cargo test` passes the same flags to a library's
        // empty test binary, which lacks the providers that they name.
        if self.suites.iter().any(|suite| !suite.manifest.tests.is_empty()) {
            for Requirement { text, origin } in &options.require {
                let mistakes =
                    machines.iter().map(|machine| machine.catalog().condition(text).err());
                if let Some([mistake, ..]) = mistakes.collect::<Option<Vec<_>>>().as_deref() {
                    return Err(format!("in {origin}: {mistake}").into());
                }
            }
        }
        Ok(machines)
    }

    /// Returns the providers that a binary with another harness borrows, because it has none of its
    /// own. Each provider that its `hwtest.toml` entries name comes from the first binary that
    /// defines it.
    fn borrowed_providers(&self, Suite { manifest, options, .. }: &Suite) -> Vec<(Hook, Prober)> {
        let mut lent = Vec::<(Hook, Prober)>::new();
        if manifest.binary.foreign().is_some() {
            for from in
                options.config.rules.for_binary(&manifest.binary.id).filter_map(Given::provider)
            {
                let lend = |lender: &Suite| {
                    let provider =
                        lender.manifest.providers.iter().find(|it| it.name == from.text)?;
                    Some((provider.clone(), lender.prober()))
                };
                if lent.iter().all(|(provider, _)| provider.name != from.text) {
                    lent.extend(self.suites.iter().find_map(lend));
                }
            }
        }
        lent
    }

    /// Fails on an unknown name in a `when` condition, unless a provider's devices may have that
    /// fact. For a `hwtest.toml` entry, the provider may also belong to another binary: one in this
    /// run, or one outside it if the configuration names a provider that this run lacks.
    pub(super) fn check_facts(
        &self,
        unknown: Vec<UnknownFact>,
        machines: &mut Machines,
    ) -> Result<(), plan::Error> {
        for UnknownFact { binary, name, is_in_entry, error } in unknown {
            let may_have = |(other, suite): &(BinaryId, &Suite)| {
                *other == binary || (is_in_entry && suite.manifest.binary.foreign().is_none())
            };
            let is_provided = self
                .suites
                .entries()
                .filter(may_have)
                .any(|(it, _)| machines[it].may_provide(&name));
            let rules = &self.suites[binary].options.config.rules.all;
            let mut named = rules.iter().flat_map(|rule| &rule.given).filter_map(Given::provider);
            let is_elsewhere = is_in_entry
                && named
                    .any(|from| !machines.iter().any(|it| it.catalog().has_provider(&from.text)));
            if !is_provided && !is_elsewhere {
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Fails if the machine does not meet a `--require` condition. The condition may name probes and
/// providers that only some binaries have, and is evaluated for those binaries.
pub(super) fn require(
    Requirement { text, origin }: &Requirement,
    machines: &mut Machines,
) -> Result<(), Box<dyn Error>> {
    for machine in machines.iter_mut() {
        let Ok(condition) = machine.catalog().condition(text) else { continue };
        machine
            .check_provided_facts(text, &condition)
            .map_err(|mistake| format!("in {origin}: {mistake}"))?;
        if let Some(reason) = machine.unmet(&condition, Focus::default())? {
            return Err(format!("this machine does not meet {origin}: the run {reason}").into());
        }
    }
    Ok(())
}
