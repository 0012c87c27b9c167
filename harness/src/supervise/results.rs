//! From attempts to results: retries, repeats and `--fail-fast`. Each job gets exactly one result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::directory::Keeper;
use super::health::Health;
use crate::model::{
    Attempt, ById, Device, Event, Failure, JobId, Observer, Outcome, SickDevice, TestResult,
};
use crate::options::RunOptions;
use crate::plan::{Plan, Planned};
use crate::schedule::{Scheduler, Task};

pub(super) struct Results<'a> {
    plan: &'a Plan,
    options: &'a RunOptions,
    observer: &'a mut dyn Observer,
    pub(super) scheduler: Scheduler<'a>,
    pub(super) keeper: Keeper<'a>,
    progress: ById<JobId, Progress>,
    /// The jobs that will run again, with their result so far and their count of passes.
    open: BTreeMap<JobId, (TestResult, u32)>,
    health: Health,
    /// Set once the observer wants no more.
    pub(super) abandoned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Started,
    Skipped,
    Ran,
}

pub(super) fn scheduler(plan: &Plan, threads: usize) -> Scheduler<'_> {
    let task = |(job, planned): (JobId, &Planned)| match planned {
        Planned::Settled(_) => Task::Settled,
        Planned::Run(run) => Task::Run {
            group: run.group,
            after: plan.selection.after[job].clone(),
            cost: plan.selection.instances[job].cost(),
        },
    };
    Scheduler::new(
        &plan.groups,
        plan.jobs.entries().map(task).collect(),
        &plan.selection.sets,
        threads,
    )
}

impl<'a> Results<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        options: &'a RunOptions,
        observer: &'a mut dyn Observer,
        keeper: Keeper<'a>,
    ) -> Self {
        Self {
            keeper,
            scheduler: scheduler(plan, options.threads),
            progress: vec![Progress::Waiting; plan.jobs.len()].into(),
            open: BTreeMap::new(),
            health: Health::default(),
            abandoned: false,
            plan,
            options,
            observer,
        }
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.abandoned |= self.observer.observe(&event).is_break();
    }

    pub(super) fn announce(&mut self, job: JobId) {
        if let Progress::Waiting = self.progress[job] {
            self.progress[job] = Progress::Started;
            self.emit(Event::Started(Arc::clone(&self.plan.selection.instances[job])));
        }
    }

    /// Gives the job a result without another attempt.
    pub(super) fn settle(&mut self, job: JobId, outcome: Outcome) {
        let (result, _) = self.after_earlier(job, TestResult::without_running(outcome).last);
        self.close(job, result);
    }

    /// The job's result with `last` as its last attempt, and its count of earlier passes.
    fn after_earlier(&mut self, job: JobId, last: Attempt) -> (TestResult, u32) {
        let open = if self.open.is_empty() { None } else { self.open.remove(&job) };
        let Some((mut earlier, passes)) = open else {
            return (TestResult { last, retried: Vec::new() }, 0);
        };
        earlier.retried.extend(Some(earlier.last).filter(|last| last.outcome.is_failure()));
        (TestResult { last, retried: earlier.retried }, passes)
    }

    pub(super) fn block(&mut self, job: JobId, by: JobId) {
        let name = self.plan.selection.instances[by].name();
        let word = if self.progress[by] == Progress::Skipped { "was skipped" } else { "failed" };
        self.settle(job, Outcome::unable(format!("needs {name}, which {word}")));
    }

    /// Before `record`, for an attempt on these devices.
    pub(super) fn judge_devices(&mut self, job: JobId, outcome: &Outcome, lease: &[Device]) {
        match outcome {
            Outcome::Failed { .. } => {
                // Where another `#[xfail]` applies, a retry would be another test.
                let planned = self.plan.job(job).expect("it has run");
                let suitable = self.plan.groups[planned.group]
                    .devices
                    .iter()
                    .flat_map(|need| need.pools.concat());
                let unlike = planned.unlike(lease, suitable.collect());
                if !self
                    .scheduler
                    .avoid(job, [self.health.failed(job, lease), unlike.clone()].concat())
                {
                    self.scheduler.avoid(job, unlike);
                }
            }
            Outcome::Passed => {
                for (device, jobs) in self.health.passed(job, lease) {
                    let tests = jobs
                        .iter()
                        .map(|&job| self.plan.selection.instances[job].name().to_owned());
                    self.emit(Event::Sick(SickDevice {
                        device: device.to_string(),
                        tests: tests.collect(),
                    }));
                    self.scheduler.ban(device);
                }
            }
            Outcome::Xfailed { .. } | Outcome::Skipped { .. } => {}
        }
    }

    pub(super) fn record(&mut self, job: JobId, last: Attempt) {
        let (mut result, mut passes) = self.after_earlier(job, last);
        let repeats = self.options.repeats;
        let (again, fresh) = match &mut result.last.outcome {
            Outcome::Passed => {
                passes += 1;
                (passes < repeats, false)
            }
            Outcome::Failed { cause, note } => {
                if repeats > 1 {
                    let run = format!("it failed on run {} of {repeats}", passes + 1);
                    *note = Some(note.take().map_or(run.clone(), |note| format!("{note}; {run}")));
                }
                let retries = self.plan.job(job).map_or(0, |job| job.retries) as usize;
                (result.retried.len() < retries && *cause != Failure::Interrupted, true)
            }
            Outcome::Xfailed { .. } | Outcome::Skipped { .. } => (false, false),
        };
        if again && !self.scheduler.is_stopped() {
            self.open.insert(job, (result, passes));
            self.scheduler.requeue(job, fresh);
        } else {
            self.close(job, result);
        }
    }

    /// Gives the jobs that were to run again the result that they have.
    pub(super) fn close_open(&mut self) {
        for (job, (result, _)) in std::mem::take(&mut self.open) {
            self.close(job, result);
        }
    }

    fn close(&mut self, job: JobId, mut result: TestResult) {
        // A skip does not excuse the failure that it was the retry of, nor does an expected failure elsewhere.
        let devices = |attempt: &Attempt| attempt.ran.as_ref().map(|ran| ran.devices.clone());
        let is_no_excuse = match result.last.outcome {
            Outcome::Skipped { .. } => true,
            Outcome::Xfailed { .. } => {
                result.retried.last().map(devices) != Some(devices(&result.last))
            }
            Outcome::Passed | Outcome::Failed { .. } => false,
        };
        if is_no_excuse && let Some(failure) = result.retried.pop() {
            result.last = failure;
        }
        self.announce(job);
        let outcome = &result.last.outcome;
        let is_skip = matches!(outcome, Outcome::Skipped { .. });
        self.progress[job] = if is_skip { Progress::Skipped } else { Progress::Ran };
        self.keeper.ended(job);
        self.scheduler.finished(job, matches!(outcome, Outcome::Passed));
        if self.options.fail_fast && outcome.is_failure() {
            self.scheduler.stop();
        }
        self.emit(Event::Finished(Arc::clone(&self.plan.selection.instances[job]), result));
    }
}
