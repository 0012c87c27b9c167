//! Turns attempts into results, handling retries, repeats and `--fail-fast`. Each job gets exactly
//! one result.

use std::collections::HashMap;
use std::sync::Arc;

use super::directory::DirectoryKeeper;
use super::health::Health;
use super::helper::with_output;
use super::returns::Returns;
use super::seeds::Seeds;
use super::verdict::{Death, Repeat, Suspicion};
use crate::model::{
    Attempt, ById, Device, Event, Failure, JobId, Observer, Outcome, SickDevice, TestResult,
};
use crate::options::RunOptions;
use crate::plan::{Plan, Planned};
use crate::schedule::{Scheduler, Task};

/// Tracks each job until it has a result, and passes results on to the scheduler and the observer.
pub(super) struct Results<'a> {
    plan: &'a Plan,
    options: &'a RunOptions,
    observer: &'a mut dyn Observer,
    pub(super) scheduler: Scheduler<'a>,
    pub(super) keeper: DirectoryKeeper<'a>,
    pub(super) returns: Returns<'a>,
    pub(super) seeds: Seeds,
    progress: ById<JobId, JobProgress>,
    /// Whether each job has failed, or was blocked by a failure.
    blocks: ById<JobId, bool>,
    /// The jobs that will run again, with their result so far and their count of passes.
    open: HashMap<JobId, (TestResult, u32)>,
    /// The jobs whose last attempt did not count because of a leftover thread or a poisoned lock,
    /// with that attempt's output.
    repeating: HashMap<JobId, (Repeat, String)>,
    health: Health,
    /// Set once the observer accepts no more events, because standard output was closed.
    pub(super) abandoned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum JobProgress {
    Waiting,
    Started,
    Skipped,
    Ran,
}

/// Builds the scheduler for a plan.
pub(super) fn scheduler(plan: &Plan, threads: usize) -> Scheduler<'_> {
    let task = |(job, planned): (JobId, &Planned)| match planned {
        Planned::Settled(_) => Task::Settled,
        Planned::Run(run) => Task::Run {
            group: run.group,
            after: plan.selection.after[job].clone(),
            needs_passes: !plan.selection.instances[job].is_agreement(),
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
        keeper: DirectoryKeeper<'a>,
    ) -> Self {
        Self {
            keeper,
            returns: Returns::new(plan),
            seeds: Seeds::default(),
            scheduler: scheduler(plan, options.threads),
            progress: vec![JobProgress::Waiting; plan.jobs.len()].into(),
            blocks: vec![false; plan.jobs.len()].into(),
            open: HashMap::new(),
            repeating: HashMap::new(),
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

    /// Emits `Event::Started` for the job, unless that has been done already.
    pub(super) fn announce(&mut self, job: JobId) {
        if let JobProgress::Waiting = self.progress[job] {
            self.progress[job] = JobProgress::Started;
            self.emit(Event::Started(Arc::clone(&self.plan.selection.instances[job])));
        }
    }

    /// Gives the job a result without another attempt.
    pub(super) fn settle(&mut self, job: JobId, outcome: Outcome) {
        let (result, _) = self.after_earlier(job, TestResult::without_running(outcome).last);
        self.close(job, result);
    }

    /// Returns the job's result with `last` added to its earlier attempts, and its count of earlier
    /// passes.
    fn after_earlier(&mut self, job: JobId, last: Attempt) -> (TestResult, u32) {
        let open = if self.open.is_empty() { None } else { self.open.remove(&job) };
        let Some((mut earlier, passes)) = open else {
            return (TestResult::after(Vec::new(), last), 0);
        };
        earlier.retried.extend(Some(earlier.last).filter(|last| last.outcome.is_failure()));
        (TestResult::after(earlier.retried, last), passes)
    }

    /// Skips the job, because its dependency `by` did not pass.
    pub(super) fn block(&mut self, job: JobId, by: JobId) {
        let name = self.plan.selection.instances[by].name();
        let word = if self.progress[by] == JobProgress::Skipped { "was skipped" } else { "failed" };
        let skip =
            TestResult::without_running(Outcome::unable(format!("needs {name}, which {word}")));
        self.close(job, TestResult { is_blocked: self.blocks[by], ..skip });
    }

    pub(super) fn is_repeating(&self, job: JobId) -> bool {
        !self.repeating.is_empty() && self.repeating.contains_key(&job)
    }

    /// Queues the job for a fresh worker, without using up one of its retries.
    pub(super) fn repeat(&mut self, job: JobId, repeat: Repeat, output: String) {
        self.repeating.insert(job, (repeat, output));
        self.scheduler.requeue(job, true);
    }

    /// Finishes the job's repeat, if it has one. If a worker's death caused the repeat, and the job
    /// did not die the same way `again`, that death fails the run.
    pub(super) fn end_repeat(&mut self, job: JobId, again: Option<Death>) {
        let earlier = if self.repeating.is_empty() { None } else { self.repeating.remove(&job) };
        let Some((Repeat::Died(Suspicion { death, left_by }), output)) = earlier else { return };
        if again.as_ref() != Some(&death) {
            let instances = &self.plan.selection.instances;
            let cause = match left_by {
                Some(other) => {
                    format!("in a thread that {} had left running", instances[other].name())
                }
                None => {
                    "and not when that test ran again alone; an earlier test may have left a thread"
                        .into()
                }
            };
            let problem =
                format!("a worker {} during {}, {cause}", death.how, instances[job].name());
            self.emit(Event::Problem(Some(instances[job].binary), with_output(problem, &output)));
        }
    }

    /// Updates the devices' health after an attempt on them: steers a retry to other devices, bans
    /// sick devices, and readmits recovered ones. Call this before `record`.
    pub(super) fn update_device_health(&mut self, job: JobId, outcome: &Outcome, lease: &[Device]) {
        match outcome {
            Outcome::Failed { .. } => {
                // Keep the retry off devices where a different `#[xfail]` applies: there it would
                // in effect be a different test.
                let planned = self.plan.job(job).expect("it has run");
                let unlike = planned.unlike(lease, self.plan.groups[planned.group].suitable());
                if !self
                    .scheduler
                    .avoid(job, [self.health.failed(job, lease), unlike.clone()].concat())
                {
                    self.scheduler.avoid(job, unlike);
                }
            }
            Outcome::Passed => {
                for device in lease
                    .iter()
                    .filter(|device| self.health.is_sick(device))
                    .cloned()
                    .collect::<Vec<_>>()
                {
                    self.emit(Event::Recovered(device.to_string()));
                    self.scheduler.readmit(&device);
                }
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

    /// Records a finished attempt. Requeues the job if a retry or another run is due, and otherwise
    /// gives it its result.
    pub(super) fn record(&mut self, job: JobId, last: Attempt, lease: &[Device]) {
        let (mut result, mut passes) = self.after_earlier(job, last);
        let repeats = if self.plan.selection.instances[job].is_agreement() {
            1
        } else {
            self.options.repeats
        };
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
                let retries = self.plan.job(job).map_or(0, |job| job.retries(lease)) as usize;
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

    /// At the end of a run, gives each job that was still due to run again its result so far.
    pub(super) fn close_open(&mut self) {
        for job in self.plan.jobs.ids() {
            if self.repeating.is_empty() && self.open.is_empty() {
                return;
            }
            self.end_repeat(job, None);
            if let Some((result, _)) = self.open.remove(&job) {
                self.close(job, result);
            }
        }
    }

    /// Reports the job's final result. If the last attempt neither failed nor excuses the failure
    /// before it, that failure is the result.
    fn close(&mut self, job: JobId, mut result: TestResult) {
        let stands = |failure: &mut Attempt| {
            !result.last.outcome.is_failure() && !result.last.excuses(failure)
        };
        if let Some(failure) = result.retried.pop_if(stands) {
            result.last = failure;
        }
        self.announce(job);
        let (selection, instance) = (&self.plan.selection, &self.plan.selection.instances[job]);
        if instance.is_agreement() {
            result.is_blocked = result.last.ran.is_some()
                && result.last.outcome.is_skip()
                && selection.dependencies(job).any(|sibling| self.blocks[sibling]);
        } else if instance.spec.agrees {
            result.last.returned = self.returns.close(job, &result.last.outcome);
        }
        let outcome = &result.last.outcome;
        self.progress[job] =
            if outcome.is_skip() { JobProgress::Skipped } else { JobProgress::Ran };
        self.blocks[job] = outcome.is_failure() || result.is_blocked;
        self.keeper.ended(job);
        self.scheduler.finished(job, matches!(outcome, Outcome::Passed));
        if self.options.fail_fast && outcome.is_failure() {
            self.scheduler.stop();
        }
        self.emit(Event::Finished(Arc::clone(instance), Box::new(result)));
        if instance.spec.agrees {
            self.returns.release(job);
        }
    }
}
