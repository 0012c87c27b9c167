//! Compares the values of each `#[agree]` case between kinds of machine, as the case's agreement
//! test does within one run.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hwtest_engine::model::{AGREEMENT, Outcome, Returned, Skip, Values};
use hwtest_numbers::agreement::{self, Difference, PassedInstance};

use super::{DifferingValues, NumberAnalysis, Passed, Role, Tolerances};
use crate::report::section::{Group, Row, Section};
use crate::report::{Merged, TestRecord, natural_cmp};

/// A binary's id, and the name of an `#[agree]` case in that binary.
type CaseKey<'a> = (&'a str, &'a str);

fn case_of(test: TestRecord<'_>) -> CaseKey<'_> {
    (&test.header.binary, test.record.case.as_deref().unwrap_or_default())
}

fn machines_of<'a>(results: &[Passed<'a>]) -> Vec<&'a str> {
    Vec::from_iter(BTreeSet::from_iter(results.iter().map(|it| &*it.test.header.machine)))
}

impl NumberAnalysis {
    /// Compares each case's values between machines, and records the differences.
    ///
    /// `results` may have several runs of one instance. A difference that shows only with an
    /// outdated run counts as flaky.
    pub(super) fn compare_machines<'a>(
        &mut self,
        merged: &Merged,
        results: &[Passed<'a>],
        tolerances: &mut Tolerances<'a>,
    ) {
        let agreements = merged.tests().filter(|test| test.record.is_agreement());
        let is_excused = |test: &TestRecord| {
            matches!(
                test.last().outcome,
                Outcome::Xfailed { .. } | Outcome::Skipped { cause: Skip::Quarantined, .. }
            )
        };
        let excused: HashSet<_> = agreements
            .clone()
            .filter(is_excused)
            .map(|it| (case_of(it), &it.header.machine))
            .collect();
        let failed: HashSet<_> = agreements.filter(|it| it.has_failed()).map(case_of).collect();
        let mut cases = BTreeMap::<CaseKey, Vec<Passed>>::new();
        for &result in results {
            let (case, machine) = (case_of(result.test), &result.test.header.machine);
            if !excused.contains(&(case, machine)) {
                cases.entry(case).or_default().push(result);
            }
        }

        let (mut standing, mut mended, mut agreed) = (Vec::new(), Vec::new(), Vec::new());
        for (case @ (binary, name), mut results) in cases {
            results.sort_by(|a, b| {
                (a.role, reference_order(a.test))
                    .cmp(&(b.role, reference_order(b.test)))
                    .then(natural_cmp(a.test.key(), b.test.key()))
            });
            for all in self.by_seed(&results) {
                let current = &all[..all.partition_point(|it| it.role != Role::Outdated)];
                let Some(found) = self.compare(current, Some(tolerances)) else { continue };
                let machines = machines_of(current);
                if machines.len() > 1 {
                    self.settled.insert([binary.into(), format!("{name}::{AGREEMENT}")]);
                    agreed.extend(
                        found.is_empty().then(|| Row::new([name, binary, &machines.join(", ")])),
                    );
                }
                if found.is_empty() && current.len() < all.len() {
                    let earlier = self.compare(&all, None).unwrap_or_default();
                    self.flaky
                        .extend((!earlier.is_empty()).then(|| format!("the values of {name}")));
                    mended.extend(earlier);
                }
                // If the case's agreement test has failed, the report already fails for this
                // difference.
                if !failed.contains(&case) {
                    self.problems.extend(
                        found.iter().map(|it| format!("DIFFERENT: {binary} {}", it.heading)),
                    );
                }
                standing.extend(found);
            }
        }
        self.sections.extend([
            Section { title: "Differences", columns: Row::TEST_COLUMNS.into(), groups: standing },
            Section { title: "Flaky values", columns: Row::TEST_COLUMNS.into(), groups: mended },
            Section::table("Agreed between machines", &["test", "binary", "machines"], agreed),
        ]);
    }

    /// Groups the results by seed, so that each group has had the same inputs. A result that used
    /// no seed joins every group.
    fn by_seed<'a>(&mut self, results: &[Passed<'a>]) -> Vec<Vec<Passed<'a>>> {
        let seeds = BTreeSet::from_iter(results.iter().filter_map(|it| it.run_seed()));
        if seeds.len() < 2 {
            return vec![results.into()];
        }
        let has_several_machines = machines_of(results).len() > 1;
        let with = |seed| {
            let has_it = |it: &Passed| it.run_seed().is_none_or(|own| own == seed);
            let group = Vec::from_iter(results.iter().copied().filter(has_it));
            if has_several_machines && machines_of(&group).len() == 1 {
                let reason = format!("it has --seed {seed}, and the other machines have another");
                let current = group.iter().filter(|it| it.role != Role::Outdated);
                self.uncompared.extend(current.map(|it| Row::of(it.test, &[&reason])));
            }
            group
        };
        seeds.into_iter().map(with).collect()
    }

    /// Compares `results`, and returns a group for each difference. If a file of values cannot be
    /// read, records a problem and returns `None`.
    fn compare<'a>(
        &mut self,
        results: &[Passed<'a>],
        tolerances: Option<&mut Tolerances<'a>>,
    ) -> Option<Vec<Group>> {
        let has_several_machines = machines_of(results).len() > 1;
        let describe = |&Passed { test, returned, role }: &Passed| {
            let ([_, name, machine], mut returned) = (test.key(), returned.clone());
            returned.traits.push(format!("machine {machine}"));
            let place = if has_several_machines { format!(" on {machine}") } else { String::new() };
            let run = match role {
                Role::Result => String::new(),
                Role::OtherRun => format!(" in another run on host {}", test.header.host),
                Role::Outdated => " in an earlier run".into(),
            };
            (format!("{name}{place}{run}"), returned)
        };
        let described: Vec<(String, Returned)> = results.iter().map(describe).collect();
        let instances = Vec::from_iter(
            described.iter().map(|(name, returned)| PassedInstance { name, returned }),
        );
        let findings = agreement::compare(&instances)
            .inspect_err(|error| self.cannot_read(results[0].test, "", error))
            .ok()?;
        if let Some(((used, position), tolerances)) = findings.most_used.zip(tolerances) {
            tolerances.add_agreement(results[position], used);
        }
        let group = |&Difference { ref text, got, want, rule }: &Difference| {
            let is_shown = |values: &Values| [got, want].contains(&values);
            let shown = results.iter().filter(|it| it.returned.values.iter().any(is_shown));
            Group {
                heading: text.clone(),
                notes: Vec::from_iter(findings.common_line()),
                rows: shown.map(|result| Row::of(result.test, &[])).collect(),
                subject: rule.map(|rule| DifferingValues {
                    got: got.clone(),
                    want: want.clone(),
                    rule,
                }),
                ..Group::default()
            }
        };
        Some(findings.differences.iter().map(group).collect())
    }
}

/// Returns a sort key that puts first the result which is taken to be right in a tie: on the CPU,
/// in the default variant.
fn reference_order(test: TestRecord) -> (bool, bool) {
    (!test.devices().is_empty(), test.record.variant.as_ref().is_some_and(|name| name != "default"))
}
