//! Reading many runs. Each is merged as for a report, and then only a few bytes of each result are kept.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use super::series::{CauseId, Cell, Series, State};
use crate::report::absent::{Absent, NOT_SELECTED};
use crate::report::causes::Cause;
use crate::report::numbers::Numbers;
use crate::report::{Merged, Test, naturally, tables};
use hwtest_engine::model::{Failure, Outcome, Skip};
use hwtest_engine::report::journal::read::{self, Journal};
use hwtest_engine::report::journal::standing;
use hwtest_engine::text::shortened;

/// Each takes the memory of a report.
const RUNS_AT_ONCE: usize = 2;

/// The runs, oldest first, and the tests of all of them.
pub(super) struct Past {
    pub(super) runs: Vec<Run>,
    pub(super) suites: Vec<Suite>,
    pub(super) causes: Vec<Cause>,
    /// The directories that have no journal, and so no place in time.
    pub(super) empty: Vec<String>,
}

pub(super) struct Run {
    /// Its directory, as it was given.
    pub(super) name: String,
    /// Seconds since 1970.
    pub(super) started: f64,
    /// This and the next two are those of its report.
    pub(super) passed: bool,
    pub(super) headline: String,
    pub(super) problems: Vec<String>,
}

/// One binary on one kind of machine.
pub(super) struct Suite {
    pub(super) binary: String,
    pub(super) machine: String,
    /// Each name with a cell for each run.
    tests: Vec<(String, Vec<Cell>)>,
}

impl Suite {
    pub(super) fn tests(&self) -> impl Iterator<Item = (&str, Series<'_>)> {
        self.tests.iter().map(|(name, cells)| (&**name, Series(cells)))
    }
}

/// The cause of a pass, and of a test of which a run says nothing.
pub(super) const NO_CAUSE: u32 = 0;
pub(super) const NO_JOURNAL: u32 = 1;

impl Past {
    pub(super) fn read(directories: &[PathBuf]) -> Result<Self, Box<dyn Error>> {
        let mut seen = HashSet::new();
        // A link such as `latest` is no second run. A path that leads nowhere is reported when it is read.
        let is_first = |it: &&PathBuf| seen.insert(it.canonicalize().unwrap_or(it.to_path_buf()));
        let directories = Vec::from_iter(directories.iter().filter(is_first));
        let (queue, all) = (
            Mutex::new(directories.iter().enumerate()),
            Mutex::new(Gathered::new(directories.len())),
        );
        let next = || queue.lock().expect("no reader panics").next();
        let work = || {
            std::iter::from_fn(next).try_for_each(|(position, directory)| {
                if let Some((run, merged)) = read_run(directory)? {
                    all.lock().expect("no reader panics").add(position, run, &merged);
                }
                Ok::<_, read::Error>(())
            })
        };
        thread::scope(|scope| {
            let readers = [(); RUNS_AT_ONCE].map(|()| scope.spawn(work));
            readers.into_iter().try_for_each(|reader| reader.join().expect("no reader panics"))
        })?;
        let past = all.into_inner()?.in_order(&directories);
        match past.runs.is_empty() {
            true => Err(format!("there is no journal in {}", past.empty.join(", ")).into()),
            false => Ok(past),
        }
    }

    pub(super) fn cause(&self, cell: Cell) -> &Cause {
        &self.causes[cell.cause.own as usize]
    }
}

fn read_run(directory: &Path) -> Result<Option<(Run, Merged)>, read::Error> {
    let (mut journals, headless) = read::all(&[directory.into()])?;
    standing::name_modes(&mut journals);
    let mut merged = Merged::of(journals, &headless, &[]);
    let problems = Numbers::of(&merged, None).problems;
    merged.coverage.problems.extend(problems);
    let started = merged.journals.iter().map(|it| it.header.started).reduce(f64::min);
    Ok(started.map(|started| {
        let (name, headline) = (directory.display().to_string(), tables::headline(&merged));
        let (passed, problems) = (merged.passed(), merged.coverage.problems.clone());
        (Run { name, started, passed, headline, problems }, merged)
    }))
}

/// What has been read so far. Positions are those of the directories.
struct Gathered {
    runs: Vec<Option<Run>>,
    /// By binary and machine.
    suites: HashMap<[String; 2], GatheredSuite>,
    causes: Causes,
}

#[derive(Default)]
struct GatheredSuite {
    /// For each run that has the suite: the cell of the tests that it does not name.
    unnamed: HashMap<usize, Cell>,
    tests: HashMap<String, Vec<Option<Cell>>>,
}

impl GatheredSuite {
    fn set(&mut self, name: &str, (run, runs): (usize, usize), cell: Cell) {
        let known = match self.tests.get_mut(name) {
            Some(cells) => &mut cells[run],
            None => &mut self.tests.entry(name.into()).or_insert(vec![None; runs])[run],
        };
        *known = known.filter(|known| known.state >= cell.state).or(Some(cell));
    }
}

impl Gathered {
    fn new(runs: usize) -> Self {
        let mut causes = Causes::default();
        for text in ["", "the run has no journal of its binary on this kind of machine"] {
            causes.plain(State::Unknown, text);
        }
        Self { runs: (0..runs).map(|_| None).collect(), suites: HashMap::new(), causes }
    }

    fn add(&mut self, position: usize, run: Run, merged: &Merged) {
        let Self { runs, suites, causes } = self;
        let at = (position, runs.len());
        runs[position] = Some(run);
        let key = |binary: &str, machine: &str| {
            [binary, standing::without_build(machine)].map(str::to_owned)
        };
        for Journal { header, .. } in &merged.journals {
            let suite = suites.entry(key(&header.binary, &header.machine)).or_default();
            let gone = causes.plain(State::Unlisted, "it is removed, renamed or filtered out");
            suite.unnamed.insert(position, gone);
            let left_out = causes.plain(State::Unlisted, NOT_SELECTED);
            header.left_out.iter().for_each(|name| suite.set(name, at, left_out));
        }
        for gap in &merged.coverage.gaps {
            for machine in gap.owner.machines() {
                let suite = suites.entry(key(&gap.binary, machine)).or_default();
                suite.unnamed.insert(position, causes.plain(State::Unknown, &gap.reason));
            }
        }
        for Absent { name, from, reason } in merged.absent_from_journals() {
            let [binary, machine] = merged.binary_and_machine(from);
            let suite = suites.entry(key(binary, machine)).or_default();
            suite.set(name, at, causes.plain(State::Unknown, reason));
        }
        for Journal { header, records, .. } in &merged.journals {
            let suite = suites.entry(key(&header.binary, &header.machine)).or_default();
            for record in records {
                suite.set(&record.name, at, causes.cell(Test { header, record }));
            }
        }
    }

    fn in_order(self, directories: &[&PathBuf]) -> Past {
        let empty = directories.iter().zip(&self.runs).filter(|(_, run)| run.is_none());
        let empty = empty.map(|(directory, _)| directory.display().to_string()).collect();
        let mut runs =
            Vec::from_iter((0..).zip(self.runs).filter_map(|(at, run)| Some((at, run?))));
        runs.sort_by(|(_, a), (_, b)| a.started.total_cmp(&b.started).then(a.name.cmp(&b.name)));
        let (positions, runs): (Vec<usize>, _) = runs.into_iter().unzip();

        let cause = CauseId { own: NO_JOURNAL, kind: NO_JOURNAL };
        let away = Cell { state: State::Unknown, seconds: 0.0, cause };
        let suite = |([binary, machine], GatheredSuite { unnamed, tests }): ([String; 2], _)| {
            let in_order = |(name, cells): (String, Vec<Option<Cell>>)| {
                let cell =
                    |at: &usize| cells[*at].or_else(|| unnamed.get(at).copied()).unwrap_or(away);
                (name, Vec::from_iter(positions.iter().map(cell)))
            };
            let mut tests = Vec::from_iter(tests.into_iter().map(in_order));
            tests.sort_by(|a, b| naturally([&a.0], [&b.0]));
            Suite { binary, machine, tests }
        };
        let mut suites = Vec::from_iter(self.suites.into_iter().map(suite));
        suites.sort_by(|a, b| naturally([&a.binary, &a.machine], [&b.binary, &b.machine]));
        Past { runs, suites, causes: self.causes.all, empty }
    }
}

/// Each cause is kept once, since most come back in every run.
#[derive(Default)]
struct Causes {
    all: Vec<Cause>,
    ids: HashMap<Cause, CauseId>,
    kinds: HashMap<(Option<String>, String), u32>,
}

impl Causes {
    fn add(&mut self, cause: &Cause) -> CauseId {
        let cause = Cause {
            message: shortened(cause.first_line(), 160).into(),
            place: cause.place.clone(),
        };
        *self.ids.entry(cause).or_insert_with_key(|cause| {
            let own = self.all.len() as u32;
            self.all.push(cause.clone());
            CauseId { own, kind: *self.kinds.entry(cause.key()).or_insert(own) }
        })
    }

    fn plain(&mut self, state: State, text: &str) -> Cell {
        Cell { state, seconds: 0.0, cause: self.add(&Cause { message: text.into(), place: None }) }
    }

    fn cell(&mut self, test: Test) -> Cell {
        let (result, last) = (&test.record.result, test.last());
        let (state, failure) = match (&last.outcome, result.retried.last()) {
            // An attempt that a signal has cut short has not failed by itself.
            (Outcome::Failed { cause: Failure::Interrupted, .. }, Some(earlier)) => {
                (State::Failed, Some(earlier))
            }
            (Outcome::Failed { cause: Failure::Interrupted, .. }, None) => {
                (State::Unknown, Some(last))
            }
            (Outcome::Failed { .. }, _) => (State::Failed, Some(last)),
            (_, Some(earlier)) => (State::Flaky, Some(earlier)),
            (Outcome::Passed, _) => (State::Passed, None),
            (Outcome::Xfailed { .. }, _) => (State::Xfailed, None),
            (Outcome::Skipped { cause: Skip::Quarantined, .. }, _) => (State::Quarantined, None),
            (Outcome::Skipped { .. }, _) => (State::Skipped, None),
        };
        let cause = match (failure, state) {
            (Some(failure), _) => self.add(&Cause::of(failure)),
            (None, State::Passed) => CauseId { own: NO_CAUSE, kind: NO_CAUSE },
            (None, _) => {
                self.plain(state, last.outcome.message().unwrap_or("no reason is given")).cause
            }
        };
        Cell { state, seconds: test.seconds() as f32, cause }
    }
}
