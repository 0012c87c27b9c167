//! The data of the report's page: all results, with their attempts and output.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::absent::{Absent, Source};
use super::causes::Cause;
use super::page::{self, literal};
use super::section::{Report, anchor};
use super::{Merged, Test, naturally};
use hwtest_engine::model::{self, Attempt, Outcome};
use hwtest_engine::report::details;
use hwtest_engine::report::journal::Header;
use hwtest_engine::report::journal::read::Journal;
use hwtest_runtime::capture::Capture;

/// How much of each end of an attempt's output the page has.
const OUTPUT_END: usize = 32 << 10;

/// The word on a result's badge, which is also a class of the style sheet.
fn state(test: Test) -> &'static str {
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

/// Text that many results repeat is written once, and named by its position.
#[derive(Default)]
struct Words {
    all: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Words {
    fn add(&mut self, text: &str) -> usize {
        self.positions.get(text).copied().unwrap_or_else(|| {
            self.all.push(text.to_owned());
            *self.positions.entry(text.to_owned()).or_insert(self.all.len() - 1)
        })
    }
}

/// A journal, or shards that have left none.
#[derive(Default, Serialize)]
struct Shard<'a> {
    binary: &'a str,
    machine: &'a str,
    host: &'a str,
    shard: String,
    started: f64,
    /// Absent if it did not come to its end.
    seconds: Option<f64>,
    devices: &'a [String],
    is_missing: bool,
}

impl<'a> Shard<'a> {
    fn of(source: Source<'a>, merged: &'a Merged) -> Self {
        match source {
            Source::Missing { binary, machine, shards } => {
                Self { binary, machine, shard: shards.into(), is_missing: true, ..Self::default() }
            }
            Source::Journal(position) => {
                let Journal { header, seconds, .. } = &merged.journals[position];
                let Header { binary, machine, host, shard, started, devices, .. } = header;
                let (shard, started, seconds) = (shard.to_string(), *started, *seconds);
                Self { binary, machine, host, shard, started, seconds, devices, is_missing: false }
            }
        }
    }
}

#[derive(Serialize)]
struct Failure {
    anchor: String,
    command: String,
    outputs: Vec<String>,
}

/// An attempt's start and duration in milliseconds, its worker, and its devices.
type Bar = (u64, u64, usize, Vec<usize>);

/// The shard, the name, the variant, the state, the reason, the attempts, and the failure.
type Result<'a> = (usize, &'a str, usize, usize, usize, Vec<Bar>, Option<Failure>);

fn result<'a>(shard: usize, test: Test<'a>, words: &mut Words) -> Result<'a> {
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
    let failure = || Failure {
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
type Found<'a> = std::result::Result<Test<'a>, &'a str>;

pub(super) fn page(merged: &Merged, report: &Report, out: &mut impl Write) -> io::Result<()> {
    let scripts = [
        include_str!("page/timeline.js"),
        include_str!("page/difference.js"),
        include_str!("page/search.js"),
        include_str!("page/report.js"),
    ];
    page::write("report", report, &scripts, out, |out| results(merged, out))
}

fn results(merged: &Merged, out: &mut dyn Write) -> io::Result<()> {
    let mut sources = Vec::from_iter((0..merged.journals.len()).map(Source::Journal));
    let mut positions = HashMap::<_, _>::from_iter(sources.iter().copied().zip(0..));
    let mut all = Vec::<(usize, &str, Found)>::new();
    for (at, Journal { header, records, .. }) in merged.journals.iter().enumerate() {
        all.extend(records.iter().map(|record| (at, &*record.name, Ok(Test { header, record }))));
    }
    for Absent { name, from, reason } in merged.absent() {
        let at = positions.entry(from).or_insert_with(|| {
            sources.push(from);
            sources.len() - 1
        });
        all.push((*at, name, Err(reason)));
    }
    let shards = Vec::from_iter(sources.into_iter().map(|source| Shard::of(source, merged)));
    all.sort_by(|a, b| naturally([shards[a.0].binary, a.1], [shards[b.0].binary, b.1]));

    // Only a result says which part of a name is the variant.
    let variants =
        HashSet::<_>::from_iter(merged.tests().flat_map(|it| it.record.variant.as_deref()));
    let mut words = Words::default();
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
