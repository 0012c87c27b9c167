//! Executes a plan and returns the exit code: runs the set-up hooks, the supervisor and the
//! teardown hooks, and reports on them.

use std::collections::BTreeSet;
use std::time::Instant;

use super::bisect::bisect;
use super::{ExitResult, Run, into_exit_code};
use crate::environment::Changes;
use crate::interop::{ctest, rust_analyzer};
use crate::machine::Machine;
use crate::model::code::FAILURE;
use crate::model::{Binary, BinaryId, ById, Failure, Outcome};
use crate::options::{Denied, RunOptions};
use crate::plan::Plan;
use crate::report::journal::{EarlyEnd, HeaderInfo};
use crate::report::{ReportContext, Reports};
use crate::supervise::{Hooks, InProcess, RestartState, Supervisor, WorkerLauncher};
use crate::sys::{self, Signals};

/// A run that has been planned and is ready to execute.
pub(super) struct Execution<'a> {
    pub(super) run: Run<'a>,
    pub(super) binaries: ById<BinaryId, Binary>,
    pub(super) plan: Plan,
    pub(super) machines: ById<BinaryId, Machine>,
    pub(super) origin: HeaderInfo,
}

impl Execution<'_> {
    /// Executes the plan. If the tests are to run in the host process, the host may first be
    /// re-executed with the environment that they need.
    pub(super) fn start(mut self) -> ExitResult {
        let (Some(options), Some(hosted), [own]) =
            (&self.run.options.run.in_process, &mut self.run.hosted, &*self.run.suites)
        else {
            return self.execute(None);
        };
        let (host, restarted) = (hosted.host, hosted.restart.take());
        let has_restarted = restarted.is_some();
        let hidden = options.hides_flags.then(|| hosted.arguments.clone());
        let restart = restarted.unwrap_or_else(|| match self.run.options.run.blind_tool {
            Some(_) => RestartState::default(),
            None => RestartState::for_first_test(&self.plan, &own.options.env, hidden),
        });
        if restart.is_needed() && !has_restarted {
            restart.exec(host)?;
        }
        restart.pin_devices(&mut self.plan);
        Ok(InProcess::borrow(host, restart, options.may_exit, |main_thread| {
            self.run.suites.iter_mut().for_each(|suite| main_thread.shield(&mut suite.launch));
            into_exit_code(self.execute(Some(main_thread)))
        })?)
    }

    fn execute(self, main_thread: Option<InProcess>) -> ExitResult {
        let Self { mut run, binaries, plan, mut machines, origin } = self;
        let (options, suites) = (run.options, &run.suites);
        let entry = ctest::EntryRun::new(options);
        let context = ReportContext { binaries: &binaries, plan: &plan, options: &options.report };
        let signals = match &run.hosted {
            Some(hosted) => hosted.host.catch(options.run.catch)?,
            None => Signals::catch(options.run.catch)?,
        };
        let mut reports = Reports::begin(context, &origin, rust_analyzer::reporter(context))?;
        // Start the clock after the journals have recorded their start time. Otherwise start plus
        // duration could be later than the start of the next run.
        let start = Instant::now();
        reports.fail(None, run.errors());
        for (binary, error) in &plan.selection.standing_errors {
            reports.fail(Some(*binary), [error]);
        }
        entry.watch(&plan, &mut reports);

        let mut exports: ById<BinaryId, _> = vec![Changes::default(); suites.len()].into();
        let mut hooks = Vec::new();
        match entry.exports()? {
            Some(made) => exports.fill(made),
            None => {
                let has_jobs = |&(binary, _): &_| {
                    plan.selection.jobs_of(binary).any(|(job, _)| plan.job(job).is_some())
                };
                hooks.extend(
                    suites
                        .entries()
                        .filter(has_jobs)
                        .filter_map(|(binary, suite)| Hooks::of(binary, suite)),
                );
            }
        }
        let mut not_set_up = Vec::new();
        for hooks in &mut hooks {
            match hooks.set_up(&signals) {
                Ok(made) => exports[hooks.binary] = made,
                Err(error) => {
                    reports.fail(Some(hooks.binary), [error]);
                    reports.stop(Some(hooks.binary), EarlyEnd::SetUp);
                    // An interrupted set-up consumes the signal, but it was meant to stop the whole
                    // run.
                    if sys::is_stopped() {
                        not_set_up = suites.ids().collect();
                        break;
                    }
                    not_set_up.push(hooks.binary);
                }
            }
        }

        // Skip the scan for lost tests when `--exact` found its test: nextest and CTest start the
        // binary once per test, and would pay for the scan each time.
        if !options.select.exact
            || plan.jobs.is_empty()
            || options.report.deny.contains(&Denied::Lost)
        {
            let lost = run.lost_tests();
            lost.warnings.iter().for_each(|test| reports.warn(test));
            lost.errors.into_iter().for_each(|(binary, test)| reports.fail(Some(binary), [test]));
        }

        let launcher = WorkerLauncher::new(&options.run, suites, exports.clone(), main_thread);
        let mut supervisor =
            Supervisor::new(suites, &plan, &options.run, &mut machines, launcher, &mut reports);
        for binary in not_set_up {
            supervisor
                .fail_all(binary, &Outcome::failed(Failure::Harness, "the run's set-up failed"));
        }
        match supervisor.run(&signals, &mut hooks, &mut run.orphans) {
            Ok(history) => {
                let again = |threads| RunOptions {
                    threads,
                    in_process: None,
                    repeats: 1,
                    fail_fast: false,
                    bisect: false,
                    keeps_directories: false,
                    ..options.run.clone()
                };
                bisect(&history, context, &mut reports, |plan, threads, observer| {
                    let again = again(threads);
                    let launcher = WorkerLauncher::new(&again, suites, exports.clone(), None);
                    let supervisor =
                        Supervisor::new(suites, plan, &again, &mut machines, launcher, observer);
                    supervisor.run(&signals, &mut hooks, &mut run.orphans).map(drop)
                });
            }
            Err(error) => reports.fail(None, [format!("the supervisor failed: {error}")]),
        }
        // Report device faults only now, because a running test may have uncovered one by asking
        // for a fact.
        reports.fail(None, BTreeSet::from_iter(machines.iter().flat_map(Machine::faults)));
        for hooks in hooks.into_iter().rev() {
            reports.fail(Some(hooks.binary), hooks.tear_down(&signals));
        }
        run.orphans.sweep();
        if sys::is_stopped() {
            reports.stop(None, EarlyEnd::Interrupted);
        }

        Ok(if reports.end(start.elapsed()).passed() { entry.success_code() } else { FAILURE })
    }
}
