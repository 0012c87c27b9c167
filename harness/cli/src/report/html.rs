//! Writes the HTML report: all results, with their attempts and output, as data for
//! `page/report.js`.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::absent::{Absent, ResultSource};
use super::causes::Cause;
use super::page::{self, literal};
use super::section::{ReportSections, anchor};
use super::{Merged, TestRecord, natural_cmp};
use hwtest_engine::model::{self, Attempt, Outcome};
use hwtest_engine::report::details;
use hwtest_engine::report::journal::Header;
use hwtest_engine::report::journal::read::Journal;
use hwtest_runtime::capture::Capture;

/// How many bytes the page keeps from the start of an attempt's output, and from its end.
const OUTPUT_END: usize = 32 << 10;

/// Returns the word on a result's badge, which is also its CSS class.
fn state(test: TestRecord) -> &'static str {
    match test.last().outcome {
        Outcome::Failed { cause: model::Failure::Crash, .. } => "crash",
        Outcome::Failed { cause: model::Failure::Timeout, .. } => "timeout",
        Outcome::Failed { .. } => "failed",
        _ if test.record.result.is_flaky() => "flaky",
        Outcome::Passed => "passed",
        Outcome::Xfailed { .. } => "xfailed",
        Outcome::Skipped { .. } => "skipped",
    }
}

/// Interns strings that many results repeat, so that the page has each once and rows refer to it by
/// index.
#[derive(Default)]
struct StringTable {
    all: Vec<String>,
    positions: HashMap<String, usize>,
}

impl StringTable {
    fn add(&mut self, text: &str) -> usize {
        self.positions.get(text).copied().unwrap_or_else(|| {
            self.all.push(text.to_owned());
            *self.positions.entry(text.to_owned()).or_insert(self.all.len() - 1)
        })
    }
}

/// An element of the page's `shards` array: a journal, or shards that have left no journal.
#[derive(Default, Serialize)]
struct PageShard<'a> {
    binary: &'a str,
    machine: &'a str,
    host: &'a str,
    shard: String,
    started: f64,
    /// The duration, or `None` if the shard did not finish.
    seconds: Option<f64>,
    devices: &'a [String],
    is_missing: bool,
}

impl<'a> PageShard<'a> {
    fn of(source: ResultSource<'a>, merged: &'a Merged) -> Self {
        match source {
            ResultSource::Missing { binary, machine, shards } => {
                Self { binary, machine, shard: shards.into(), is_missing: true, ..Self::default() }
            }
            ResultSource::Journal(position) => {
                let Journal { header, seconds, .. } = &merged.journals[position];
                let Header { binary, machine, host, shard, started, devices, .. } = header;
                let (shard, started, seconds) = (shard.to_string(), *started, *seconds);
                Self { binary, machine, host, shard, started, seconds, devices, is_missing: false }
            }
        }
    }
}

/// What the page shows when a failure is opened: its link, rerun command and each failed attempt's
/// output.
#[derive(Serialize)]
struct PageFailure {
    anchor: String,
    command: String,
    outputs: Vec<String>,
}

/// One attempt in the timeline: its start and duration in milliseconds, its worker, and its devices
/// as indices into the string table.
type Bar = (u64, u64, usize, Vec<usize>);

/// An element of the page's `rows` array: shard index, test name, variant, state, reason, attempts
/// and failure. Variant, state and reason are indices into the string table.
type PageRow<'a> = (usize, &'a str, usize, usize, usize, Vec<Bar>, Option<PageFailure>);

fn result<'a>(shard: usize, test: TestRecord<'a>, words: &mut StringTable) -> PageRow<'a> {
    let attempts = || test.record.result.retried.iter().chain([test.last()]);
    let failed = || attempts().filter(|attempt| attempt.outcome.is_failure());
    let reason = match failed().next_back().map(Cause::of) {
        Some(cause) => [cause.first_line(), cause.place.as_deref().unwrap_or_default()].join(" "),
        None => test.last().outcome.message().unwrap_or_default().to_owned(),
    };
    let (variant, state, reason) = (
        words.add(test.record.variant.as_deref().unwrap_or_default()),
        words.add(state(test)),
        words.add(reason.trim_end()),
    );
    let bars = attempts().flat_map(|attempt| &attempt.ran).map(|ran| {
        let devices = ran.devices.iter().map(|device| words.add(device)).collect();
        ((ran.start * 1e3) as u64, (ran.seconds * 1e3) as u64, ran.worker, devices)
    });
    let failure = || PageFailure {
        anchor: anchor(test),
        command: test.command(),
        outputs: failed().map(output).collect(),
    };
    (
        shard,
        &test.record.name,
        variant,
        state,
        reason,
        bars.collect(),
        failed().next().map(|_| failure()),
    )
}

fn output(attempt: &Attempt) -> String {
    let mut ends = Capture::keeping(OUTPUT_END);
    ends.push(details(attempt).as_bytes());
    ends.take()
}

/// A result, or the reason why there is none.
type Found<'a> = Result<TestRecord<'a>, &'a str>;

pub(super) fn page(
    merged: &Merged,
    report: &ReportSections,
    out: &mut impl Write,
) -> io::Result<()> {
    let scripts = [
        include_str!("page/timeline.js"),
        include_str!("page/difference.js"),
        include_str!("page/search.js"),
        include_str!("page/report.js"),
    ];
    page::write("report", report, &scripts, out, |out| results(merged, out))
}

/// Writes the JavaScript constants `rows`, `words` and `shards`.
fn results(merged: &Merged, out: &mut dyn Write) -> io::Result<()> {
    let mut sources = Vec::from_iter((0..merged.journals.len()).map(ResultSource::Journal));
    let mut positions = HashMap::<_, _>::from_iter(sources.iter().copied().zip(0..));
    let mut all = Vec::<(usize, &str, Found)>::new();
    for (at, Journal { header, records, .. }) in merged.journals.iter().enumerate() {
        all.extend(
            records.iter().map(|record| (at, &*record.name, Ok(TestRecord { header, record }))),
        );
    }
    for Absent { name, from, reason } in merged.absent() {
        let at = positions.entry(from).or_insert_with(|| {
            sources.push(from);
            sources.len() - 1
        });
        all.push((*at, name, Err(reason)));
    }
    let shards = Vec::from_iter(sources.into_iter().map(|source| PageShard::of(source, merged)));
    all.sort_by(|a, b| natural_cmp([shards[a.0].binary, a.1], [shards[b.0].binary, b.1]));

    // Only a result says which part of a name is the variant. For a test without one, guess from
    // the variants that other tests have.
    let variants =
        HashSet::<_>::from_iter(merged.tests().flat_map(|it| it.record.variant.as_deref()));
    let mut words = StringTable::default();
    writeln!(out, "const rows = [")?;
    for same in all.chunk_by(|a, b| (shards[a.0].binary, a.1) == (shards[b.0].binary, b.1)) {
        for &(shard, name, found) in same {
            let row = match found {
                Ok(test) => result(shard, test, &mut words),
                Err(reason) => {
                    let variant = match same.iter().find_map(|(.., found)| found.ok()) {
                        Some(elsewhere) => elsewhere.record.variant.as_deref(),
                        None => name.rsplit("::").next().filter(|end| variants.contains(end)),
                    };
                    let [variant, state, reason] =
                        [variant.unwrap_or_default(), "missing", reason].map(|it| words.add(it));
                    (shard, name, variant, state, reason, Vec::new(), None)
                }
            };
            writeln!(out, "{},", literal(&row)?)?;
        }
    }
    writeln!(
        out,
        "];\nconst words = {};\nconst shards = {};",
        literal(&words.all)?,
        literal(&shards)?
    )
}
