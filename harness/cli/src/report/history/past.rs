//! Reads the journals of many runs. Each run is merged as for a report, and then only a few bytes
//! of each result are kept.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use super::series::{CauseId, Cell, Series, TestState};
use crate::report::absent::{Absent, NOT_SELECTED};
use crate::report::causes::Cause;
use crate::report::numbers::NumberAnalysis;
use crate::report::{Merged, TestRecord, natural_cmp, tables};
use hwtest_engine::model::{Failure, Outcome, Skip};
use hwtest_engine::report::journal::read::{self, Journal};
use hwtest_engine::report::journal::standing;
use hwtest_engine::text::shortened;

/// How many runs are read in parallel. Each needs as much memory as a whole report.
const RUNS_AT_ONCE: usize = 2;

/// The runs, oldest first, and the tests of all of them.
pub(super) struct History {
    pub(super) runs: Vec<RunSummary>,
    pub(super) suites: Vec<SuiteHistory>,
    pub(super) causes: Vec<Cause>,
    /// The directories without a journal, which therefore cannot be ordered among the runs.
    pub(super) empty: Vec<String>,
}

pub(super) struct RunSummary {
    /// The run's directory, as the user gave it.
    pub(super) name: String,
    /// The start time, in seconds since the Unix epoch.
    pub(super) started: f64,
    /// Whether `cargo hwtest report` would pass the run. `headline` and `problems` are from that
    /// report too.
    pub(super) passed: bool,
    pub(super) headline: String,
    pub(super) problems: Vec<String>,
}

/// The results of one binary on one kind of machine, over all runs.
pub(super) struct SuiteHistory {
    pub(super) binary: String,
    pub(super) machine: String,
    /// Each test's name, with one cell per run.
    tests: Vec<(String, Vec<Cell>)>,
}

impl SuiteHistory {
    pub(super) fn tests(&self) -> impl Iterator<Item = (&str, Series<'_>)> {
        self.tests.iter().map(|(name, cells)| (&**name, Series(cells)))
    }
}

/// The index in `History::causes` of the empty cause, which passes have.
pub(super) const NO_CAUSE: u32 = 0;
/// The index in `History::causes` of the cause for a run that has no journal of a test's binary.
pub(super) const NO_JOURNAL: u32 = 1;

impl History {
    pub(super) fn read(directories: &[PathBuf]) -> Result<Self, Box<dyn Error>> {
        let mut seen = HashSet::new();
        // Drop duplicates, so that a symbolic link such as `latest` does not count as a second run.
        // A path that does not exist is reported when it is read.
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

/// Reads and merges one run. Returns `None` if the directory has no journal.
fn read_run(directory: &Path) -> Result<Option<(RunSummary, Merged)>, read::Error> {
    let (mut journals, headless) = read::all(&[directory.into()])?;
    standing::name_modes(&mut journals);
    let mut merged = Merged::of(journals, &headless, &[]);
    let problems = NumberAnalysis::of(&merged, None).problems;
    merged.coverage.problems.extend(problems);
    let started = merged.journals.iter().map(|it| it.header.started).reduce(f64::min);
    Ok(started.map(|started| {
        let (name, headline) = (directory.display().to_string(), tables::headline(&merged));
        let (passed, problems) = (merged.passed(), merged.coverage.problems.clone());
        (RunSummary { name, started, passed, headline, problems }, merged)
    }))
}

/// The runs that have been read so far. They are indexed by the position of their directory among
/// the arguments, not yet by time.
struct Gathered {
    runs: Vec<Option<RunSummary>>,
    /// Keyed by binary and kind of machine.
    suites: HashMap<[String; 2], GatheredSuite>,
    causes: Causes,
}

#[derive(Default)]
struct GatheredSuite {
    /// For each run that has this suite, the cell to use for tests that the run does not mention.
    unnamed: HashMap<usize, Cell>,
    tests: HashMap<String, Vec<Option<Cell>>>,
}

impl GatheredSuite {
    /// Sets a test's cell for run number `run` of `runs`, unless it already has a state that is as
    /// great or greater.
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
            causes.plain(TestState::Unknown, text);
        }
        Self { runs: (0..runs).map(|_| None).collect(), suites: HashMap::new(), causes }
    }

    fn add(&mut self, position: usize, run: RunSummary, merged: &Merged) {
        let Self { runs, suites, causes } = self;
        let at = (position, runs.len());
        runs[position] = Some(run);
        let key = |binary: &str, machine: &str| {
            [binary, standing::without_build(machine)].map(str::to_owned)
        };
        for Journal { header, .. } in &merged.journals {
            let suite = suites.entry(key(&header.binary, &header.machine)).or_default();
            let gone = causes.plain(TestState::Unlisted, "it is removed, renamed or filtered out");
            suite.unnamed.insert(position, gone);
            let left_out = causes.plain(TestState::Unlisted, NOT_SELECTED);
            header.left_out.iter().for_each(|name| suite.set(name, at, left_out));
        }
        for gap in &merged.coverage.gaps {
            for machine in gap.owner.machines() {
                let suite = suites.entry(key(&gap.binary, machine)).or_default();
                suite.unnamed.insert(position, causes.plain(TestState::Unknown, &gap.reason));
            }
        }
        for Absent { name, from, reason } in merged.absent_from_journals() {
            let [binary, machine] = merged.binary_and_machine(from);
            let suite = suites.entry(key(binary, machine)).or_default();
            suite.set(name, at, causes.plain(TestState::Unknown, reason));
        }
        for Journal { header, records, .. } in &merged.journals {
            let suite = suites.entry(key(&header.binary, &header.machine)).or_default();
            for record in records {
                suite.set(&record.name, at, causes.cell(TestRecord { header, record }));
            }
        }
    }

    /// Sorts the runs by start time, and fills in the cells of tests that a run does not mention.
    fn in_order(self, directories: &[&PathBuf]) -> History {
        let empty = directories.iter().zip(&self.runs).filter(|(_, run)| run.is_none());
        let empty = empty.map(|(directory, _)| directory.display().to_string()).collect();
        let mut runs =
            Vec::from_iter((0..).zip(self.runs).filter_map(|(at, run)| Some((at, run?))));
        runs.sort_by(|(_, a), (_, b)| a.started.total_cmp(&b.started).then(a.name.cmp(&b.name)));
        let (positions, runs): (Vec<usize>, _) = runs.into_iter().unzip();

        let cause = CauseId { own: NO_JOURNAL, kind: NO_JOURNAL };
        let away = Cell { state: TestState::Unknown, seconds: 0.0, cause };
        let suite = |([binary, machine], GatheredSuite { unnamed, tests }): ([String; 2], _)| {
            let in_order = |(name, cells): (String, Vec<Option<Cell>>)| {
                let cell =
                    |at: &usize| cells[*at].or_else(|| unnamed.get(at).copied()).unwrap_or(away);
                (name, Vec::from_iter(positions.iter().map(cell)))
            };
            let mut tests = Vec::from_iter(tests.into_iter().map(in_order));
            tests.sort_by(|a, b| natural_cmp([&a.0], [&b.0]));
            SuiteHistory { binary, machine, tests }
        };
        let mut suites = Vec::from_iter(self.suites.into_iter().map(suite));
        suites.sort_by(|a, b| natural_cmp([&a.binary, &a.machine], [&b.binary, &b.machine]));
        History { runs, suites, causes: self.causes.all, empty }
    }
}

/// Interns causes, since most of them recur in every run.
#[derive(Default)]
struct Causes {
    all: Vec<Cause>,
    ids: HashMap<Cause, CauseId>,
    /// Maps a [`Cause::key`] to the index of the first cause with that key.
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

    fn plain(&mut self, state: TestState, text: &str) -> Cell {
        Cell { state, seconds: 0.0, cause: self.add(&Cause { message: text.into(), place: None }) }
    }

    fn cell(&mut self, test: TestRecord) -> Cell {
        let (result, last) = (&test.record.result, test.last());
        let (state, failure) = match (&last.outcome, result.retried.last()) {
            // An interrupted attempt is not the test's own failure. Count only an earlier
            // attempt's.
            (Outcome::Failed { cause: Failure::Interrupted, .. }, Some(earlier)) => {
                (TestState::Failed, Some(earlier))
            }
            (Outcome::Failed { cause: Failure::Interrupted, .. }, None) => {
                (TestState::Unknown, Some(last))
            }
            (Outcome::Failed { .. }, _) => (TestState::Failed, Some(last)),
            (_, Some(earlier)) => (TestState::Flaky, Some(earlier)),
            (Outcome::Passed, _) => (TestState::Passed, None),
            (Outcome::Xfailed { .. }, _) => (TestState::Xfailed, None),
            (Outcome::Skipped { cause: Skip::Quarantined, .. }, _) => {
                (TestState::Quarantined, None)
            }
            (Outcome::Skipped { .. }, _) => (TestState::Skipped, None),
        };
        let cause = match (failure, state) {
            (Some(failure), _) => self.add(&Cause::of(failure)),
            (None, TestState::Passed) => CauseId { own: NO_CAUSE, kind: NO_CAUSE },
            (None, _) => {
                self.plain(state, last.outcome.message().unwrap_or("no reason is given")).cause
            }
        };
        Cell { state, seconds: test.seconds() as f32, cause }
    }
}
