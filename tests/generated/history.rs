//! Checks `cargo hwtest history` on a case, with each step as one run. The history must show the
//! results that the model has already accepted.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::evidence::{Evidence, Id, Verdict};
use crate::model::ensure;

/// Returns the letter that the history should show for each test of one step. A dependency that
/// several shards ran is left out, since the model of the report covers it.
pub(crate) fn letters(shards: &[Evidence]) -> BTreeMap<Id, char> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for Evidence { journals, .. } in shards {
        for id in &journals.planned {
            all.entry(id.clone()).or_default().push(match journals.results.get(id) {
                None => '?',
                Some(it) if it.was_interrupted && !it.was_retried => '?',
                Some(it) if it.is_flaky() => 'f',
                Some(it) => match it.verdict {
                    Verdict::Pass => '.',
                    Verdict::Xfail => 'x',
                    Verdict::Skip => 's',
                    Verdict::Fail => 'F',
                },
            });
        }
    }
    all.into_iter().filter(|(_, letters)| letters.len() == 1).map(|(id, it)| (id, it[0])).collect()
}

/// Checks the data embedded in the history's HTML page against the expected letters of each step.
pub(crate) fn check(page: &str, steps: &[BTreeMap<Id, char>]) -> Result<(), String> {
    let constant = |name: &str| -> Value {
        let (_, rest) = page.split_once(&format!("const {name} = ")).unwrap();
        serde_json::from_str(&rest.split_once(";\n").unwrap().0.replace(",\n]", "]")).unwrap()
    };
    let (suites, rows) = (constant("suites"), constant("rows"));
    let mut strips = BTreeMap::<Id, Vec<_>>::new();
    for row in rows.as_array().unwrap() {
        let binary = suites[row[0].as_u64().unwrap() as usize][0].as_str().unwrap();
        let id = format!("{binary} {}", row[1].as_str().unwrap());
        strips.entry(id).or_default().push(row[2].as_str().unwrap().replace('q', "s"));
    }
    for (step, letters) in steps.iter().enumerate() {
        for (id, letter) in letters {
            let shown = strips.get(id).into_iter().flatten().filter_map(|it| it.chars().nth(step));
            let shown = String::from_iter(shown.filter(|&it| it != '-'));
            ensure!(
                shown == letter.to_string(),
                "{id} has `{shown}` in step {step}, and not `{letter}`"
            );
        }
    }
    Ok(())
}
