//! The supervisor's state for one worker: its attempts, its captured output, and the steps of
//! terminating it.

use std::collections::VecDeque;
use std::time::Duration;

use tempfile::TempPath;

use super::attempt::RunningAttempt;
use super::connection::Connection;
use super::directory::prune;
use super::locks::Lease;
use super::results::Results;
use super::verdict::{
    Death, Evidence, Expectations, Repeat, StopReason, Verdict, symptom, verdict,
};
use crate::capture::Capture;
use crate::environment::Changes;
use crate::machine::condition_for;
use crate::model::{self, AttemptRun, GroupId, JobId, SlotId, Stack, Symptom};
use crate::options::BinaryOptions;
use crate::plan::{Job, Plan};
use crate::protocol::{Briefing, Call, Request, RunOn, ThreadOrigin, Ticket};

/// How long a test has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// How long a test that has timed out gets to send its stack traces.
const STACKS_LIMIT: Duration = Duration::from_secs(4);
/// How long a retired worker has for its exit handlers.
pub(super) const EXIT_LIMIT: Duration = Duration::from_secs(30);
/// The limit instead of `EXIT_LIMIT` under a wrapper, since a profiler writes its report at exit.
pub(super) const WRAPPED_EXIT_LIMIT: Duration = Duration::from_secs(600);
/// How long to wait for a killed worker. A process that is stuck in a driver may never exit.
const KILL_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Worker {
    pub(super) connection: Connection,
    pub(super) lease: Lease,
    pub(super) group: GroupId,
    pub(super) briefing: Briefing,
    /// Whether the run was limited to one worker when this one started, so that no other runs
    /// beside it.
    pub(super) is_alone: bool,
    pub(super) output: Capture,
    /// The current attempt, followed by those that were sent ahead.
    pub(super) attempts: VecDeque<RunningAttempt>,
    /// The last job that the worker has begun.
    pub(super) last: Option<JobId>,
    /// Whether a test or subtest has skipped in this worker, which may have poisoned a lock.
    pub(super) has_skipped: bool,
    /// Whether the worker is retired after its first test.
    pub(super) is_for_one_job: bool,
    /// How many tests in a row were quick, and left the worker ready for the next.
    pub(super) quick_streak: usize,
    /// How long the worker's last test took.
    pub(super) last_duration: Duration,
    /// Set from a recall until the next `Request::Run`. Meanwhile the worker would drop any job
    /// sent ahead.
    pub(super) recalled: bool,
    /// Set once the supervisor has decided to terminate the worker. Later test reports are ignored.
    pub(super) stop: Option<StopReason>,
    /// The thread that has reported that it is ending the process.
    pub(super) dying_thread: Option<ThreadOrigin>,
    /// The temporary log file of a proxy's batch, which is deleted with the worker.
    pub(super) log: Option<TempPath>,
    /// The stack traces from a crash or a time-out.
    stacks: Vec<Stack>,
    /// When to send SIGTERM. Set while waiting for the stack traces of a hung test.
    terminate_at: Option<Duration>,
    /// When to send SIGKILL.
    kill_at: Option<Duration>,
}

/// What follows from a finished attempt.
pub(super) enum Conclusion {
    /// The attempt counts. Holds its record, and how its process died if another thread may have
    /// caused that.
    Counts(Box<model::Attempt>, Option<Death>),
    /// The attempt must be repeated. Holds the reason, and the output with any stack traces.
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
            quick_streak: 0,
            last_duration: Duration::ZERO,
            recalled: false,
            stop: None,
            dying_thread: None,
            stacks: Vec::new(),
            terminate_at: None,
            kill_at: None,
        }
    }

    /// Queues the request to run a job: at once if the worker is idle, and otherwise after its
    /// other jobs.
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
        self.attempts.push_back(RunningAttempt::new(
            ticket,
            ranks,
            check_lists,
            is_ahead || self.last.is_some(),
        ));
    }

    /// Asks the worker to decline the jobs that were sent ahead.
    pub(super) fn recall(&mut self) {
        if self.attempts.len() > 1 && !self.recalled {
            (self.recalled, self.quick_streak) = (true, 0);
            self.connection.send(&Request::Recall);
        }
    }

    pub(super) fn retire(&mut self, deadline: Duration) {
        self.connection.send(&Request::Exit);
        self.kill_at.get_or_insert(deadline);
    }

    /// Starts to terminate the worker and its descendants: SIGTERM first, and SIGKILL later. A hung
    /// worker is asked for its stack traces before that.
    pub(super) fn terminate(&mut self, stop: StopReason, now: Duration) {
        if self.stop.is_none() {
            self.recall();
            let has_hung = matches!(stop, StopReason::TimedOut(_) | StopReason::NeverBegan(_));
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

    /// Stores the first stack traces that the worker sends, and continues a termination that was
    /// waiting for them.
    pub(super) fn note_stacks(&mut self, stacks: Vec<Stack>, now: Duration) {
        if self.stacks.is_empty() {
            self.stacks = stacks;
        }
        if self.terminate_at.is_some() {
            self.terminate_now(now);
        }
    }

    /// Takes the output so far, with any stack traces appended.
    pub(super) fn take_output_and_stacks(&mut self) -> String {
        let output = self.output.take();
        self.with_stacks(output)
    }

    fn with_stacks(&mut self, mut output: String) -> String {
        output.extend(self.stacks.drain(..).map(|stack| format!("\n{stack}")));
        output
    }

    /// Sends the worker SIGTERM or SIGKILL if that is due. Returns whether to give up waiting for
    /// its exit.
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

    /// Decides the verdict on a finished attempt, cleans up its directories, and builds its record
    /// for the reports.
    pub(super) fn conclude(
        &mut self,
        (attempt, is_repeat): (&RunningAttempt, bool),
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
        let expected = Expectations {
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

        let mut ran = AttemptRun {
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
