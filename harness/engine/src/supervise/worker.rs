//! A worker in its slot: its attempts, its output, and the way to its end.

use std::collections::VecDeque;
use std::time::Duration;

use tempfile::TempPath;

use super::attempt::Attempt;
use super::connection::Connection;
use super::directory::prune;
use super::locks::Lease;
use super::results::Results;
use super::verdict::{Death, Evidence, Expected, Repeat, Stop, Verdict, symptom, verdict};
use crate::capture::Capture;
use crate::environment::Changes;
use crate::machine::condition_for;
use crate::model::{self, GroupId, JobId, Ran, SlotId, Stack, Symptom};
use crate::options::BinaryOptions;
use crate::plan::{Job, Plan};
use crate::protocol::{Briefing, Call, Request, RunOn, ThreadOrigin, Ticket};

/// How long a test has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// How long a test that has timed out has to show its stacks.
const STACKS_LIMIT: Duration = Duration::from_secs(4);
/// How long a retired worker has for its exit handlers.
pub(super) const EXIT_LIMIT: Duration = Duration::from_secs(30);
/// The same under a wrapper. A profiler writes its report then.
pub(super) const WRAPPED_EXIT_LIMIT: Duration = Duration::from_secs(600);
/// How long a killed worker is waited for. One that is stuck in a driver may never go.
const KILL_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Worker {
    pub(super) connection: Connection,
    pub(super) lease: Lease,
    pub(super) group: GroupId,
    pub(super) briefing: Briefing,
    /// Whether no other worker can run at any time in its life.
    pub(super) is_alone: bool,
    pub(super) output: Capture,
    /// The first is the current one, and the others were sent ahead.
    pub(super) attempts: VecDeque<Attempt>,
    /// The last job that it has taken up.
    pub(super) last: Option<JobId>,
    /// Whether one of its tests has skipped, or a subtest of one.
    pub(super) has_skipped: bool,
    /// Whether it ends after its first test.
    pub(super) is_for_one_job: bool,
    /// How many tests in a row were quick, and left it ready to go on.
    pub(super) streak: usize,
    /// How long the last one took.
    pub(super) pace: Duration,
    /// Set from a recall until its next job, while it would drop what was sent ahead.
    pub(super) recalled: bool,
    /// Set once we have decided to end it, whatever it may still say.
    pub(super) stop: Option<Stop>,
    /// The thread that has said that it is ending the process.
    pub(super) dying_thread: Option<ThreadOrigin>,
    /// Of a proxy's batch.
    pub(super) log: Option<TempPath>,
    /// Those of a crash or a time-out.
    stacks: Vec<Stack>,
    /// Set while it shows its stacks, before it is ended.
    terminate_at: Option<Duration>,
    kill_at: Option<Duration>,
}

/// What has come of an attempt.
pub(super) enum Conclusion {
    /// Its record, and how its process died if that may have been another thread's doing.
    Counts(Box<model::Attempt>, Option<Death>),
    /// With its output and its stacks.
    Repeat(Repeat, String),
}

impl Worker {
    pub(super) fn new(
        connection: Connection,
        lease: Lease,
        group: GroupId,
        briefing: Briefing,
        is_alone: bool,
    ) -> Self {
        Self {
            connection,
            lease,
            group,
            briefing,
            is_alone,
            output: Capture::default(),
            attempts: VecDeque::new(),
            last: None,
            has_skipped: false,
            is_for_one_job: false,
            log: None,
            streak: 0,
            pace: Duration::ZERO,
            recalled: false,
            stop: None,
            dying_thread: None,
            stacks: Vec::new(),
            terminate_at: None,
            kill_at: None,
        }
    }

    /// Queues the call for a job: to be run now if the worker has no other, and else sent ahead.
    pub(super) fn assign(&mut self, plan: &Plan, job: JobId, check_lists: bool, results: &Results) {
        let instance = &plan.selection.instances[job];
        let ticket = Ticket::new(job);
        let (run_on, ranks) = match plan.job(job) {
            Some(&Job { ranks: Some(ranks), .. }) => (RunOn::Ranks(ranks), ranks),
            Some(Job { main_thread: true, .. }) => (RunOn::MainThread, 0),
            _ => (RunOn::OwnThread, 0),
        };
        let (name, case) = (instance.id.name.clone(), instance.case.clone());
        let call = Call {
            ticket,
            test: instance.test,
            name,
            base_length: instance.base_length,
            case_length: instance.case_length,
            case,
            check_lists,
            run_on,
            inputs: results.keeper.inputs(job),
            run_seed: instance.run_seed,
            tolerance_scale: plan
                .job(job)
                .map_or(1.0, |job| job.tolerance_scale(&self.lease.devices)),
            siblings: results.returns.siblings(job),
        };
        let is_ahead = !self.attempts.is_empty();
        self.recalled &= is_ahead;
        self.connection.queue(&if is_ahead { Request::Next(call) } else { Request::Run(call) });
        self.attempts.push_back(Attempt::new(
            ticket,
            ranks,
            check_lists,
            is_ahead || self.last.is_some(),
        ));
    }

    /// Asks the worker to decline what was sent ahead.
    pub(super) fn recall(&mut self) {
        if self.attempts.len() > 1 && !self.recalled {
            (self.recalled, self.streak) = (true, 0);
            self.connection.send(&Request::Recall);
        }
    }

    pub(super) fn retire(&mut self, deadline: Duration) {
        self.connection.send(&Request::Exit);
        self.kill_at.get_or_insert(deadline);
    }

    /// Ends the worker and all that it started, politely at first.
    pub(super) fn terminate(&mut self, stop: Stop, now: Duration) {
        if self.stop.is_none() {
            self.recall();
            let has_hung = matches!(stop, Stop::TimedOut(_) | Stop::NeverBegan(_));
            self.stop = Some(stop);
            if has_hung && self.connection.process.is_some() {
                self.terminate_at = Some(now + STACKS_LIMIT);
                self.connection.send(&Request::Stacks);
            } else {
                self.terminate_now(now);
            }
        }
    }

    fn terminate_now(&mut self, now: Duration) {
        (self.terminate_at, self.kill_at) = (None, Some(now + GRACE));
        self.connection.process.iter().for_each(|process| process.terminate());
    }

    pub(super) fn note_stacks(&mut self, stacks: Vec<Stack>, now: Duration) {
        if self.stacks.is_empty() {
            self.stacks = stacks;
        }
        if self.terminate_at.is_some() {
            self.terminate_now(now);
        }
    }

    /// The output so far, and after it the stacks.
    pub(super) fn last_words(&mut self) -> String {
        let output = self.output.take();
        self.with_stacks(output)
    }

    fn with_stacks(&mut self, mut output: String) -> String {
        output.extend(self.stacks.drain(..).map(|stack| format!("\n{stack}")));
        output
    }

    /// Kills the worker if its time to end has come, and says whether to give up waiting for it.
    pub(super) fn kill_if_overdue(&mut self, now: Duration) -> bool {
        if self.terminate_at.is_some_and(|time| now >= time) {
            self.terminate_now(now);
        }
        let Some(overdue) = self.kill_at.and_then(|time| now.checked_sub(time)) else {
            return false;
        };
        self.connection.process.iter().for_each(|process| process.kill());
        overdue > KILL_LIMIT
    }

    pub(super) fn conclude(
        &mut self,
        (attempt, is_repeat): (&Attempt, bool),
        (slot, now): (SlotId, Duration),
        plan: &Plan,
        options: &BinaryOptions,
        results: &mut Results,
    ) -> Conclusion {
        let (job, devices) = (attempt.ticket.job, &self.briefing.devices);
        let (instance, duration) = (&plan.selection.instances[job], attempt.duration());
        let output = self.output.take();
        let evidence = Evidence {
            output: &output,
            worker: &attempt.account,
            ranks: &attempt.ranks,
            stop: self.stop.as_ref(),
            duration,
            dying_thread: self.dying_thread,
            frame: self.stacks.iter().find_map(Stack::top),
            follows_another: attempt.follows_another,
            follows_skip: self.has_skipped,
            is_repeat,
        };
        self.has_skipped |= evidence.has_skip();
        let expected = Expected {
            should_panic: instance.spec.should_panic.as_ref(),
            place: &instance.place,
            xfails: plan.job(job).map(|job| job.xfails.on(devices).collect()).unwrap_or_default(),
            too_slow: options.too_slow,
        };
        let verdict = verdict(&evidence, &expected);
        let outcome =
            if let Verdict::Final { outcome, .. } = &verdict { Some(outcome) } else { None };
        let failed = outcome.is_some_and(model::Outcome::is_failure);
        let made = attempt
            .has_files
            .then(|| self.briefing.directories(instance.name(), attempt.ticket))
            .flatten();
        let has_returned = instance.spec.agrees
            && !instance.is_agreement()
            && outcome == Some(&model::Outcome::Passed);
        let scratch = made.as_ref().map(|made| &made.scratch);
        if !(has_returned && results.returns.add(attempt, devices, scratch)) {
            scratch.into_iter().for_each(|path| drop(prune(path, &[])));
        }
        let directory = made.and_then(|made| results.keeper.take(job, made.test, outcome));
        let (outcome, subtests) = match verdict {
            Verdict::Final { outcome, subtests } => (outcome, subtests),
            Verdict::Repeat(repeat) => return Conclusion::Repeat(repeat, self.with_stacks(output)),
        };
        let panic = if failed { evidence.panic() } else { None };
        let symptom = match options.keeps_symptoms {
            true => symptom(&outcome, &evidence, &expected)
                .map(|it| Symptom { when: condition_for(devices), ..it }.into()),
            false => None,
        };
        let (death, frame) =
            (evidence.death(), evidence.frame.filter(|_| failed).cloned().map(Box::new));

        let mut ran = Ran {
            start: attempt.began.unwrap_or(now).as_secs_f64(),
            seconds: duration.as_secs_f64(),
            worker: slot.0,
            devices: Vec::new(),
        };
        for device in devices {
            ran.devices.push(device.to_string());
        }
        let environment = if failed { self.environment().shown() } else { Vec::new() };
        let output = if self.stacks.is_empty() { output } else { self.with_stacks(output) };
        let (mut has_asked_for_seed, mut margins) = (false, Vec::new());
        for account in attempt.accounts() {
            has_asked_for_seed |= account.has_asked_for_seed;
            margins.extend_from_slice(&account.margins);
        }
        let record = model::Attempt {
            outcome,
            ran: Some(ran),
            output,
            subtests,
            panic,
            frame,
            symptom,
            environment,
            directory,
            seed: results.seeds.of_attempt(plan, job, has_asked_for_seed),
            margins,
            returned: None,
            compared: if instance.is_agreement() {
                results.returns.compared(job)
            } else {
                Vec::new()
            },
        };
        Conclusion::Counts(Box::new(record), death)
    }

    fn environment(&self) -> Changes {
        self.briefing.suite.iter().chain(self.briefing.test.iter()).collect()
    }
}
