//! From attempts to results: retries, repeats and `--fail-fast`. Each job gets exactly one result.

use std::collections::HashMap;

use crate::event::{Event, Observer};
use crate::outcome::{Attempt, Failure, Outcome, TestResult};
use crate::plan::{Course, Plan};
use crate::schedule::{Scheduler, Task};
use crate::settings::Settings;

/// The results so far, by name, for a process that will replace itself.
pub(super) type History = Vec<(String, TestResult)>;

pub(super) struct Ledger<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    observer: &'a mut dyn Observer,
    pub(super) scheduler: Scheduler<'a>,
    announced: Vec<bool>,
    fates: Vec<Option<Fate>>,
    /// The jobs that will run again, with their result so far and their count of passes.
    open: HashMap<usize, (TestResult, u32)>,
    pub(super) history: Option<History>,
    /// Set once the observer wants no more.
    pub(super) abandoned: bool,
}

/// As much of an outcome as its dependents need.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Passed,
    Failed,
    Skipped,
}

impl Fate {
    fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Xfailed { .. } | Outcome::Failed { .. } => Self::Failed,
            Outcome::Skipped { .. } => Self::Skipped,
        }
    }
}

impl<'a> Ledger<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        settings: &'a Settings,
        observer: &'a mut dyn Observer,
        history: Option<History>,
    ) -> Self {
        let earlier: HashMap<&str, _> =
            history.iter().flatten().map(|(n, r)| (&**n, &r.last.outcome)).collect();
        let fates: Vec<_> = match earlier.is_empty() {
            true => vec![None; plan.courses.len()],
            false => plan
                .selection
                .instances
                .iter()
                .map(|i| earlier.get(&*i.name).map(|o| Fate::of(o)))
                .collect(),
        };
        let task = |job: usize| match (fates[job], &plan.courses[job]) {
            (Some(fate), _) => Task::Finished { passed: fate == Fate::Passed },
            (None, Course::Settled(_)) => Task::Settled,
            (None, Course::Run(run)) => {
                Task::Run { group: run.group, after: plan.selection.after[job].clone() }
            }
        };
        let tasks = (0..plan.courses.len()).map(task).collect();
        Self {
            scheduler: Scheduler::new(&plan.groups, tasks, settings.threads),
            announced: vec![false; plan.courses.len()],
            open: HashMap::new(),
            abandoned: false,
            plan,
            settings,
            observer,
            fates,
            history,
        }
    }

    pub(super) fn tell(&mut self, event: Event) {
        self.abandoned |= self.observer.observe(event).is_break();
    }

    pub(super) fn announce(&mut self, job: usize) {
        if !std::mem::replace(&mut self.announced[job], true) {
            self.tell(Event::Started(&self.plan.selection.instances[job]));
        }
    }

    /// Gives the job a result without another attempt.
    pub(super) fn settle(&mut self, job: usize, outcome: Outcome) {
        let (result, _) = self.after_earlier(job, TestResult::without_running(outcome).last);
        self.close(job, result);
    }

    /// The job's result with `last` as its last attempt, and its count of earlier passes.
    fn after_earlier(&mut self, job: usize, last: Attempt) -> (TestResult, u32) {
        let open = if self.has_open() { self.open.remove(&job) } else { None };
        let Some((mut earlier, passes)) = open else {
            return (TestResult { last, retried: Vec::new() }, 0);
        };
        earlier.retried.extend(Some(earlier.last).filter(|last| last.outcome.is_failure()));
        (TestResult { last, retried: earlier.retried }, passes)
    }

    pub(super) fn block(&mut self, job: usize, by: usize) {
        let name = &self.plan.selection.instances[by].name;
        let word = if self.fates[by] == Some(Fate::Failed) { "failed" } else { "was skipped" };
        self.settle(job, Outcome::unable(format!("needs {name}, which {word}")));
    }

    pub(super) fn record(&mut self, job: usize, last: Attempt) {
        let (mut result, mut passes) = self.after_earlier(job, last);
        let repeats = self.settings.flags.repeat.map_or(1, u32::from);
        let retries = self.plan.job(job).map_or(0, |job| job.retries) as usize;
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

    pub(super) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Gives the jobs that were to run again the result that they have.
    pub(super) fn close_open(&mut self) {
        for (job, (result, _)) in std::mem::take(&mut self.open) {
            self.close(job, result);
        }
    }

    fn close(&mut self, job: usize, mut result: TestResult) {
        // A skip does not excuse the failure that it was the retry of.
        if matches!(result.last.outcome, Outcome::Skipped { .. })
            && let Some(failure) = result.retried.pop()
        {
            result.last = failure;
        }
        let instance = &self.plan.selection.instances[job];
        self.announce(job);
        self.tell(Event::Finished(instance, &result));
        self.fates[job] = Some(Fate::of(&result.last.outcome));
        self.scheduler.finished(job, matches!(result.last.outcome, Outcome::Passed));
        if self.settings.flags.fail_fast && result.last.outcome.is_failure() {
            self.scheduler.stop();
        }
        if let Some(history) = &mut self.history {
            history.push((instance.name.to_string(), result));
        }
    }
}
