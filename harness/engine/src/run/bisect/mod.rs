//! `--bisect`: finds out whether other tests caused a failure. After the run, each failed test runs
//! again: alone, after subsets of the tests that its worker ran before it, and alongside the tests
//! that ran at the same time.

mod search;

use std::io;
use std::ops::ControlFlow;

use self::search::{Diagnosis, search};
use crate::model::{Event, JobId, Observer, Outcome, TestId};
use crate::plan::{self, Job, Plan};
use crate::report::{ReportContext, Reports, rerun};
use crate::supervise::{FailureContext, WorkerHistory};
use crate::sys;
use crate::text::{count, some_of};

/// The most concurrent tests that are tried as the cause of one failure.
const MOST_RIVALS: usize = 8;
/// How often a pair of tests is run. The two clash if they fail in at least six of these runs when
/// run concurrently, and pass in all of them when run one after the other. A test that fails at
/// random meets both criteria about once in a thousand tries.
const TRIES: usize = 8;

const CLASH_ADVICE: &str = "Workers share no statics, such as a counter of ports. List both tests' files under \
    `[static-locks]` in hwtest.toml, or give both one `#[exclusive(\"name\")]`";

/// A function that runs a plan with the given number of threads.
type Execute<'a> = dyn FnMut(&Plan, usize, &mut dyn Observer) -> io::Result<()> + 'a;

/// An observer that collects each test's outcome.
#[derive(Default)]
struct OutcomeLog(Vec<(TestId, Outcome)>);

impl Observer for OutcomeLog {
    fn observe(&mut self, event: &Event) -> ControlFlow<()> {
        if let Event::Finished(instance, result) = event {
            self.0.push((instance.id.clone(), result.last.outcome.clone()));
        }
        ControlFlow::Continue(())
    }
}

/// The reruns that investigate one failure.
struct Experiments<'a, 'b> {
    run: ReportContext<'a>,
    execute: &'a mut Execute<'b>,
    runs: usize,
}

impl Experiments<'_, '_> {
    /// Runs `jobs`, and returns whether any of the `watched` jobs fails.
    fn fails(&mut self, jobs: &[JobId], threads: usize, watched: &[JobId]) -> io::Result<bool> {
        let (mut watch, mut has_failed) = (OutcomeLog::default(), false);
        self.runs += 1;
        (self.execute)(&self.run.plan.sequence(jobs).0, threads, &mut watch)?;
        for &job in watched {
            let test = &self.run.plan.selection.instances[job].id;
            match watch.0.iter().find(|(id, _)| id == test).filter(|_| !sys::is_stopped()) {
                Some((_, Outcome::Skipped { reason, .. })) if watched == [job] => {
                    let reason = reason.as_deref().unwrap_or_default();
                    return Err(io::Error::other(format!("it skipped: {reason}")));
                }
                Some((_, outcome)) => has_failed |= outcome.is_failure(),
                None => return Err(io::Error::other("the run was interrupted")),
            }
        }
        Ok(has_failed)
    }

    /// Finds a test in `beside` that clashes with `job`: both pass when run one after the other,
    /// but one fails when they run concurrently. Either of them may lose the race.
    fn rival(&mut self, job: JobId, beside: &[JobId]) -> io::Result<Option<JobId>> {
        for &other in beside.iter().take(MOST_RIVALS) {
            let pair = [other, job];
            if self.nearly_always(&pair, 2, true, 2)? && self.nearly_always(&pair, 1, false, 0)? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Runs the pair [`TRIES`] times. Returns whether it fails (or passes, if `fails` is false)
    /// every time, apart from at most `exceptions` runs.
    fn nearly_always(
        &mut self,
        pair: &[JobId],
        threads: usize,
        fails: bool,
        exceptions: usize,
    ) -> io::Result<bool> {
        let mut others = 0;
        for _ in 0..TRIES {
            others += usize::from(self.fails(pair, threads, pair)? != fails);
            if others > exceptions {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Investigates the failure, and returns the conclusion as text to follow the test's name.
    fn explain(
        &mut self,
        FailureContext { job, before, beside }: FailureContext,
    ) -> io::Result<String> {
        let run = self.run;
        let instances = &run.plan.selection.instances;
        let names =
            |jobs: &[JobId]| some_of(&Vec::from_iter(jobs.iter().map(|&it| instances[it].name())));
        let finding = search(&before, |before| self.fails(&[before, &[job]].concat(), 1, &[job]))?;
        let rival = if finding == Diagnosis::Random { self.rival(job, &beside)? } else { None };
        let runs = count(self.runs, "run");
        Ok(match (finding, rival) {
            (Diagnosis::FailsAlone, _) => {
                format!(
                    "fails alone:\n    {}",
                    rerun::command(&instances[job], run).unwrap_or_default()
                )
            }
            (Diagnosis::After(culprits), _) => {
                let command = command(&[&culprits[..], &[job]].concat(), run);
                format!(
                    "passes alone, and fails after {} ({runs}):\n    {command}",
                    names(&culprits)
                )
            }
            (Diagnosis::Random, Some(rival)) => format!(
                "passes alone, and clashes with {}, which ran at the same time ({runs}).\n    {CLASH_ADVICE}",
                names(&[rival])
            ),
            (Diagnosis::Random, None) => {
                let beside =
                    (!beside.is_empty()).then(|| format!("; it ran beside {}", names(&beside)));
                format!(
                    "fails at random; no order of tests explains it ({runs}){}",
                    beside.unwrap_or_default()
                )
            }
        })
    }
}

/// Investigates each failure in `history`, and adds the conclusions to the run's summary.
pub(super) fn bisect(
    history: &WorkerHistory,
    run: ReportContext,
    reports: &mut Reports,
    mut execute: impl FnMut(&Plan, usize, &mut dyn Observer) -> io::Result<()>,
) {
    for failure in history.failures().take_while(|_| !sys::is_stopped()) {
        let name = run.options.label(&run.plan.selection.instances[failure.job]);
        let earlier = count(failure.before.len(), "test");
        let _ =
            reports.observe(&Event::Notice(format!("bisecting {name}, which ran after {earlier}")));
        let finding = Experiments { run, execute: &mut execute, runs: 0 }.explain(failure);
        let finding = finding.unwrap_or_else(|error| format!("could not be bisected: {error}"));
        reports.remark(format!("bisect: {name} {finding}"));
    }
}

/// Returns a command that runs `jobs` in the given order. Tests normally run in order of name, so
/// any other order needs a shuffle seed that happens to produce it.
fn command(jobs: &[JobId], run: ReportContext) -> String {
    let instances = &run.plan.selection.instances;
    let mut by_name = run.plan.sequence(jobs).1.to_vec();
    by_name.sort_by_key(|&job| instances[job].name());
    let is_in_order = |order: &[JobId]| order.iter().filter(|job| jobs.contains(job)).eq(jobs);
    let gives_order = |&seed: &u64| {
        let mut order = by_name.clone();
        plan::shuffle(&mut order, seed);
        is_in_order(&order)
    };
    let mut flags = vec!["--test-threads".to_owned(), "1".to_owned()];
    // A retry gets a fresh worker and would pass, which would hide the failure.
    if jobs.last().and_then(|&job| run.plan.job(job)).is_some_and(Job::may_retry) {
        flags.extend(["--deny", "flaky"].map(str::to_owned));
    }
    let mut caveat = "";
    if !is_in_order(&by_name) {
        match (0..200_000).take_while(|_| jobs.len() < 10).find(gives_order) {
            Some(seed) => flags.extend(["--shuffle-seed".to_owned(), seed.to_string()]),
            None => {
                caveat = " # they ran in this order, but no shuffle seed was found that gives it"
            }
        }
    }
    let names = Vec::from_iter(jobs.iter().map(|&job| instances[job].name()));
    let last = &instances[jobs[jobs.len() - 1]];
    rerun::line(&[rerun::start(last.binary, run), flags].concat(), last.run_seed, &names) + caveat
}
