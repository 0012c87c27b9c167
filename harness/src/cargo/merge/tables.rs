//! The report's content, as sections of tables that any format can show.

use std::collections::BTreeMap;

use super::{Merged, coverage};
use crate::model::Outcome;
use crate::report::journal::Record;
use crate::report::journal::read::Journal;
use crate::text::count;

pub(super) struct Section {
    pub(super) title: String,
    /// Empty for a plain list.
    pub(super) columns: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
}

pub(super) const PROBLEMS: &str = "Problems";
pub(super) const FAILED: &str = "Failed";
pub(super) const SICK: &str = "Sick devices";
pub(super) const NEVER_RAN: &str = "Ran on no machine";

const COUNTED: [&str; 6] = ["passed", "failed", "skipped", "xfailed", "flaky", "seconds"];

#[derive(Default)]
struct Counts {
    /// In the order of [`COUNTED`].
    tests: [usize; 5],
    seconds: f64,
}

fn seconds(record: &Record) -> f64 {
    record.result.last.ran.as_ref().map_or(0.0, |ran| ran.seconds)
}

impl Counts {
    fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut counts = Self::default();
        records.into_iter().for_each(|record| counts.add(record));
        counts
    }

    fn add(&mut self, record: &Record) {
        let [passed, failed, skipped, xfailed, flaky] = &mut self.tests;
        *match record.result.last.outcome {
            Outcome::Passed => passed,
            Outcome::Failed { .. } => failed,
            Outcome::Skipped { .. } => skipped,
            Outcome::Xfailed { .. } => xfailed,
        } += 1;
        *flaky += usize::from(record.result.is_flaky());
        self.seconds += seconds(record);
    }

    fn after(&self, cells: &[&str]) -> Vec<String> {
        let counts =
            self.tests.iter().map(usize::to_string).chain([format!("{:.2}", self.seconds)]);
        cells.iter().map(|&cell| cell.to_owned()).chain(counts).collect()
    }
}

pub(super) fn headline(merged: &Merged) -> String {
    let counts = Counts::of(merged.records().map(|(_, record)| record));
    let parts: Vec<_> =
        counts.tests.iter().zip(COUNTED).map(|(count, word)| format!("{count} {word}")).collect();
    let verdict = if merged.passed() { "ok" } else { "FAILED" };
    format!("{verdict}. {}; from {}", parts.join("; "), count(merged.journals.len(), "journal"))
}

fn section(
    title: &str,
    columns: &[&'static str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Section {
    Section { title: title.to_owned(), columns: columns.to_vec(), rows: rows.into_iter().collect() }
}

fn row((journal, record): (&Journal, &Record), last: String) -> Vec<String> {
    vec![
        journal.header.binary.clone(),
        record.name.to_string(),
        journal.header.machine.clone(),
        last,
    ]
}

/// The first is the headline, and has no rows. The others are there only if they have rows.
pub(super) fn sections(merged: &Merged) -> Vec<Section> {
    let failed = merged.records().filter(|(_, record)| record.result.last.outcome.is_failure());
    let failed = failed
        .map(|test| row(test, test.1.result.last.outcome.message().unwrap_or("failed").into()));
    let flaky = merged.records().filter(|(_, record)| record.result.is_flaky());
    let flaky = flaky.map(|test| row(test, (test.1.result.retried.len() + 1).to_string()));
    let never = coverage::never_ran(&merged.journals).into_iter();
    let never = never.map(|((binary, name), why)| {
        vec![binary.into(), name.into(), Vec::from_iter(why).join("; ")]
    });
    let sick = merged.journals.iter().flat_map(|Journal { header, sick_devices, .. }| {
        sick_devices.iter().map(|sick| {
            vec![
                sick.device.clone(),
                header.machine.clone(),
                header.shard.to_string(),
                sick.tests.join(", "),
            ]
        })
    });
    let shards = merged.journals.iter().map(|journal| {
        let header = &journal.header;
        let state = if journal.is_complete() { "complete" } else { "INCOMPLETE" };
        Counts::of(&journal.records).after(&[
            &header.binary,
            &header.shard.to_string(),
            &header.machine,
            state,
        ])
    });

    let mut sections = vec![
        section(PROBLEMS, &[], merged.problems.iter().map(|problem| vec![problem.clone()])),
        section(FAILED, &["binary", "test", "machine", "cause"], failed),
        section(SICK, &["device", "machine", "shard", "failed on it, and passed on another"], sick),
        section(NEVER_RAN, &["binary", "test", "why"], never),
        section("Flaky", &["binary", "test", "machine", "attempts"], flaky),
        section(
            "By shard",
            &[["binary", "shard", "machine", "state"].as_slice(), &COUNTED].concat(),
            shards,
        ),
        section(
            "By module",
            &[["binary", "module"].as_slice(), &COUNTED].concat(),
            by_module(merged),
        ),
        section("Slowest", &["binary", "test", "machine", "seconds"], slowest(merged)),
    ];
    sections.retain(|section| !section.rows.is_empty());
    sections.insert(0, section(&format!("Result: {}", headline(merged)), &[], []));
    sections
}

fn by_module(merged: &Merged) -> Vec<Vec<String>> {
    let mut modules: BTreeMap<(&str, &str), Counts> = BTreeMap::new();
    for (journal, record) in merged.records() {
        let module = if record.module.is_empty() { "(root)" } else { &record.module };
        modules.entry((&journal.header.binary, module)).or_default().add(record);
    }
    modules.iter().map(|((binary, module), counts)| counts.after(&[binary, module])).collect()
}

fn slowest(merged: &Merged) -> Vec<Vec<String>> {
    let mut tests: Vec<_> =
        merged.records().map(|test| (seconds(test.1), test)).filter(|t| t.0 > 0.0).collect();
    tests.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    tests.into_iter().take(10).map(|(seconds, test)| row(test, format!("{seconds:.3}"))).collect()
}
