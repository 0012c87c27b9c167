//! A worker in its slot: its job, what it says about it, and its time limits.

use std::collections::VecDeque;
use std::time::Duration;

use super::attempt::{Ending, Running, verdict};
use super::connection::Connection;
use super::directory;
use super::locks::Lease;
use crate::capture::Capture;
use crate::environment::Changes;
use crate::machine::Machine;
use crate::outcome::{Attempt, Failure, Outcome, Ran};
use crate::plan::{Job, Plan};
use crate::protocol::{Ask, Briefing, Call, Request, Told, Venue};
use crate::settings::Settings;

/// How long a test has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// How long a retired worker has for its exit handlers.
const EXIT_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Seat {
    /// Declared before the lease: the process must be gone before its locks are.
    pub(super) connection: Connection,
    pub(super) lease: Lease,
    pub(super) group: usize,
    briefing: Briefing,
    pub(super) ready: bool,
    pub(super) output: Capture,
    pub(super) running: Option<Running>,
    /// The jobs that were sent ahead.
    pub(super) ahead: VecDeque<usize>,
    /// How many tests in a row the worker has offered to go on after.
    pub(super) streak: usize,
    /// The last job, if it passed. A bad exit after a failure is no news.
    pub(super) passed: Option<usize>,
    /// Set once we have decided how the job ends, whatever the worker may still say.
    pub(super) doom: Option<Ending>,
    kill_at: Option<Duration>,
}

impl Seat {
    pub(super) fn new(
        connection: Connection,
        lease: Lease,
        group: usize,
        briefing: Briefing,
    ) -> Self {
        Self {
            connection,
            lease,
            group,
            briefing,
            ready: false,
            output: Capture::default(),
            running: None,
            ahead: VecDeque::new(),
            streak: 0,
            passed: None,
            doom: None,
            kill_at: None,
        }
    }

    pub(super) fn run(&mut self, plan: &Plan, job: usize, now: Duration) {
        self.connection.send(&Request::Run(call(plan, job)));
        self.running = Some(Running::new(plan, job, now));
    }

    pub(super) fn send_ahead(&mut self, plan: &Plan, jobs: Vec<usize>) {
        self.connection
            .send_all(&Vec::from_iter(jobs.iter().map(|&job| Request::Next(call(plan, job)))));
        self.ahead.extend(jobs);
    }

    /// The worker has gone on to the first job that was sent ahead, if there is one.
    pub(super) fn go_on(&mut self, plan: &Plan, now: Duration) -> Option<usize> {
        let job = self.ahead.pop_front()?;
        self.running = Some(Running { sent_ahead: true, ..Running::new(plan, job, now) });
        Some(job)
    }

    pub(super) fn retire(&mut self, now: Duration) {
        self.connection.send(&Request::Exit);
        self.kill_at = Some(now + EXIT_LIMIT);
    }

    /// Ends the worker and all that it started, politely at first.
    pub(super) fn end(&mut self, ending: Ending, now: Duration) {
        if self.doom.is_none() {
            self.doom = Some(ending);
            self.kill_at = Some(now + GRACE);
            self.connection.process.iter().for_each(|process| process.terminate());
        }
    }

    pub(super) fn kill_if_overdue(&self, now: Duration) {
        if self.kill_at.is_some_and(|time| now >= time) {
            self.connection.process.iter().for_each(|process| process.kill());
        }
    }

    pub(super) fn answer(&mut self, ask: Ask, plan: &Plan, machine: &mut Machine) {
        let Some(running) = &mut self.running else { return };
        let path = |made: &mut Option<tempfile::TempDir>| {
            let name = &plan.selection.instances[running.job].name;
            let directory = match made {
                Some(directory) => directory,
                None => made.insert(directory::create(name).map_err(|error| error.to_string())?),
            };
            Ok(Told::Path(directory.path().to_owned()))
        };
        let told = match ask {
            Ask::Directory => path(&mut running.directory),
            Ask::Scratch => path(&mut running.scratch),
            Ask::Briefing => Ok(Told::Briefing(self.briefing.clone())),
            Ask::Fact(name) => machine.fact(&name, &self.briefing.devices).map(Told::Fact),
        };
        self.connection.send(&Request::Tell(told));
    }

    /// Ends the job, and gives it with its attempt.
    pub(super) fn conclude(
        &mut self,
        ending: Ending,
        ran: impl FnOnce(Duration) -> Ran,
        plan: &Plan,
        settings: &Settings,
    ) -> Option<(usize, Attempt)> {
        let Running { job, since, seen, directory, .. } = self.running.take()?;
        let mut ran = ran(since);
        for device in &self.briefing.devices {
            ran.devices.push(device.to_string());
        }
        let expected = plan.job(job).and_then(|job| job.expected_failure(&self.briefing.devices));
        let mut outcome = verdict(ending, &seen, expected);
        if settings.flags.ensure_time
            && outcome == Outcome::Passed
            && settings
                .thresholds
                .is_some_and(|limits| ran.seconds >= limits.critical.as_secs_f64())
        {
            outcome = Outcome::Failed { cause: Failure::Slow, note: None };
        }
        let failed = outcome.is_failure();
        self.passed = matches!(outcome, Outcome::Passed).then_some(job);
        let preserve = &plan.selection.instances[job].spec.preserve;
        let set = || {
            self.briefing.suite.iter().chain(self.briefing.test.iter()).collect::<Changes>().shown()
        };
        let attempt = Attempt {
            outcome,
            ran: Some(ran),
            output: self.output.take(),
            subtests: seen.subtests,
            environment: if failed { set() } else { Vec::new() },
            directory: directory
                .and_then(|made| directory::clean_up(made, settings.keep, failed, preserve)),
        };
        Some((job, attempt))
    }
}

fn call(plan: &Plan, job: usize) -> Call {
    let instance = &plan.selection.instances[job];
    let venue = match plan.job(job) {
        Some(&Job { ranks: Some(ranks), .. }) => Venue::Ranks(ranks),
        _ if instance.spec.main_thread => Venue::MainThread,
        _ => Venue::OwnThread,
    };
    Call { test: instance.test, name: instance.name.clone(), case: instance.case.clone(), venue }
}
