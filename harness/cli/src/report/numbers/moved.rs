//! `--baseline`: the results whose values are not what they were. That fails no report, since a change may be meant.

use hwtest_engine::model::Tolerance;
use hwtest_numbers::agreement::{mismatch, rule};
use hwtest_numbers::rule::Rule;
use hwtest_numbers::stored::{self, Unreadable};
use hwtest_numbers::wording::summary;

use super::tolerances::percent;
use super::{Numbers, Passed, Subject};
use crate::report::baseline::Earlier;
use crate::report::naturally;
use crate::report::section::{Group, Row, Section};

const OF_BASELINE: &str = " in the baseline";

enum Move {
    Not,
    /// How the values have changed, and the share of the tolerance that this uses.
    Within(String, f64),
    Beyond(String, Option<Box<Subject>>),
}

impl Numbers {
    pub(super) fn compare_with_baseline(&mut self, results: &[Passed], earlier: &Earlier) {
        let (mut beyond, mut within, mut results) = (Vec::new(), Vec::new(), results.to_vec());
        results.sort_by(|a, b| naturally(a.test.key(), b.test.key()));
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
                Ok(Move::Not) => {}
                Ok(Move::Within(how, used)) => within.push(Row::of(test, &[&percent(used), &how])),
                Ok(Move::Beyond(how, subject)) => beyond.push(Group {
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
                columns: Row::PLACE.into(),
                groups: beyond,
            },
            Section::table(
                "Moved within the tolerance",
                &[&Row::PLACE[..], &["used", "change"]].concat(),
                within,
            ),
        ]);
    }
}

fn movement(now: Passed, before: Passed) -> Result<Move, Unreadable> {
    let (got, want) = (&now.returned.values[0], &before.returned.values[0]);
    if !stored::are_alike(got, want) {
        return Ok(Move::Beyond(mismatch(got, want), None));
    } else if stored::are_identical(got, want)? {
        return Ok(Move::Not);
    }
    // Today's tolerance counts. A NaN that was there before has not moved.
    let mut rule = rule(got, got, now.returned.tolerance_scale);
    rule.tolerance.equal_nan = true;
    let by_tolerance = stored::compare(got, want, rule)?;
    if by_tolerance.differing > 0 {
        let subject = Subject { got: got.clone(), want: want.clone(), rule };
        return Ok(Move::Beyond(summary(&by_tolerance, &got.shape), Some(subject.into())));
    }
    let tolerance = Tolerance { equal_nan: true, ..Tolerance::default() };
    let exactly = stored::compare(got, want, Rule { tolerance, ..rule })?;
    Ok(match exactly.differing {
        0 => Move::Not,
        _ => Move::Within(summary(&exactly, &got.shape), by_tolerance.used),
    })
}
