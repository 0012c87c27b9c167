//! Assembles the report: its headline, and the summary tables that follow the failures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use super::absent::{self, Reasons};
use super::causes::{self, Cause};
use super::coverage::Gap;
use super::numbers::NumberAnalysis;
use super::section::{Group, ReportSections, Row, Section, sorted};
use super::{Merged, TestRecord, baseline, natural_cmp};
use hwtest_engine::model::{Failure, Outcome};
use hwtest_engine::report::journal::read::Journal;
use hwtest_engine::report::journal::{EarlyEnd, Record};
use hwtest_engine::text::count;

pub(super) fn report(
    merged: &Merged,
    baseline: Option<&Merged>,
    numbers: NumberAnalysis,
) -> ReportSections {
    let mut sections =
        Vec::from_iter(baseline.into_iter().flat_map(|it| baseline::changes(merged, it)));
    sections.extend(numbers.sections);
    sections.extend([sick(merged), never_ran(merged, &numbers.settled)]);
    sections.extend([flaky, mended_errors, by_shard, by_module, slowest].map(|make| make(merged)));
    sections.retain(|section| !section.groups.is_empty());
    ReportSections {
        passed: merged.passed(),
        headline: headline(merged),
        date: date(merged),
        problems: merged.coverage.problems.clone(),
        failures: causes::failures(merged),
        sections,
    }
}

#[derive(Clone, Copy, Default)]
struct OutcomeCounts {
    passed: usize,
    /// Failures other than crashes and timeouts.
    failed: usize,
    crashed: usize,
    timed_out: usize,
    skipped: usize,
    xfailed: usize,
    flaky: usize,
    no_result: usize,
    seconds: f64,
}

impl OutcomeCounts {
    const COLUMNS: [&str; 9] = [
        "passed",
        "failed",
        "crashed",
        "timed out",
        "skipped",
        "xfailed",
        "flaky",
        "no result",
        "seconds",
    ];

    fn of<'a>(records: impl IntoIterator<Item = &'a Record>, no_result: usize) -> Self {
        let mut counts = Self { no_result, ..Self::default() };
        records.into_iter().for_each(|record| counts.add(record));
        counts
    }

    fn of_all(merged: &Merged) -> Self {
        Self::of(merged.tests().map(|test| test.record), merged.coverage.without_result)
    }

    fn add(&mut self, Record { result, .. }: &Record) {
        *match result.last.outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed { cause: Failure::Crash, .. } => &mut self.crashed,
            Outcome::Failed { cause: Failure::Timeout, .. } => &mut self.timed_out,
            Outcome::Failed { .. } => &mut self.failed,
            Outcome::Skipped { .. } => &mut self.skipped,
            Outcome::Xfailed { .. } => &mut self.xfailed,
        } += 1;
        self.flaky += usize::from(result.is_flaky());
        self.seconds += result.last.seconds();
    }

    fn failures(self) -> usize {
        self.failed + self.crashed + self.timed_out
    }

    fn row<const N: usize>(self, start: [&str; N]) -> Row {
        let Self {
            passed,
            failed,
            crashed,
            timed_out,
            skipped,
            xfailed,
            flaky,
            no_result,
            seconds,
        } = self;
        let mut row =
            Row { is_uneventful: self.failures() + flaky + no_result == 0, ..Row::new(start) };
        row.cells.extend(
            [passed, failed, crashed, timed_out, skipped, xfailed, flaky, no_result]
                .map(|it| it.to_string()),
        );
        row.cells.push(format!("{seconds:.2}"));
        row
    }
}

/// Builds a table of counts with a "total" row at its end.
fn with_total<const N: usize>(
    title: &'static str,
    columns: [&'static str; N],
    rows: Vec<Row>,
    total: OutcomeCounts,
) -> Section {
    let mut section =
        Section::table(title, &[&columns[..], &OutcomeCounts::COLUMNS].concat(), rows);
    let start = std::array::from_fn::<_, N, _>(|column| if column == 0 { "total" } else { "" });
    section.groups.iter_mut().for_each(|group| group.total = Some(total.row(start).cells));
    section
}

pub(super) fn headline(merged: &Merged) -> String {
    let counts @ OutcomeCounts { passed, skipped, xfailed, flaky, no_result, .. } =
        OutcomeCounts::of_all(merged);
    let (verdict, failed) = (if merged.passed() { "ok" } else { "FAILED" }, counts.failures());
    let mut line = format!(
        "{verdict}. {passed} passed; {failed} failed; {skipped} skipped; {xfailed} xfailed; {flaky} flaky"
    );
    if merged.coverage.gaps.iter().any(|gap| gap.tests.is_none()) {
        let number = if no_result == 0 { "some".into() } else { format!("over {no_result}") };
        line += &format!("; {number} with no result");
    } else if no_result > 0 {
        line += &format!("; {no_result} with no result");
    }
    if merged.coverage.unstarted > 0 {
        line += &format!("; {} not started by nextest or CTest", merged.coverage.unstarted);
    }
    let mended = merged.mended_errors().len();
    line.extend((mended > 0).then(|| format!("; {} that did not recur", count(mended, "error"))));
    line + &format!("; from {}", count(merged.journals.len(), "journal"))
}

/// Formats a Unix time to the minute, such as `2031-05-17 03:20 UTC`.
pub(super) fn format_minute(seconds: f64) -> String {
    // humantime cannot write a year after 9999.
    let time = UNIX_EPOCH + Duration::try_from_secs_f64(seconds.min(2e11)).unwrap_or_default();
    format!("{:.16} UTC", humantime::format_rfc3339_seconds(time).to_string().replace('T', " "))
}

/// Formats the time from the first journal's start to the last journal's end.
fn date(merged: &Merged) -> String {
    let starts = || merged.journals.iter().map(|journal| journal.header.started);
    let ends = merged
        .journals
        .iter()
        .map(|journal| journal.header.started + journal.seconds.unwrap_or(0.0));
    match starts().reduce(f64::min).map(format_minute).zip(ends.reduce(f64::max).map(format_minute))
    {
        Some((start, end)) if start == end => start,
        Some((start, end)) => {
            format!("{} to {}", &start[..16], end.strip_prefix(&start[..11]).unwrap_or(&end))
        }
        None => String::new(),
    }
}

/// Lists the devices on which tests failed that then passed on another device.
fn sick(merged: &Merged) -> Section {
    let rows = merged.journals.iter().flat_map(|Journal { header, sick_devices, .. }| {
        sick_devices.iter().map(|sick| {
            Row::new([
                &sick.device,
                &header.machine,
                &header.shard.to_string(),
                &sick.tests.join(", "),
            ])
        })
    });
    Section::table(
        "Sick devices",
        &["device", "machine", "shard", "failed on it, and passed on another"],
        rows,
    )
}

/// Lists the tests that ran on no machine, grouped by reason. `settled` has the `::agreement`
/// instances to leave out: each machine skipped them for lack of a second result, but the report
/// has compared the numbers between machines.
fn never_ran(merged: &Merged, settled: &HashSet<[String; 2]>) -> Section {
    let mut by_reasons = BTreeMap::<Reasons, Vec<[&str; 2]>>::new();
    for (test, reasons) in absent::never_ran(merged) {
        if !settled.contains(&test.map(str::to_owned)) {
            by_reasons.entry(reasons).or_default().push(test);
        }
    }
    let group = |(reasons, mut tests): (Reasons, Vec<[&str; 2]>)| {
        tests.sort_by(|a, b| natural_cmp(*a, *b));
        let mut machines = BTreeMap::<_, Vec<_>>::new();
        reasons
            .into_iter()
            .for_each(|(machine, reason)| machines.entry(reason).or_default().push(machine));
        let parts = machines
            .iter()
            .map(|(reason, machines)| format!("{reason} (on {})", machines.join(", ")));
        Group {
            heading: format!("{} × {}", tests.len(), Vec::from_iter(parts).join("; ")),
            rows: tests.iter().map(|&[binary, name]| Row::new([name, binary])).collect(),
            ..Group::default()
        }
    };
    let mut groups = Vec::from_iter(by_reasons.into_iter().map(group));
    groups.sort_by_key(|group| Reverse(group.rows.len()));
    Section { title: "Ran on no machine", columns: vec!["test", "binary"], groups }
}

fn flaky(merged: &Merged) -> Section {
    let row = |test: TestRecord| {
        let retried = &test.record.result.retried;
        Row::of(test, &[&(retried.len() + 1).to_string(), Cause::of(&retried[0]).first_line()])
    };
    let tests = sorted(merged.flaky());
    Section::table(
        "Flaky",
        &[&Row::TEST_COLUMNS[..], &["attempts", "first cause"]].concat(),
        tests.into_iter().map(row),
    )
}

fn mended_errors(merged: &Merged) -> Section {
    let row = |(journal, error): (&Journal, &String)| {
        Row::new([
            &*journal.title(),
            &format_minute(journal.header.started),
            error.lines().next().unwrap_or_default(),
        ])
    };
    Section::table(
        "Errors that did not recur",
        &["journal", "started", "error"],
        merged.mended_errors().into_iter().map(row),
    )
}

fn state(journal: &Journal) -> &'static str {
    let is_complete = journal.is_complete();
    match journal.stop {
        _ if is_complete && journal.errors.is_empty() => "complete",
        Some(EarlyEnd::Require) => "--require not met",
        Some(EarlyEnd::SetUp) => "set-up failed",
        Some(EarlyEnd::Interrupted) => "interrupted",
        None if !is_complete => "INCOMPLETE",
        None => "ERROR",
    }
}

fn by_shard(merged: &Merged) -> Section {
    let mut rows = Vec::new();
    // Under nextest or CTest each test has its own journal. Merge those into one row.
    let is_same = |a: &Journal, b: &Journal| {
        let place = |Journal { header, .. }: &Journal| {
            (header.binary.clone(), header.machine.clone(), header.shard)
        };
        [a, b].iter().all(|it| it.header.run.as_ref().is_some_and(|run| run.is_piece))
            && place(a) == place(b)
    };
    for journals in merged.journals.chunk_by(is_same) {
        let header = &journals[0].header;
        let counts = OutcomeCounts::of(
            journals.iter().flat_map(|it| &it.records),
            journals.iter().map(|it| it.without_result().len()).sum(),
        );
        let trouble = journals.iter().map(state).find(|&state| state != "complete");
        if trouble.is_none() && journals.iter().all(|journal| journal.is_replaced) {
            continue;
        }
        let shard = [header.shard.to_string(), header.selection().to_owned()].join(" ");
        let mut row = counts.row([
            &header.binary,
            &header.machine,
            shard.trim_end(),
            trouble.unwrap_or("complete"),
        ]);
        row.is_uneventful &= trouble.is_none();
        rows.push(row);
    }
    for Gap { binary, shards, owner, tests, .. } in &merged.coverage.gaps {
        let counts = OutcomeCounts { no_result: tests.unwrap_or(0), ..OutcomeCounts::default() };
        let row = counts.row([binary, owner.known().unwrap_or("?"), shards, "MISSING"]);
        rows.push(Row { is_uneventful: false, ..row });
    }
    with_total(
        "By shard",
        ["binary", "machine", "shard", "state"],
        rows,
        OutcomeCounts::of_all(merged),
    )
}

fn by_module(merged: &Merged) -> Section {
    let mut modules = HashMap::<[&str; 2], OutcomeCounts>::new();
    for TestRecord { header, record } in merged.tests() {
        let module = if record.module.is_empty() { "(root)" } else { &record.module };
        modules.entry([&header.binary, module]).or_default().add(record);
    }
    let mut modules = Vec::from_iter(modules);
    modules.sort_by(|a, b| natural_cmp(a.0, b.0));
    let mut rows = Vec::from_iter(modules.iter().map(|(names, counts)| counts.row(*names)));
    // The module of a test without a result is unknown.
    let no_result = merged.coverage.without_result;
    rows.extend(
        (no_result > 0)
            .then(|| OutcomeCounts { no_result, ..OutcomeCounts::default() }.row(["?", "?"])),
    );
    with_total("By module", ["binary", "module"], rows, OutcomeCounts::of_all(merged))
}

fn slowest(merged: &Merged) -> Section {
    let mut tests = Vec::from_iter(merged.tests().filter(|test| test.seconds() > 0.0));
    tests.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    let rows =
        tests.into_iter().take(10).map(|test| Row::of(test, &[&format!("{:.3}", test.seconds())]));
    Section::table("Slowest", &[&Row::TEST_COLUMNS[..], &["seconds"]].concat(), rows)
}
