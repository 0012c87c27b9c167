//! Applies the entries of `hwtest.toml` to the instances that they match, and finds stale entries,
//! which match no test.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::check::Checker;
use super::conditions::{NoJob, at};
use super::{Error, tags};
use crate::machine::{Focus, Machine, ProbeError};
use crate::model::{Instance, Spec};
use crate::options::{Config, Rule, SelectOptions};

/// Applies the rules to one binary's instances. A rule is identified by its index in the
/// configuration.
pub(super) struct Matcher<'a> {
    config: &'a Config,
    checker: Checker<'a>,
    /// For each rule, whether its selector has matched an instance, whether or not its `when`
    /// holds.
    pub(super) matched: Vec<bool>,
    /// A cache of whether each structural rule's `when` holds on this machine.
    holds: HashMap<usize, Result<bool, ProbeError>>,
    /// A cache of refined specs, keyed by the original spec's address and the rules applied. Each
    /// value holds the refined spec and the original, so that the original's address cannot be
    /// reused.
    specs: HashMap<(*const Spec, Vec<usize>), [Arc<Spec>; 2]>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(config: &'a Config, checker: Checker<'a>) -> Self {
        let matched = vec![false; config.rules.all.len()];
        Self { config, checker, matched, holds: HashMap::new(), specs: HashMap::new() }
    }

    /// Applies the structural rules. Call this before the cases are expanded by ranks, variant and
    /// device.
    pub(super) fn apply_structural(
        &mut self,
        cases: &mut [Instance],
        machine: &mut Machine,
    ) -> Result<(), Error> {
        if !self.config.rules.has_structural() {
            return Ok(());
        }
        for instance in cases {
            match self.apply(instance, Some(machine)) {
                Ok(()) => {}
                Err(NoJob::Settled(outcome)) => instance.settled = Some(outcome.into()),
                Err(NoJob::Invalid(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Applies the non-structural rules. Call this once the instances have their full names.
    pub(super) fn apply_others(&mut self, instances: &mut [Instance]) -> Result<(), Error> {
        if self.matched.is_empty() {
            return Ok(());
        }
        for instance in instances {
            if let Err(NoJob::Invalid(error)) = self.apply(instance, None) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Applies the structural rules if `machine` is given to evaluate their `when`, and otherwise
    /// the non-structural rules.
    fn apply(
        &mut self,
        instance: &mut Instance,
        mut machine: Option<&mut Machine>,
    ) -> Result<(), NoJob> {
        let (config, mut pending) = (self.config, Vec::new());
        for number in config.rules.matching(instance, machine.is_some()) {
            let rule = &config.rules.all[number];
            if let Some(wanted) = &rule.selector.tag {
                // Apply the pending rules first, since one of them may add the tag.
                self.refine(instance, std::mem::take(&mut pending));
                if !wanted.are_met_by(&tags(instance, config)) {
                    continue;
                }
            }
            if !std::mem::replace(&mut self.matched[number], true) {
                self.checker.check(&rule.given, &instance.spec.given)?;
            }
            if machine.as_mut().map_or(Ok(true), |machine| self.holds(number, machine))? {
                pending.push(number);
            }
        }
        if !pending.is_empty() {
            self.refine(instance, pending);
        }
        Ok(())
    }

    fn holds(&mut self, number: usize, machine: &mut Machine) -> Result<bool, NoJob> {
        let Some(when) = &self.config.rules.all[number].when else { return Ok(true) };
        if let Some(holds) = self.holds.get(&number) {
            return Ok(holds.clone()?);
        }
        let condition = machine.condition_without_lease(&when.text).map_err(at(when))?;
        let holds = machine.holds(&condition, Focus::default());
        Ok(self.holds.entry(number).or_insert(holds).clone()?)
    }

    /// Adds the attributes of the rules with these indices to the instance's spec.
    fn refine(&mut self, instance: &mut Instance, numbers: Vec<usize>) {
        let (rules, original) = (&self.config.rules.all, &instance.spec);
        let make = |(_, numbers): &(_, Vec<usize>)| {
            let mut spec = Spec::clone(original);
            for &number in numbers {
                // Keep the attributes in the order of the entries. A structural rule has already
                // been applied, but may come later in the file.
                let later =
                    spec.given.split_off(spec.given.partition_point(|it| it.entry < Some(number)));
                spec.refine(rules[number].given.iter().cloned());
                spec.given.extend(later);
            }
            [Arc::new(spec), Arc::clone(original)]
        };
        if !numbers.is_empty() {
            let [refined, _] =
                self.specs.entry((Arc::as_ptr(original), numbers)).or_insert_with_key(make);
            instance.spec = Arc::clone(refined);
        }
    }
}

/// What the rules have matched in one binary.
pub(super) struct Matches<'a> {
    pub(super) binary: &'a str,
    pub(super) config: &'a Config,
    pub(super) matched: &'a [bool],
    pub(super) instances: &'a [Instance],
}

/// Whether to search `hwtest.toml` for stale entries, which match no test. `--exact` turns the
/// search off, unless `--deny stale` is given: nextest and CTest start one such run per test, and
/// would pay for it each time.
pub(super) fn looks_for_stale(options: &SelectOptions) -> bool {
    options.denies_stale || !options.exact
}

/// Returns the entries that match no test, formatted like "`[[xfail]]` at hwtest.toml:7".
///
/// An entry counts only if all binaries that it may apply to are in the run. `--deny stale` assumes
/// that they are, as long as the entry applies to one binary of the run.
pub(super) fn stale(binaries: &[Matches], options: &SelectOptions) -> Vec<String> {
    let (mut stale, mut live) = (Vec::<&Rule>::new(), Vec::new());
    let share_config = |a: &Matches, b: &Matches| std::ptr::eq(a.config, b.config);
    for (position, first) in binaries.iter().enumerate() {
        if binaries[..position].iter().any(|earlier| share_config(earlier, first)) {
            continue;
        }
        let sharing = Vec::from_iter(binaries.iter().filter(|it| share_config(it, first)));
        let has_binary = |is_it: &dyn Fn(&str) -> bool| sharing.iter().any(|it| is_it(it.binary));
        for (number, rule @ Rule { selector, .. }) in first.config.rules.all.iter().enumerate() {
            if sharing.iter().any(|binary| binary.matched[number]) {
                live.push(rule);
            } else if options.has_all_targets
                || has_binary(&|id| {
                    selector.binary.as_ref().and_then(|it| it.only_match()) == Some(id)
                })
                || (options.denies_stale && has_binary(&|id| selector.is_for_binary(id)))
            {
                stale.push(rule);
            }
        }
    }
    if stale.is_empty() {
        return Vec::new();
    }
    // Two configurations may include the same file. Report its entries once, and only if they match
    // under neither.
    let id = |Rule { file, place, .. }: &Rule| {
        format!("{}:{}:{}", file.display(), place.line, place.column)
    };
    let mut seen = HashSet::<String>::from_iter(live.into_iter().map(id));
    stale.retain(|rule| seen.insert(id(rule)));
    // An entry that names a GPU model of a `#[gpu(each)]` test is not stale just because this
    // machine lacks that model.
    let all = binaries.iter().flat_map(|binary| binary.instances);
    let of_models = all.filter(|it| it.spec.gpu.as_ref().is_some_and(|gpu| gpu.each));
    let stems: HashSet<&str> = of_models.map(Instance::stem).collect();
    stale.retain(|rule| {
        let stem = rule.selector.name.as_ref().and_then(|name| name.prefix().rsplit_once("::"));
        rule.is_structural || !stem.is_some_and(|(stem, _)| stems.contains(stem))
    });
    let describe = |Rule { table, place, .. }: &Rule| {
        format!("`[[{table}]]` at {}:{}", place.file, place.line)
    };
    stale.into_iter().map(describe).collect()
}
