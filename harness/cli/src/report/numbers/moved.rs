//! `--baseline`: finds the results whose values have changed since the earlier run. A change does
//! not fail the report, since it may be intended.

use hwtest_engine::model::Tolerance;
use hwtest_numbers::agreement::{mismatch, rule};
use hwtest_numbers::rule::ToleranceRule;
use hwtest_numbers::stored::{self, Unreadable};
use hwtest_numbers::wording::summary;

use super::tolerances::percent;
use super::{DifferingValues, NumberAnalysis, Passed};
use crate::report::baseline::BaselineResults;
use crate::report::natural_cmp;
use crate::report::section::{Group, Row, Section};

const OF_BASELINE: &str = " in the baseline";

/// How a result's values have changed since the baseline.
enum ValueChange {
    Unchanged,
    /// Within the tolerance: a description of the change, and the fraction of the tolerance that it
    /// uses.
    Within(String, f64),
    /// Beyond the tolerance: a description, and the values to draw if they are comparable.
    Beyond(String, Option<Box<DifferingValues>>),
}

impl NumberAnalysis {
    pub(super) fn compare_with_baseline(&mut self, results: &[Passed], earlier: &BaselineResults) {
        let (mut beyond, mut within, mut results) = (Vec::new(), Vec::new(), results.to_vec());
        results.sort_by(|a, b| natural_cmp(a.test.key(), b.test.key()));
        for now @ Passed { test, .. } in results {
            let Some(before) = earlier.of(test).and_then(|it| self.result(it, OF_BASELINE)) else {
                continue;
            };
            if let Some((ours, theirs)) =
                now.run_seed().zip(before.run_seed()).filter(|(a, b)| a != b)
            {
                let reason = format!("it has --seed {ours}, and the baseline has --seed {theirs}");
                self.uncompared.push(Row::of(test, &[&reason]));
                continue;
            }
            match movement(now, before) {
                Ok(ValueChange::Unchanged) => {}
                Ok(ValueChange::Within(how, used)) => {
                    within.push(Row::of(test, &[&percent(used), &how]))
                }
                Ok(ValueChange::Beyond(how, subject)) => beyond.push(Group {
                    heading: format!("{} has moved: {how}", test.record.name),
                    rows: vec![Row::of(test, &[])],
                    subject: subject.map(|subject| *subject),
                    ..Group::default()
                }),
                Err(error) => self.cannot_read(test, "", &error),
            }
        }
        self.sections.extend([
            Section {
                title: "Moved beyond the tolerance",
                columns: Row::TEST_COLUMNS.into(),
                groups: beyond,
            },
            Section::table(
                "Moved within the tolerance",
                &[&Row::TEST_COLUMNS[..], &["used", "change"]].concat(),
                within,
            ),
        ]);
    }
}

fn movement(now: Passed, before: Passed) -> Result<ValueChange, Unreadable> {
    let (got, want) = (&now.returned.values[0], &before.returned.values[0]);
    if !stored::are_alike(got, want) {
        return Ok(ValueChange::Beyond(mismatch(got, want), None));
    } else if stored::are_identical(got, want)? {
        return Ok(ValueChange::Unchanged);
    }
    // Use the new run's tolerance. A NaN that was NaN before counts as unchanged.
    let mut rule = rule(got, got, now.returned.tolerance_scale);
    rule.tolerance.equal_nan = true;
    let by_tolerance = stored::compare(got, want, rule)?;
    if by_tolerance.differing > 0 {
        let subject = DifferingValues { got: got.clone(), want: want.clone(), rule };
        return Ok(ValueChange::Beyond(summary(&by_tolerance, &got.shape), Some(subject.into())));
    }
    let tolerance = Tolerance { equal_nan: true, ..Tolerance::default() };
    let exactly = stored::compare(got, want, ToleranceRule { tolerance, ..rule })?;
    Ok(match exactly.differing {
        0 => ValueChange::Unchanged,
        _ => ValueChange::Within(summary(&exactly, &got.shape), by_tolerance.used),
    })
}
