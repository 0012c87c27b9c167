//! What a history says: its headline, and a section for each kind of change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::past::{NO_JOURNAL, Past, Run, Suite};
use super::series::{Cell, Failing, Series, Slower, State};
use crate::report::causes::Cause;
use crate::report::section::{Group, Report, Row, Section};
use crate::report::tables::minute;
use hwtest_engine::text::{count, shortened, some_of};

/// The page has them all.
const MOST_RUNS_IN_A_STRIP: usize = 40;

pub(super) fn report(past: &Past) -> Report {
    let found = [
        failing(past, "Newly failing", true),
        failing(past, "Failing from the first run", false),
        flaky(past),
        no_longer_running(past),
        slower(past),
        mended(past),
        longest(past, "Longest in quarantine", State::Quarantined),
        longest(past, "Longest known to fail", State::Xfailed),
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
    let [first, last] = [0, past.runs.len() - 1].map(|at| minute(past.runs[at].started));
    Report {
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

pub(super) fn letter(cell: &Cell) -> char {
    match cell.state {
        State::Passed => '.',
        State::Flaky => 'f',
        State::Failed => 'F',
        State::Xfailed => 'x',
        State::Quarantined => 'q',
        State::Skipped => 's',
        State::Unlisted => '-',
        State::Unknown if cell.cause.own == NO_JOURNAL => '-',
        State::Unknown => '?',
    }
}

/// What a section says of one test.
struct Finding<'a, const N: usize> {
    /// The tests of a group have these three in common, but for the numbers in a failure's message.
    cause: &'a Cause,
    kind: u32,
    since: Option<usize>,
    cells: [String; N],
    /// The greatest is first in its group.
    weight: f32,
}

impl<'a, const N: usize> Finding<'a, N> {
    fn new(past: &'a Past, cell: Cell, since: Option<usize>, cells: [String; N]) -> Self {
        let kind = if cell.state.is_bad() { cell.cause.kind } else { cell.cause.own };
        Self { cause: past.cause(cell), kind, since, cells, weight: 0.0 }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum First {
    Newest,
    Oldest,
}

fn section<'a, const N: usize>(
    past: &'a Past,
    (title, columns, first): (&'static str, [&'static str; N], First),
    find: impl Fn(Series) -> Option<Finding<'a, N>>,
) -> Section {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for suite @ Suite { binary, machine, .. } in &past.suites {
        for (name, series) in suite.tests() {
            if let Some(finding) = find(series) {
                let recent = &series.0[series.0.len().saturating_sub(MOST_RUNS_IN_A_STRIP)..];
                let mut row = Row::new([name, binary, machine]);
                row.cells.extend(
                    finding.cells.iter().cloned().chain([recent.iter().map(letter).collect()]),
                );
                groups.entry((finding.since, finding.kind)).or_default().push((finding, row));
            }
        }
    }
    let group = |mut all: Vec<(Finding<N>, Row)>| {
        all.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
        let machines =
            Vec::from_iter(BTreeSet::from_iter(all.iter().map(|(_, row)| row.cells[2].clone())));
        let Finding { cause: Cause { message, place }, since, .. } = all[0].0;
        let notes = since.map(|at| past.since(at)).into_iter().chain(place.clone());
        let group = Group {
            heading: format!("{} × {message}", all.len()),
            notes: notes.chain([format!("on {}", some_of(&machines))]).collect(),
            rows: all.into_iter().map(|(_, row)| row).collect(),
            ..Group::default()
        };
        (since.map(|at| if first == First::Oldest { at } else { past.runs.len() - at }), group)
    };
    let mut groups = Vec::from_iter(groups.into_values().map(group));
    // The ids of causes depend on which run was read first, and the order must not.
    groups
        .sort_by_cached_key(|(time, it)| (*time, Reverse(it.rows.len()), it.rows[0].cells.clone()));
    let columns = [&Row::PLACE[..], &columns, &["runs"]].concat();
    Section { title, columns, groups: groups.into_iter().map(|(_, group)| group).collect() }
}

impl Past {
    fn since(&self, at: usize) -> String {
        let (Run { name, started, .. }, later) = (&self.runs[at], &self.runs[at..]);
        let days = (later[later.len() - 1].started - started) / 86_400.0;
        let (runs, days) = (count(later.len(), "run"), count(days.round() as usize, "day"));
        format!("since {name} of {}: {runs}, over {days}", minute(*started))
    }

    fn name(&self, run: Option<usize>) -> String {
        run.map_or("-", |at| &self.runs[at].name).into()
    }
}

fn failing(past: &Past, title: &'static str, wants_new: bool) -> Section {
    section(past, (title, ["last good"], First::Newest), |series| {
        let Failing { since, last, .. } = series.failing().filter(|it| it.is_new == wants_new)?;
        let good = series.runs_where(State::has_run).rfind(|&at| at < since);
        Some(Finding::new(past, series.0[last], Some(since), [past.name(good)]))
    })
}

fn flaky(past: &Past) -> Section {
    section(past, ("Flaky", ["failed in", "last in"], First::Newest), |series| {
        let bad = series.runs_where(State::is_bad);
        let last = bad.clone().next_back().filter(|_| series.is_flaky())?;
        let (bad, all) = (bad.count(), series.runs_where(State::has_run).count());
        let cells = [format!("{bad} of {all}"), past.name(Some(last))];
        Some(Finding {
            weight: bad as f32 / all as f32,
            ..Finding::new(past, series.0[last], None, cells)
        })
    })
}

fn no_longer_running(past: &Past) -> Section {
    section(past, ("No longer running", ["last ran"], First::Newest), |series| {
        let (last, telling) = series.last_ran()?;
        Some(Finding::new(past, series.0[telling], Some(last + 1), [past.name(Some(last))]))
    })
}

fn slower(past: &Past) -> Section {
    let cause = Cause { message: "slower than in its first runs".into(), place: None };
    section(past, ("Slower", ["seconds", "was"], First::Newest), |series| {
        let Slower { since, before, now } = series.slower()?;
        let cells = [now, before].map(|seconds| format!("{seconds:.2}"));
        Some(Finding { cause: &cause, kind: 0, since: Some(since), cells, weight: now - before })
    })
}

fn mended(past: &Past) -> Section {
    section(past, ("Passing again", ["first failed", "last failed"], First::Newest), |series| {
        let (first, last) = series.mended()?;
        Some(Finding::new(past, series.0[last], None, [first, last].map(|at| past.name(Some(at)))))
    })
}

fn longest(past: &Past, title: &'static str, state: State) -> Section {
    section(past, (title, ["days"], First::Oldest), |series| {
        let (since, last) = series.ends_as(state)?;
        let days = (past.runs[last].started - past.runs[since].started) / 86_400.0;
        let days = format!("{days:.0}{}", if series.begins_at(since) { " or more" } else { "" });
        Some(Finding::new(past, series.0[last], Some(since), [days]))
    })
}

fn runs(past: &Past) -> Section {
    let row = |Run { name, started, headline, problems, .. }: &Run| {
        let problem = match &problems[..] {
            [] => String::new(),
            [only] => shortened(only, 120).into(),
            [first, rest @ ..] => format!("{}, and {} more", shortened(first, 120), rest.len()),
        };
        Row::new([name, &minute(*started), headline, &problem])
    };
    Section::table(
        "Runs",
        &["run", "started", "result", "problems"],
        past.runs.iter().rev().map(row),
    )
}
