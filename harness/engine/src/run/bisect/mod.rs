//! `--bisect`: after the run, each failed test runs again: alone, after parts of what its worker ran before it, and
//! beside the tests that ran at the same time.

mod search;

use std::io;
use std::ops::ControlFlow;

use self::search::{Finding, search};
use crate::model::{Event, JobId, Observer, Outcome, TestId};
use crate::plan::{self, Job, Plan};
use crate::report::{Context, Reports, rerun};
use crate::supervise::{Circumstances, History};
use crate::sys;
use crate::text::{count, some_of};

/// How many of the tests that ran at the same time are tried.
const MOST_RIVALS: usize = 8;
/// Two tests clash if they fail together in six of this many runs, and pass in turn as often as this. A test that fails at
/// random does that about once in a thousand tries.
const TRIES: usize = 8;

const CURE: &str = "Workers share no statics, such as a counter of ports. List both tests' files under \
    `[static-locks]` in hwtest.toml, or give both one `#[exclusive(\"name\")]`";

/// Runs a plan with this many threads.
type Execute<'a> = dyn FnMut(&Plan, usize, &mut dyn Observer) -> io::Result<()> + 'a;

/// Sees how the tests fare.
#[derive(Default)]
struct Watch(Vec<(TestId, Outcome)>);

impl Observer for Watch {
    fn observe(&mut self, event: &Event) -> ControlFlow<()> {
        if let Event::Finished(instance, result) = event {
            self.0.push((instance.id.clone(), result.last.outcome.clone()));
        }
        ControlFlow::Continue(())
    }
}

/// The experiments on one failure.
struct Experiments<'a, 'b> {
    run: Context<'a>,
    execute: &'a mut Execute<'b>,
    runs: usize,
}

impl Experiments<'_, '_> {
    /// Runs the jobs, and says whether any of the `watched` ones fails.
    fn fails(&mut self, jobs: &[JobId], threads: usize, watched: &[JobId]) -> io::Result<bool> {
        let (mut watch, mut has_failed) = (Watch::default(), false);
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

    /// A test that passes alone, as `job` does, while one of them fails if they run together. Either may lose the race.
    fn rival(&mut self, job: JobId, beside: &[JobId]) -> io::Result<Option<JobId>> {
        for &other in beside.iter().take(MOST_RIVALS) {
            let pair = [other, job];
            if self.nearly_always(&pair, 2, true, 2)? && self.nearly_always(&pair, 1, false, 0)? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Whether the pair `fails`, or does not, in [`TRIES`] runs with at most so many `exceptions`.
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

    /// The rest of a sentence about the failed test.
    fn explain(
        &mut self,
        Circumstances { job, before, beside }: Circumstances,
    ) -> io::Result<String> {
        let run = self.run;
        let instances = &run.plan.selection.instances;
        let names =
            |jobs: &[JobId]| some_of(&Vec::from_iter(jobs.iter().map(|&it| instances[it].name())));
        let finding = search(&before, |before| self.fails(&[before, &[job]].concat(), 1, &[job]))?;
        let rival = if finding == Finding::Random { self.rival(job, &beside)? } else { None };
        let runs = count(self.runs, "run");
        Ok(match (finding, rival) {
            (Finding::FailsAlone, _) => {
                format!(
                    "fails alone:\n    {}",
                    rerun::command(&instances[job], run).unwrap_or_default()
                )
            }
            (Finding::After(culprits), _) => {
                let command = command(&[&culprits[..], &[job]].concat(), run);
                format!(
                    "passes alone, and fails after {} ({runs}):\n    {command}",
                    names(&culprits)
                )
            }
            (Finding::Random, Some(rival)) => format!(
                "passes alone, and clashes with {}, which ran at the same time ({runs}).\n    {CURE}",
                names(&[rival])
            ),
            (Finding::Random, None) => {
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

pub(super) fn bisect(
    history: &History,
    run: Context,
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

/// A run goes by the names, so any other order needs a seed that happens to give it.
fn command(jobs: &[JobId], run: Context) -> String {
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
    // A retry has a fresh worker, and would pass.
    if jobs.last().and_then(|&job| run.plan.job(job)).is_some_and(Job::may_retry) {
        flags.extend(["--deny", "flaky"].map(str::to_owned));
    }
    let mut caveat = "";
    if !is_in_order(&by_name) {
        match (0..200_000).take_while(|_| jobs.len() < 10).find(gives_order) {
            Some(seed) => flags.extend(["--shuffle-seed".to_owned(), seed.to_string()]),
            None => caveat = " # they ran in this order, which no seed gives",
        }
    }
    let names = Vec::from_iter(jobs.iter().map(|&job| instances[job].name()));
    let last = &instances[jobs[jobs.len() - 1]];
    rerun::line(&[rerun::start(last.binary, run), flags].concat(), last.run_seed, &names) + caveat
}
