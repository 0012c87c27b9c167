//! The tolerances that are nearly used up, and so may fail on the next device; and those that would let a fault through.

use std::collections::BTreeMap;

use hwtest_engine::model::Margin;
use hwtest_numbers::rule::{is_loosened, scaled};
use hwtest_numbers::wording::{rounded, tolerance};

use super::Passed;
use crate::report::section::{Row, Section};
use crate::report::{Merged, Test};

/// Shares of a tolerance.
const NEARLY_ALL: f64 = 0.8;
const NEXT_TO_NONE: f64 = 1e-3;

/// By place in the source, and tolerance.
pub(super) struct Tolerances<'a>(BTreeMap<(String, String), Use<'a>>);

/// What all tests on all machines have needed of one tolerance.
struct Use<'a> {
    /// The largest share that has passed, and its test.
    most: Option<(f64, Test<'a>)>,
    has_failed: bool,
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

    /// For the result that has been furthest from another of its case.
    pub(super) fn add_agreement(&mut self, Passed { test, returned, .. }: Passed<'a>, used: f64) {
        let tolerance = scaled(returned.values[0].tolerance, returned.tolerance_scale);
        let is_loosened = is_loosened(tolerance, returned.values[0].default_tolerance);
        self.add(test, &Margin { place: returned.place.clone(), tolerance, is_loosened, used });
    }

    fn add(&mut self, test: Test<'a>, margin: &Margin) {
        let unused = Use { most: None, has_failed: false, is_loosened: margin.is_loosened };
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
        for ((place, tolerance), &Use { most, has_failed, is_loosened }) in &self.0 {
            let Some((used, test)) = most else { continue };
            let row = |measure: &str| Row::of(test, &[place, tolerance, measure]);
            if used >= NEARLY_ALL {
                tight.push((used, row(&percent(used))));
            // Exact results are common, and say nothing against the default of their type.
            } else if used < NEXT_TO_NONE && !has_failed && (used > 0.0 || is_loosened) {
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
        let columns = |measure| [&Row::PLACE[..], &["place", "tolerance", measure]].concat();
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
