//! The report as one page. Its content is data, from which its script builds only what is looked at; so users'
//! text never passes through markup.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;

use super::causes::Cause;
use super::coverage::NO_RESULT;
use super::section::{Report, anchor};
use super::{Merged, Test, naturally};
use hwtest_engine::model::{Attempt, Outcome};
use hwtest_engine::report::details;
use hwtest_engine::report::journal::read::Journal;
use hwtest_engine::text::markup;
use hwtest_runtime::capture::Capture;
use hwtest_runtime::json;

/// How much of each end of an attempt's output the page has.
const OUTPUT_END: usize = 32 << 10;

/// A class of the style sheet, which is also the word to show.
fn state(test: Test) -> &'static str {
    match test.last().outcome {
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

#[derive(Serialize)]
struct Shard<'a> {
    binary: &'a str,
    machine: &'a str,
    host: &'a str,
    shard: String,
    started: f64,
}

#[derive(Serialize)]
struct Failure {
    anchor: String,
    command: String,
    outputs: Vec<String>,
}

/// An attempt's start and duration in milliseconds, its worker, and its devices.
type Bar = (u64, u64, usize, Vec<usize>);

/// The journal, the name, the variant, the state, the reason, the attempts, and the failure.
type Result<'a> = (usize, &'a str, usize, usize, usize, Vec<Bar>, Option<Failure>);

fn result<'a>(journal: usize, name: &'a str, test: Option<Test>, words: &mut Words) -> Result<'a> {
    let Some(test) = test else {
        return (
            journal,
            name,
            words.add(""),
            words.add("missing"),
            words.add(NO_RESULT),
            Vec::new(),
            None,
        );
    };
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
    (journal, name, variant, state, reason, bars.collect(), failed().next().map(|_| failure()))
}

fn output(attempt: &Attempt) -> String {
    let mut ends = Capture::keeping(OUTPUT_END);
    ends.push(details(attempt).as_bytes());
    ends.take()
}

/// Nothing in it can end the script, or look like a tag.
fn literal(value: &impl Serialize) -> io::Result<String> {
    Ok(json::text(value)?.replace('<', r"\u003c"))
}

pub(super) fn page(merged: &Merged, report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut parts = include_str!("page/page.html").split("{{}}");
    let mut go_on = |out: &mut dyn Write, text: &str| {
        write!(out, "{}{text}", parts.next().expect("the page has its places"))
    };
    go_on(out, include_str!("page/style.css"))?;
    go_on(out, &without_script(report))?;
    go_on(out, &format!("const report = {};\nconst rows = [\n", literal(report)?))?;

    let mut results = Vec::new();
    for (at, journal @ Journal { header, records, .. }) in merged.journals.iter().enumerate() {
        results.extend(
            records.iter().map(|record| (at, &*record.name, Some(Test { header, record }))),
        );
        results.extend(journal.without_result().into_iter().map(|name| (at, name, None)));
    }
    let binary = |at: usize| &*merged.journals[at].header.binary;
    results.sort_by(|a, b| naturally([binary(a.0), a.1], [binary(b.0), b.1]));
    let mut words = Words::default();
    for (journal, name, test) in results {
        writeln!(out, "{},", literal(&result(journal, name, test, &mut words))?)?;
    }
    let shards = Vec::from_iter(merged.journals.iter().map(|Journal { header, .. }| Shard {
        binary: &header.binary,
        machine: &header.machine,
        host: &header.host,
        shard: header.shard.to_string(),
        started: header.started,
    }));
    writeln!(
        out,
        "];\nconst words = {};\nconst shards = {};",
        literal(&words.all)?,
        literal(&shards)?
    )?;
    out.write_all(
        [
            include_str!("page/elements.js"),
            include_str!("page/timeline.js"),
            include_str!("page/difference.js"),
            include_str!("page/report.js"),
        ]
        .concat()
        .as_bytes(),
    )?;
    go_on(out, "")
}

/// Some CI systems show a page without running its script.
fn without_script(Report { headline, date, problems, failures, .. }: &Report) -> String {
    let causes = failures.groups.iter().map(|group| &group.heading);
    let lines =
        [headline, date].into_iter().chain(problems.iter().take(100)).chain(causes.take(100));
    lines.map(|line| format!("<p>{}</p>", markup(line))).collect()
}
