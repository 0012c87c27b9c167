//! Models one command: each test's result, the run-level errors, and the exit code.

use std::collections::BTreeSet;

use support::script::{Act, Attr, SetUpFault, Sources, Xfail, is_first_device};

use super::agreement::{self, Values};
use super::attempt::InstanceRules;
use super::{Instance, case_of, ensure};
use crate::case::{Case, Flag, Harness, Step, find};
use crate::evidence::{Evidence, Id, LoggedAttempt, Reported, Verdict, binary_of};

/// Judges the evidence of one command.
pub(super) struct RunModel<'a> {
    pub(super) case: &'a Case,
    pub(super) instances: &'a [Instance],
    pub(super) step: &'a Step,
    pub(super) evidence: &'a Evidence,
}

impl RunModel<'_> {
    /// Checks the command's results, errors and exit code. `has_earlier_error` is set for a rerun
    /// that does not run enough tests to clear an earlier run's error.
    pub(super) fn check(&self, has_earlier_error: bool) -> Result<(), String> {
        let Evidence { code, log, journals, .. } = self.evidence;
        for id in log.attempts.keys().chain(journals.results.keys()) {
            ensure!(journals.planned.contains(id), "{id} was not planned");
        }
        for instance in self.planned() {
            let (id, reported) = (&instance.id, journals.results.get(&instance.id));
            ensure!(self.allows(instance, reported), "{id} is {reported:?} after {:?}", log.of(id));
        }
        ensure!(!log.has_overlap, "tests with a static lock have not taken turns");
        self.check_devices()?;
        self.check_seeds()?;
        self.check_libtests_process()?;
        if !journals.has_ended {
            ensure!(self.may_die() && *code != Some(0), "the run has ended early, with {code:?}");
            return Ok(());
        }

        let (has_error, needs_error) =
            (!journals.errors.is_empty(), has_earlier_error || self.needs_error());
        ensure!(has_error || !needs_error, "an error of the run is dropped");
        ensure!(
            !has_error || needs_error || self.may_have_error(),
            "the run has an error for no fault"
        );
        let is_red = has_error
            || log.was_signalled
            || journals.results.len() < journals.planned.len()
            || self.has_result(|it| it.verdict == Verdict::Fail);
        ensure!(*code == Some(if is_red { 101 } else { 0 }), "the exit code is {code:?}");
        Ok(())
    }

    fn planned(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|it| self.evidence.journals.planned.contains(&it.id))
    }

    fn has_result(&self, is_wanted: impl Fn(&Reported) -> bool) -> bool {
        self.evidence.journals.results.values().any(is_wanted)
    }

    fn verdict_of(&self, id: &Id) -> Option<Verdict> {
        self.evidence.journals.results.get(id).map(|it| it.verdict)
    }

    /// Returns the settings by which this run judges an instance.
    pub(super) fn rules<'a>(&self, instance: &'a Instance) -> InstanceRules<'a> {
        let test = &instance.test;
        let own = [Attr::Isolated, Attr::MainThread, Attr::Mpi, Attr::Wrap, Attr::WrapTwice];
        let retries = find!(test.attrs, Attr::Retries(count) => count);
        let retries = retries.or(find!(self.step.0, Flag::Retries(count) => count)).unwrap_or(0);
        let has_xfail = find!(test.attrs, Attr::Xfail(kind) => kind).is_some_and(|kind| {
            kind != Xfail::OnFirstGpu || self.usable(instance).iter().any(|id| is_first_device(id))
        });
        let may_erase_coverage = self.step.has(Flag::Coverage)
            && instance.harness.is_none()
            && (has_xfail || retries > 0);
        InstanceRules {
            instance,
            retries,
            repeats: if self.step.has(Flag::Repeat) { 2 } else { 1 },
            has_own_process: self.step.has(Flag::IsolateProcess)
                || may_erase_coverage
                || own.iter().any(|&it| test.has(it)),
        }
    }

    /// Whether the run's process may have been killed, by a signal or by a test that ran inside it.
    fn may_die(&self) -> bool {
        let Evidence { log, process, .. } = self.evidence;
        log.was_signalled
            || log.all().any(|(_, logged)| logged.process == *process && logged.is_fatal())
    }

    /// Whether the run may have stopped before all its tests had a result.
    fn is_stopped(&self) -> bool {
        self.may_die()
            || (self.step.has(Flag::FailFast) && self.has_result(|it| it.verdict == Verdict::Fail))
    }

    /// Whether a test replaced the binary during the run. hwtest refuses a worker from the new
    /// build, which fails that worker's tests and the run.
    fn was_rebuilt(&self) -> bool {
        self.evidence.log.all().any(|(_, logged)| logged.body == Some(Act::Rebuild))
    }

    fn usable<'a>(&self, instance: &'a Instance) -> Vec<&'a String> {
        instance.usable(!self.step.has(Flag::IncludeIgnored))
    }

    /// Whether `#[ignore]` or a quarantine keeps the instance from running. A test whose quarantine
    /// leaves it too few devices counts as quarantined, even if it also has unmet conditions.
    fn is_ignored(&self, instance: &Instance) -> bool {
        let is_marked = instance.test.has(Attr::Ignore) || instance.test.has(Attr::Quarantine);
        let lacks_dependency =
            instance.dependencies.iter().any(|id| !self.evidence.journals.planned.contains(id));
        let has_lost_devices =
            (self.usable(instance).len() + 1..=instance.suitable.len()).contains(&instance.gpus());
        !self.step.has(Flag::IncludeIgnored)
            && (is_marked || (has_lost_devices && !lacks_dependency))
    }

    /// Whether the instance cannot run, whatever the other tests' results are.
    fn must_skip(&self, instance: &Instance) -> bool {
        self.is_ignored(instance)
            || instance.test.has(Attr::Requires(false))
            || instance.gpus() > self.usable(instance).len()
            || instance.dependencies.iter().any(|id| !self.evidence.journals.planned.contains(id))
    }

    /// Whether failed dependencies are the only reason that the instance did not run.
    pub(super) fn is_blocked(&self, instance: &Instance) -> bool {
        if instance.is_agreement() {
            let blocks = |it: &Instance| {
                self.verdict_of(&it.id) == Some(Verdict::Fail) || self.is_blocked(it)
            };
            return self.verdict_of(&instance.id) == Some(Verdict::Skip)
                && !self.is_ignored(instance)
                && self.dependencies(instance).any(blocks);
        }
        let unmet =
            instance.dependencies.iter().filter(|id| self.verdict_of(id) != Some(Verdict::Pass));
        let unmet =
            Vec::from_iter(self.instances.iter().filter(|it| unmet.clone().any(|id| *id == it.id)));
        let is_failure =
            |it: &&Instance| self.verdict_of(&it.id) == Some(Verdict::Fail) || self.is_blocked(it);
        !self.must_skip(instance) && !unmet.is_empty() && unmet.iter().all(is_failure)
    }

    fn dependencies<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = &'a Instance> {
        self.instances.iter().filter(|it| instance.dependencies.contains(&it.id))
    }

    pub(super) fn values(&self, instance: &Instance) -> Values {
        Values::of(&self.rules(instance), self.evidence.log.of(&instance.id))
    }

    fn has_set_up_failed(&self) -> bool {
        self.evidence
            .log
            .set_up_faults
            .iter()
            .any(|it| matches!(it, SetUpFault::SetUpPanics | SetUpFault::SetUpCrashes))
    }

    fn allows_of_agreement(&self, instance: &Instance, reported: &Reported) -> bool {
        if self.is_ignored(instance) {
            return reported.verdict == Verdict::Skip;
        }
        let siblings =
            self.dependencies(instance).map(|it| Some((self.verdict_of(&it.id)?, self.values(it))));
        let Some(siblings) = siblings.collect::<Option<Vec<_>>>() else { return false };
        if reported.was_interrupted {
            return self.evidence.log.was_signalled;
        }
        let is_failure = reported.verdict == Verdict::Fail;
        if self.has_set_up_failed() || (self.was_rebuilt() && is_failure) {
            return is_failure;
        }
        let passed =
            instance.dependencies.iter().filter(|id| self.verdict_of(id) == Some(Verdict::Pass));
        let passed =
            BTreeSet::from_iter(passed.map(|id| id.trim_start_matches("ours ").to_owned()));
        agreement::verdicts(instance, &siblings).contains(&reported.verdict)
            && !reported.was_retried
            && (reported.compared == passed || (is_failure && reported.compared.is_subset(&passed)))
    }

    /// Checks that each result reports the seed that its body got, and that the siblings of an
    /// agreement all got the same seed.
    fn check_seeds(&self) -> Result<(), String> {
        let Evidence { log, journals, .. } = self.evidence;
        for instance @ Instance { id, test, .. } in self.planned() {
            let Some(Reported { seed, verdict, .. }) = journals.results.get(id) else { continue };
            let (given, attempts) =
                (BTreeSet::from_iter(log.of(id).iter().flat_map(|it| it.seed)), log.of(id));
            ensure!(given.len() <= 1, "{id} has had the seeds {given:?}");
            // An MPI rank that is killed may not have sent its seed yet.
            if attempts.iter().all(|it| it.seed.is_some())
                && !self.may_die()
                && !self.was_rebuilt()
                && (!test.has(Attr::Mpi) || *verdict == Verdict::Pass)
            {
                let reported = seed.map(|(_, value)| value);
                ensure!(
                    attempts.is_empty()
                        || reported == given.first().copied()
                        || !journals.sick.is_empty(),
                    "{id} has had {given:?}, and not {seed:?}"
                );
            }
            if instance.is_agreement() {
                let of_case = log.all().filter(|(other, _)| case_of(other) == case_of(id));
                let given = BTreeSet::from_iter(of_case.flat_map(|(_, logged)| logged.seed));
                ensure!(given.len() <= 1, "the siblings of {id} have had the seeds {given:?}");
                ensure!(
                    *verdict != Verdict::Pass || given.is_empty() || seed.is_some(),
                    "{id} lacks its siblings' seed"
                );
            }
        }
        Ok(())
    }

    /// Whether the reported result, or the lack of one, is right for what the instance really did.
    fn allows(&self, instance: &Instance, reported: Option<&Reported>) -> bool {
        let Evidence { log, journals, .. } = self.evidence;
        let attempts = log.of(&instance.id);
        let Some(reported) = reported else { return self.is_stopped() };
        if instance.is_agreement() {
            return self.allows_of_agreement(instance, reported);
        }
        let lacks_dependency =
            instance.dependencies.iter().any(|id| self.verdict_of(id) != Some(Verdict::Pass));
        if self.must_skip(instance) || lacks_dependency {
            return attempts.is_empty() && reported.verdict == Verdict::Skip;
        }
        let is_failure = reported.verdict == Verdict::Fail;
        let is_ours = instance.harness.is_none();
        if is_ours && self.has_set_up_failed() {
            return attempts.is_empty() && is_failure;
        }
        if reported.was_interrupted {
            return log.was_signalled;
        }
        if instance.harness == Some(Harness::Libtest) {
            return self.allows_of_libtest(instance, reported);
        }
        let may_get_no_worker =
            (is_ours && self.was_rebuilt()) || (instance.gpus() > 0 && !journals.sick.is_empty());
        self.rules(instance).interpretations(attempts).iter().any(|interpretation| {
            let is_same = (interpretation.verdict, interpretation.is_flaky)
                == (Some(reported.verdict), reported.is_flaky());
            (is_same && (interpretation.is_complete || self.is_stopped()))
                || (is_failure && may_get_no_worker)
        })
    }

    /// Returns the ids of the libtest processes that a test killed while other tests may have been
    /// running in them.
    fn shared_deaths(&self) -> BTreeSet<i32> {
        let is_shared = find!(self.step.0, Flag::Threads(_) => ()).is_some()
            && !self.step.has(Flag::IsolateProcess);
        let deaths = self
            .evidence
            .log
            .all()
            .filter(|(id, logged)| binary_of(id) == "libtest" && logged.is_fatal());
        deaths.filter(|_| is_shared).map(|(_, logged)| logged.process).collect()
    }

    /// Like `allows`, for a test on libtest. hwtest cannot tell which test killed a shared process,
    /// so it runs each suspect again alone. Any subset of such attempts may have been discarded.
    fn allows_of_libtest(&self, instance: &Instance, reported: &Reported) -> bool {
        let (attempts, deaths) = (self.evidence.log.of(&instance.id), self.shared_deaths());
        // If the process dies after a test has failed, that test's output is lost. hwtest runs it
        // once more just to get the output.
        let has_lost_output = |logged: &LoggedAttempt| {
            logged.body == Some(Act::Panic)
                && self
                    .evidence
                    .log
                    .all()
                    .any(|(_, other)| other.process == logged.process && other.is_fatal())
        };
        let is_doubtful = |&at: &usize| {
            deaths.contains(&attempts[at].process) || (at > 0 && has_lost_output(&attempts[at - 1]))
        };
        let doubtful = Vec::from_iter((0..attempts.len()).filter(is_doubtful));
        (0..1u32 << doubtful.len()).any(|discarded| {
            let is_discarded = |at| {
                doubtful
                    .iter()
                    .position(|&it| it == at)
                    .is_some_and(|bit| discarded >> bit & 1 == 1)
            };
            let counted = attempts.iter().enumerate().filter(|&(at, _)| !is_discarded(at));
            let counted: Vec<LoggedAttempt> = counted.map(|(_, logged)| logged.clone()).collect();
            self.rules(instance).interpretations(&counted).iter().any(|interpretation| {
                (interpretation.verdict, interpretation.is_flaky)
                    == (Some(reported.verdict), reported.is_flaky())
                    && (interpretation.is_complete || self.is_stopped())
            })
        })
    }

    /// Checks that libtest's tests share one process where they can, and that the death of that
    /// process is reported.
    fn check_libtests_process(&self) -> Result<(), String> {
        let Evidence { log, journals, .. } = self.evidence;
        let own = || log.attempts.iter().filter(|(id, _)| binary_of(id) == "libtest");
        if own().all(|(_, all)| !all.iter().any(LoggedAttempt::is_fatal)) {
            // A test with `xfail` gets its own process, and a worker ends when its device turns out
            // to be sick.
            let has_own_process = |it: &Instance| {
                it.harness == Some(Harness::Libtest)
                    && (it.test.has(Attr::Xfail(Xfail::Always)) || !journals.sick.is_empty())
            };
            let processes = BTreeSet::from_iter(own().map(|(_, all)| all[0].process));
            ensure!(
                processes.len() <= 1
                    || self.step.has(Flag::IsolateProcess)
                    || self.planned().any(has_own_process),
                "libtest's tests share no process"
            );
        } else if !self.is_stopped() {
            let mut results = journals.results.iter().filter(|(id, _)| binary_of(id) == "libtest");
            let is_shown = results.any(|(_, it)| {
                matches!(it.verdict, Verdict::Fail | Verdict::Xfail) || it.was_retried
            });
            ensure!(
                is_shown || journals.errors.contains("libtest"),
                "the death of libtest's process is dropped"
            );
        }
        Ok(())
    }

    /// Checks that each attempt ran on the right number of allowed devices, with the variables for
    /// them, and that no test passed on a sick device.
    fn check_devices(&self) -> Result<(), String> {
        for instance @ Instance { id, test, .. } in self.planned() {
            let usable = self.usable(instance);
            let count = if test.has(Attr::AllGpus) { usable.len() } else { instance.gpus() };
            // An attempt that was killed may not have logged its devices.
            for logged in self.evidence.log.of(id).iter().filter(|logged| logged.body.is_some()) {
                let devices = &logged.devices;
                ensure!(
                    devices.len() == count && devices.iter().all(|it| usable.contains(&it)),
                    "{id} has run on {devices:?}"
                );
                let is_due = test.has(Attr::EnvOnFirstGpu) && logged.is_on_first_device();
                ensure!(
                    logged.has_first_variable == is_due,
                    "{id} has the wrong variables on {devices:?}"
                );
            }
        }
        let bodies = self.planned().filter(|it| !it.is_agreement());
        for instance in bodies.filter(|it| self.verdict_of(&it.id) == Some(Verdict::Pass)) {
            let devices = &self.evidence.log.of(&instance.id).last().unwrap().devices;
            let is_sick =
                |id: &String| self.evidence.journals.sick.iter().any(|sick| sick.contains(id));
            ensure!(!devices.iter().any(is_sick), "{} has passed on a sick device", instance.id);
        }
        Ok(())
    }

    /// Whether the run must report an error: a fault that belongs to no test, or something that
    /// `--deny` forbids.
    fn needs_error(&self) -> bool {
        let has_run_level_fault = |instance: &Instance| {
            let exit_is_its_own = self.rules(instance).has_own_process;
            let is_fault = |logged: &LoggedAttempt| {
                logged.was_ended_by_leftover() || (logged.exit_failed && !exit_is_its_own)
            };
            self.evidence.log.of(&instance.id).iter().any(is_fault)
        };
        let is_denied_skip =
            |it: &Instance| self.verdict_of(&it.id) == Some(Verdict::Skip) && !self.is_ignored(it);
        !self.evidence.log.set_up_faults.is_empty()
            || self.case.suite.sources == Some(Sources::LoseTest)
            || (!self.evidence.log.was_signalled && self.planned().any(has_run_level_fault))
            || (self.step.has(Flag::DenyFlaky) && self.has_result(Reported::is_flaky))
            || (self.step.has(Flag::DenyStale) && self.case.suite.has_stale_entry)
            || (self.step.has(Flag::DenySkipped) && self.planned().any(is_denied_skip))
    }

    fn may_have_error(&self) -> bool {
        self.evidence.log.was_signalled || self.was_rebuilt() || !self.shared_deaths().is_empty()
    }
}
