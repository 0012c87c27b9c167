//! Analyses the numbers of a merged run: values that differ between machines or have changed since
//! the baseline, and tolerances that are too tight or too loose.

mod machines;
mod moved;
mod picture;
mod tolerances;

use std::collections::HashSet;

use hwtest_engine::model::{Outcome, Returned};
use hwtest_engine::report::journal::read::{Journal, OtherPass};
use hwtest_numbers::agreement::Error;
use hwtest_numbers::stored;

pub(super) use self::picture::{DifferingValues, Picture, draw_pictures};
use self::tolerances::Tolerances;
use super::baseline::BaselineResults;
use super::section::{Row, Section};
use super::{Merged, TestRecord};

/// What the analysis of a run's numbers adds to the report.
#[derive(Default)]
pub(super) struct NumberAnalysis {
    /// Problems that make the report fail.
    pub(super) problems: Vec<String>,
    /// The cases whose values differed until a rerun.
    pub(super) flaky: Vec<String>,
    pub(super) sections: Vec<Section>,
    /// The agreement tests, by binary and name, whose job the report has done by comparing several
    /// machines. They are not listed under "Ran on no machine".
    pub(super) settled: HashSet<[String; 2]>,
    /// The results that could not be compared, because the other results used another seed.
    uncompared: Vec<Row>,
}

/// An `#[agree]` instance that has passed, and whose files of values are intact.
#[derive(Clone, Copy)]
struct Passed<'a> {
    test: TestRecord<'a>,
    returned: &'a Returned,
    role: Role,
}

/// How a pass relates to the other runs of the same instance on the same kind of machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// The result that counts, and that the rest of the report shows.
    Result,
    /// A pass that used another seed, or ran at the same time.
    OtherRun,
    /// A pass that a later run with the same seed has replaced.
    Outdated,
}

impl Passed<'_> {
    /// Returns the run's `--seed`, or `None` if the test used no seed.
    fn run_seed(self) -> Option<u64> {
        self.test.last().seed.map(|seed| seed.run)
    }
}

impl NumberAnalysis {
    pub(super) fn of(merged: &Merged, baseline: Option<&Merged>) -> Self {
        let (mut numbers, mut tolerances) = (Self::default(), Tolerances::of_assertions(merged));
        let results = Vec::from_iter(merged.tests().filter_map(|test| numbers.result(test, "")));
        let mut all = results.clone();
        for Journal { header, other_passes, .. } in &merged.journals {
            for OtherPass { record, is_outdated } in other_passes {
                let role = if *is_outdated { Role::Outdated } else { Role::OtherRun };
                all.extend(
                    numbers
                        .result(TestRecord { header, record }, " in another run")
                        .map(|it| Passed { role, ..it }),
                );
            }
        }
        numbers.compare_machines(merged, &all, &mut tolerances);
        if let Some(baseline) = baseline {
            numbers.compare_with_baseline(&results, &BaselineResults::new(baseline));
        }
        let (columns, rows) = (
            [&Row::TEST_COLUMNS[..], &["reason"]].concat(),
            std::mem::take(&mut numbers.uncompared),
        );
        numbers.sections.push(Section::table("Values not compared", &columns, rows));
        numbers.sections.extend(tolerances.sections());
        numbers
    }

    /// Returns the values of `test` if it is an `#[agree]` instance that passed. Records a problem
    /// if they cannot be read; `of` names the run in that message, as in " in the baseline".
    fn result<'a>(&mut self, test: TestRecord<'a>, of: &str) -> Option<Passed<'a>> {
        if test.record.case.is_none()
            || test.record.is_agreement()
            || test.last().outcome != Outcome::Passed
        {
            return None;
        }
        let returned = test.last().returned.as_deref().filter(|it| !it.values.is_empty());
        let checked = returned.ok_or(Error::NoValues("it".into())).and_then(|returned| {
            returned.values.iter().try_for_each(stored::check)?;
            Ok(Passed { test, returned, role: Role::Result })
        });
        checked.inspect_err(|error| self.cannot_read(test, of, error)).ok()
    }

    fn cannot_read(&mut self, test: TestRecord, of: &str, error: &dyn std::error::Error) {
        let [binary, name, machine] = test.key();
        self.problems.push(format!("NO VALUES: {binary} {name} on {machine}{of}: {error}"));
    }
}
