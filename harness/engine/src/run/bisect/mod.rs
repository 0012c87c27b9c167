//! `--bisect`: after the run, each failed test runs again, alone and after parts of what its worker ran before it.

mod search;

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;

use self::search::{Finding, search};
use crate::model::{Event, JobId, Observer, Outcome, TestId};
use crate::plan::{self, Plan};
use crate::report::{Context, Reports, rerun};
use crate::supervise::Histories;
use crate::sys;
use crate::text::{count, some_of};

/// Sees how one test fares.
struct Watch<'a> {
    test: &'a TestId,
    outcome: Option<Outcome>,
}

impl Observer for Watch<'_> {
    fn observe(&mut self, event: &Event) -> ControlFlow<()> {
        if let Event::Finished(instance, result) = event
            && instance.id == *self.test
        {
            self.outcome = Some(result.last.outcome.clone());
        }
        ControlFlow::Continue(())
    }
}

/// `execute` runs a plan with one thread.
pub(super) fn bisect(
    histories: Histories,
    run: Context,
    reports: &mut Reports,
    mut execute: impl FnMut(&Plan, &mut dyn Observer) -> io::Result<()>,
) {
    for (job, mut earlier) in histories.into_iter().take_while(|_| !sys::is_stopped()) {
        let mut seen = HashSet::from([job]);
        earlier.retain(|&other| seen.insert(other));
        let (instance, mut runs) = (&run.plan.selection.instances[job], 0);
        let name = run.options.label(instance);
        let _ = reports.observe(&Event::Notice(format!(
            "bisecting {name}, which ran after {}",
            count(earlier.len(), "test")
        )));
        let finding = search(&earlier, |before| {
            runs += 1;
            let mut watch = Watch { test: &instance.id, outcome: None };
            execute(&run.plan.sequence(&[before, &[job]].concat()).0, &mut watch)?;
            match watch.outcome.filter(|_| !sys::is_stopped()) {
                Some(Outcome::Skipped { reason, .. }) => {
                    Err(io::Error::other(format!("it skipped: {}", reason.unwrap_or_default())))
                }
                Some(outcome) => Ok(outcome.is_failure()),
                None => Err(io::Error::other("the run was interrupted")),
            }
        });
        let runs = count(runs, "run");
        reports.remark(match finding {
            Ok(Finding::FailsAlone) => {
                format!("bisect: {name} fails alone:\n    {}", rerun::command(instance, run))
            }
            Ok(Finding::Random) => {
                format!("bisect: {name} fails at random; no order of tests explains it ({runs})")
            }
            Ok(Finding::After(culprits)) => {
                let names = Vec::from_iter(
                    culprits.iter().map(|&it| run.plan.selection.instances[it].name()),
                );
                let command = command(&[&culprits[..], &[job]].concat(), run);
                format!(
                    "bisect: {name} passes alone, and fails after {} ({runs}):\n    {command}",
                    some_of(&names)
                )
            }
            Err(error) => format!("bisect: {name} could not be bisected: {error}"),
        });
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
    if jobs.last().and_then(|&job| run.plan.job(job)).is_some_and(|job| job.retries > 0) {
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
    rerun::line(&[rerun::start(instances[jobs[0]].binary, run), flags].concat(), &names) + caveat
}
