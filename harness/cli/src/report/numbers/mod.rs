//! The numbers of a merged run: values that differ between machines or have moved since the baseline, and tolerances that
//! do not fit the errors.

mod machines;
mod moved;
mod picture;
mod tolerances;

use std::collections::HashSet;

use hwtest_engine::model::{Outcome, Returned};
use hwtest_engine::report::journal::read::{Journal, OtherPass};
use hwtest_numbers::agreement::Error;
use hwtest_numbers::stored;

pub(super) use self::picture::{Picture, Subject, draw_pictures};
use self::tolerances::Tolerances;
use super::baseline::Earlier;
use super::section::{Row, Section};
use super::{Merged, Test};

#[derive(Default)]
pub(super) struct Numbers {
    /// Each fails the report.
    pub(super) problems: Vec<String>,
    /// The cases whose values differed until a rerun.
    pub(super) flaky: Vec<String>,
    pub(super) sections: Vec<Section>,
    /// The agreements, by binary and name, whose work the report has done by comparing several machines.
    pub(super) settled: HashSet<[String; 2]>,
    /// The results that had others to be compared with, but from another seed.
    uncompared: Vec<Row>,
}

/// An instance of `#[agree]` that has passed, and whose files are whole.
#[derive(Clone, Copy)]
struct Passed<'a> {
    test: Test<'a>,
    returned: &'a Returned,
    role: Role,
}

/// What a pass is among all the runs of its instance on its kind of machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// The rest of the report shows this one.
    Result,
    /// It had another seed, or ran at the same time.
    OtherRun,
    Outdated,
}

impl Passed<'_> {
    /// Absent if no seed has had a part in it.
    fn run_seed(self) -> Option<u64> {
        self.test.last().seed.map(|seed| seed.run)
    }
}

impl Numbers {
    pub(super) fn of(merged: &Merged, baseline: Option<&Merged>) -> Self {
        let (mut numbers, mut tolerances) = (Self::default(), Tolerances::of_assertions(merged));
        let results = Vec::from_iter(merged.tests().filter_map(|test| numbers.result(test, "")));
        let mut all = results.clone();
        for Journal { header, other_passes, .. } in &merged.journals {
            for OtherPass { record, is_outdated } in other_passes {
                let role = if *is_outdated { Role::Outdated } else { Role::OtherRun };
                all.extend(
                    numbers
                        .result(Test { header, record }, " in another run")
                        .map(|it| Passed { role, ..it }),
                );
            }
        }
        numbers.compare_machines(merged, &all, &mut tolerances);
        if let Some(baseline) = baseline {
            numbers.compare_with_baseline(&results, &Earlier::new(baseline));
        }
        let (columns, rows) =
            ([&Row::PLACE[..], &["reason"]].concat(), std::mem::take(&mut numbers.uncompared));
        numbers.sections.push(Section::table("Values not compared", &columns, rows));
        numbers.sections.extend(tolerances.sections());
        numbers
    }

    /// Notes a problem if the test should have values, and they cannot be read. `of` says which run it is from.
    fn result<'a>(&mut self, test: Test<'a>, of: &str) -> Option<Passed<'a>> {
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

    fn cannot_read(&mut self, test: Test, of: &str, error: &dyn std::error::Error) {
        let [binary, name, machine] = test.key();
        self.problems.push(format!("NO VALUES: {binary} {name} on {machine}{of}: {error}"));
    }
}
