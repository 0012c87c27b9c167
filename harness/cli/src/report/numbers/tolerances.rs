//! Finds tolerances that are nearly used up, and so may fail on the next device, and tolerances so
//! loose that they would let a bug through.

use std::collections::BTreeMap;

use hwtest_engine::model::Margin;
use hwtest_numbers::rule::{is_loosened, scaled};
use hwtest_numbers::wording::{rounded, tolerance};

use super::Passed;
use crate::report::section::{Row, Section};
use crate::report::{Merged, TestRecord};

/// A tolerance is nearly used up if an error reaches this fraction of it.
const TIGHT_FROM: f64 = 0.8;
/// A tolerance is loose if all errors stay below this fraction of it.
const LOOSE_BELOW: f64 = 1e-3;

/// The use of each tolerance, keyed by its source location and its value as text.
pub(super) struct Tolerances<'a>(BTreeMap<(String, String), ToleranceUse<'a>>);

/// How much of one tolerance the tests have used, over all machines.
struct ToleranceUse<'a> {
    /// The largest fraction used by a comparison that passed, and the test that made it.
    most: Option<(f64, TestRecord<'a>)>,
    has_failed: bool,
    /// Whether the tolerance is looser than the default for the values' type.
    is_loosened: bool,
}

pub(super) fn percent(share: f64) -> String {
    format!("{}%", rounded(100.0 * share))
}

impl<'a> Tolerances<'a> {
    pub(super) fn of_assertions(merged: &'a Merged) -> Self {
        let mut tolerances = Self(BTreeMap::new());
        for test in merged.tests() {
            let attempts = test.record.result.retried.iter().chain([test.last()]);
            attempts.flat_map(|it| &it.margins).for_each(|margin| tolerances.add(test, margin));
        }
        tolerances
    }

    /// Records how much of its tolerance an `#[agree]` case used. The result given is the one
    /// furthest from another result of the case.
    pub(super) fn add_agreement(&mut self, Passed { test, returned, .. }: Passed<'a>, used: f64) {
        let tolerance = scaled(returned.values[0].tolerance, returned.tolerance_scale);
        let is_loosened = is_loosened(tolerance, returned.values[0].default_tolerance);
        self.add(test, &Margin { place: returned.place.clone(), tolerance, is_loosened, used });
    }

    fn add(&mut self, test: TestRecord<'a>, margin: &Margin) {
        let unused =
            ToleranceUse { most: None, has_failed: false, is_loosened: margin.is_loosened };
        let known =
            self.0.entry((margin.place.clone(), tolerance(margin.tolerance))).or_insert(unused);
        if margin.used > 1.0 {
            known.has_failed = true;
        } else if known.most.is_none_or(|(most, _)| margin.used > most) {
            known.most = Some((margin.used, test));
        }
    }

    pub(super) fn sections(&self) -> [Section; 2] {
        let (mut tight, mut loose) = (Vec::new(), Vec::new());
        for ((place, tolerance), &ToleranceUse { most, has_failed, is_loosened }) in &self.0 {
            let Some((used, test)) = most else { continue };
            let row = |measure: &str| Row::of(test, &[place, tolerance, measure]);
            if used >= TIGHT_FROM {
                tight.push((used, row(&percent(used))));
            // Exact results are common, and are no reason to call a type's default tolerance loose.
            } else if used < LOOSE_BELOW && !has_failed && (used > 0.0 || is_loosened) {
                let factor = if used > 0.0 {
                    format!("{} times", rounded(1.0 / used))
                } else {
                    "no error seen".into()
                };
                loose.push((is_loosened, row(&factor)));
            }
        }
        tight.sort_by(|a, b| b.0.total_cmp(&a.0));
        loose.sort_by_key(|&(is_loosened, _)| !is_loosened);
        let columns = |measure| [&Row::TEST_COLUMNS[..], &["place", "tolerance", measure]].concat();
        [
            Section::table(
                "Tolerances nearly used up",
                &columns("used"),
                tight.into_iter().map(|it| it.1),
            ),
            Section::table(
                "Loose tolerances",
                &columns("looser by"),
                loose.into_iter().map(|it| it.1),
            ),
        ]
    }
}
