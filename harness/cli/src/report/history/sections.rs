//! Builds the history's report: a headline, and a section for each kind of change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::past::{History, NO_JOURNAL, RunSummary, SuiteHistory};
use super::series::{Cell, Failing, Series, Slower, TestState};
use crate::report::causes::Cause;
use crate::report::section::{Group, ReportSections, Row, Section};
use crate::report::tables::format_minute;
use hwtest_engine::text::{count, shortened, some_of};

/// The most runs in a row of text or Markdown. The HTML page shows all runs.
const MAX_RUNS_IN_A_STRIP: usize = 40;

pub(super) fn report(past: &History) -> ReportSections {
    let found = [
        failing(past, "Newly failing", true),
        failing(past, "Failing from the first run", false),
        flaky(past),
        no_longer_running(past),
        slower(past),
        fixed(past),
        longest(past, "Longest in quarantine", TestState::Quarantined),
        longest(past, "Longest known to fail", TestState::Xfailed),
    ];
    let [new, old, flaky, stopped, slower, ..] =
        found.each_ref().map(|it| it.groups.iter().map(|group| group.rows.len()).sum::<usize>());
    let [failures, sections @ ..] = found;
    let sections = sections.into_iter().filter(|it| !it.groups.is_empty()).chain([runs(past)]);

    let newest = &past.runs[past.runs.len() - 1];
    let mut problems =
        Vec::from_iter(newest.problems.iter().map(|it| format!("in {}: {it}", newest.name)));
    problems.extend(past.empty.iter().map(|it| format!("EMPTY: {it} has no journal")));
    if let [only] = &*past.runs {
        problems.push(format!(
            "ONE RUN: all of {} counts as one run; give a directory for each",
            only.name
        ));
    }
    let [first, last] = [0, past.runs.len() - 1].map(|at| format_minute(past.runs[at].started));
    ReportSections {
        passed: newest.passed && problems.is_empty() && new + old + flaky + stopped + slower == 0,
        headline: format!(
            "{new} newly failing; {old} failing from the first run; {flaky} flaky; {stopped} no longer running; \
             {slower} slower; from {}, of which the newest {}",
            count(past.runs.len(), "run"),
            if newest.passed { "is ok" } else { "has FAILED" }
        ),
        date: if first == last {
            first
        } else {
            format!("{} to {last}", first.trim_end_matches(" UTC"))
        },
        problems,
        failures,
        sections: sections.collect(),
    }
}

/// Returns the character that stands for a result, as the legend explains it.
pub(super) fn letter(cell: &Cell) -> char {
    match cell.state {
        TestState::Passed => '.',
        TestState::Flaky => 'f',
        TestState::Failed => 'F',
        TestState::Xfailed => 'x',
        TestState::Quarantined => 'q',
        TestState::Skipped => 's',
        TestState::Unlisted => '-',
        TestState::Unknown if cell.cause.own == NO_JOURNAL => '-',
        TestState::Unknown => '?',
    }
}

/// What a section says of one test.
struct TestTrend<'a, const N: usize> {
    /// The cause in the group's heading. Findings are grouped by `kind` and `since`, so their
    /// causes differ at most in the numbers of a failure's message.
    cause: &'a Cause,
    kind: u32,
    since: Option<usize>,
    cells: [String; N],
    /// Sorts the findings of a group, greatest first.
    weight: f32,
}

impl<'a, const N: usize> TestTrend<'a, N> {
    fn new(past: &'a History, cell: Cell, since: Option<usize>, cells: [String; N]) -> Self {
        let kind = if cell.state.is_bad() { cell.cause.kind } else { cell.cause.own };
        Self { cause: past.cause(cell), kind, since, cells, weight: 0.0 }
    }
}

/// Which groups come first in a section, by the run in which their change began.
#[derive(Clone, Copy, PartialEq)]
enum GroupOrder {
    Newest,
    Oldest,
}

/// Builds a section from the tests for which `find` has a finding, grouped by cause and first run.
fn section<'a, const N: usize>(
    past: &'a History,
    (title, columns, first): (&'static str, [&'static str; N], GroupOrder),
    find: impl Fn(Series) -> Option<TestTrend<'a, N>>,
) -> Section {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for suite @ SuiteHistory { binary, machine, .. } in &past.suites {
        for (name, series) in suite.tests() {
            if let Some(finding) = find(series) {
                let recent = &series.0[series.0.len().saturating_sub(MAX_RUNS_IN_A_STRIP)..];
                let mut row = Row::new([name, binary, machine]);
                row.cells.extend(
                    finding.cells.iter().cloned().chain([recent.iter().map(letter).collect()]),
                );
                groups.entry((finding.since, finding.kind)).or_default().push((finding, row));
            }
        }
    }
    let group = |mut all: Vec<(TestTrend<N>, Row)>| {
        all.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
        let machines =
            Vec::from_iter(BTreeSet::from_iter(all.iter().map(|(_, row)| row.cells[2].clone())));
        let TestTrend { cause: Cause { message, place }, since, .. } = all[0].0;
        let notes = since.map(|at| past.since(at)).into_iter().chain(place.clone());
        let group = Group {
            heading: format!("{} × {message}", all.len()),
            notes: notes.chain([format!("on {}", some_of(&machines))]).collect(),
            rows: all.into_iter().map(|(_, row)| row).collect(),
            ..Group::default()
        };
        (since.map(|at| if first == GroupOrder::Oldest { at } else { past.runs.len() - at }), group)
    };
    let mut groups = Vec::from_iter(groups.into_values().map(group));
    // Do not sort by cause id: the ids depend on which thread read its run first.
    groups
        .sort_by_cached_key(|(time, it)| (*time, Reverse(it.rows.len()), it.rows[0].cells.clone()));
    let columns = [&Row::TEST_COLUMNS[..], &columns, &["runs"]].concat();
    Section { title, columns, groups: groups.into_iter().map(|(_, group)| group).collect() }
}

impl History {
    fn since(&self, at: usize) -> String {
        let (RunSummary { name, started, .. }, later) = (&self.runs[at], &self.runs[at..]);
        let days = (later[later.len() - 1].started - started) / 86_400.0;
        let (runs, days) = (count(later.len(), "run"), count(days.round() as usize, "day"));
        format!("since {name} of {}: {runs}, over {days}", format_minute(*started))
    }

    fn name(&self, run: Option<usize>) -> String {
        run.map_or("-", |at| &self.runs[at].name).into()
    }
}

fn failing(past: &History, title: &'static str, wants_new: bool) -> Section {
    section(past, (title, ["last good"], GroupOrder::Newest), |series| {
        let Failing { since, last, .. } = series.failing().filter(|it| it.is_new == wants_new)?;
        let good = series.runs_where(TestState::has_run).rfind(|&at| at < since);
        Some(TestTrend::new(past, series.0[last], Some(since), [past.name(good)]))
    })
}

fn flaky(past: &History) -> Section {
    section(past, ("Flaky", ["failed in", "last in"], GroupOrder::Newest), |series| {
        let bad = series.runs_where(TestState::is_bad);
        let last = bad.clone().next_back().filter(|_| series.is_flaky())?;
        let (bad, all) = (bad.count(), series.runs_where(TestState::has_run).count());
        let cells = [format!("{bad} of {all}"), past.name(Some(last))];
        Some(TestTrend {
            weight: bad as f32 / all as f32,
            ..TestTrend::new(past, series.0[last], None, cells)
        })
    })
}

fn no_longer_running(past: &History) -> Section {
    section(past, ("No longer running", ["last ran"], GroupOrder::Newest), |series| {
        let (last, telling) = series.last_ran()?;
        Some(TestTrend::new(past, series.0[telling], Some(last + 1), [past.name(Some(last))]))
    })
}

fn slower(past: &History) -> Section {
    let cause = Cause { message: "slower than in its first runs".into(), place: None };
    section(past, ("Slower", ["seconds", "was"], GroupOrder::Newest), |series| {
        let Slower { since, before, now } = series.slower()?;
        let cells = [now, before].map(|seconds| format!("{seconds:.2}"));
        Some(TestTrend { cause: &cause, kind: 0, since: Some(since), cells, weight: now - before })
    })
}

fn fixed(past: &History) -> Section {
    section(
        past,
        ("Passing again", ["first failed", "last failed"], GroupOrder::Newest),
        |series| {
            let (first, last) = series.fixed()?;
            Some(TestTrend::new(
                past,
                series.0[last],
                None,
                [first, last].map(|at| past.name(Some(at))),
            ))
        },
    )
}

fn longest(past: &History, title: &'static str, state: TestState) -> Section {
    section(past, (title, ["days"], GroupOrder::Oldest), |series| {
        let (since, last) = series.ends_as(state)?;
        let days = (past.runs[last].started - past.runs[since].started) / 86_400.0;
        let days = format!("{days:.0}{}", if series.begins_at(since) { " or more" } else { "" });
        Some(TestTrend::new(past, series.0[last], Some(since), [days]))
    })
}

fn runs(past: &History) -> Section {
    let row = |RunSummary { name, started, headline, problems, .. }: &RunSummary| {
        let problem = match &problems[..] {
            [] => String::new(),
            [only] => shortened(only, 120).into(),
            [first, rest @ ..] => format!("{}, and {} more", shortened(first, 120), rest.len()),
        };
        Row::new([name, &format_minute(*started), headline, &problem])
    };
    Section::table(
        "Runs",
        &["run", "started", "result", "problems"],
        past.runs.iter().rev().map(row),
    )
}
