//! One command: each test's result, the errors of the run, and the exit code.

use std::collections::BTreeSet;

use support::script::{Act, Attr, Sources, Trouble, Xfail, is_first_device};

use super::agreement::{self, Values};
use super::attempt::Terms;
use super::{Instance, case_of, ensure};
use crate::case::{Case, Flag, Harness, Step, find};
use crate::evidence::{Deeds, Evidence, Id, Reported, Verdict, binary_of};

pub(super) struct Run<'a> {
    pub(super) case: &'a Case,
    pub(super) instances: &'a [Instance],
    pub(super) step: &'a Step,
    pub(super) seen: &'a Evidence,
}

impl Run<'_> {
    /// `owes_error` is set for a rerun that leaves an earlier error standing.
    pub(super) fn check(&self, owes_error: bool) -> Result<(), String> {
        let Evidence { code, log, journals, .. } = self.seen;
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
            (!journals.errors.is_empty(), owes_error || self.needs_error());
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
        self.instances.iter().filter(|it| self.seen.journals.planned.contains(&it.id))
    }

    fn has_result(&self, is_wanted: impl Fn(&Reported) -> bool) -> bool {
        self.seen.journals.results.values().any(is_wanted)
    }

    fn verdict_of(&self, id: &Id) -> Option<Verdict> {
        self.seen.journals.results.get(id).map(|it| it.verdict)
    }

    pub(super) fn terms<'a>(&self, instance: &'a Instance) -> Terms<'a> {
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
        Terms {
            instance,
            retries,
            repeats: if self.step.has(Flag::Repeat) { 2 } else { 1 },
            has_own_process: self.step.has(Flag::IsolateProcess)
                || may_erase_coverage
                || own.iter().any(|&it| test.has(it)),
        }
    }

    /// A signal, or a test in the run's own process, may have ended it.
    fn may_die(&self) -> bool {
        let Evidence { log, process, .. } = self.seen;
        log.was_signalled
            || log.all().any(|(_, deeds)| deeds.process == *process && deeds.is_fatal())
    }

    fn is_stopped(&self) -> bool {
        self.may_die()
            || (self.step.has(Flag::FailFast) && self.has_result(|it| it.verdict == Verdict::Fail))
    }

    /// A worker of the new build is refused, which fails its tests and the run.
    fn was_rebuilt(&self) -> bool {
        self.seen.log.all().any(|(_, deeds)| deeds.body == Some(Act::Rebuild))
    }

    fn usable<'a>(&self, instance: &'a Instance) -> Vec<&'a String> {
        instance.usable(!self.step.has(Flag::IncludeIgnored))
    }

    /// By `#[ignore]` or by a quarantine. A test that is left too few devices is in quarantine, whatever else it lacks.
    fn is_ignored(&self, instance: &Instance) -> bool {
        let is_marked = instance.test.has(Attr::Ignore) || instance.test.has(Attr::Quarantine);
        let lacks_dependency =
            instance.dependencies.iter().any(|id| !self.seen.journals.planned.contains(id));
        let has_lost_devices =
            (self.usable(instance).len() + 1..=instance.suitable.len()).contains(&instance.gpus());
        !self.step.has(Flag::IncludeIgnored)
            && (is_marked || (has_lost_devices && !lacks_dependency))
    }

    fn is_unable(&self, instance: &Instance) -> bool {
        self.is_ignored(instance)
            || instance.test.has(Attr::Requires(false))
            || instance.gpus() > self.usable(instance).len()
            || instance.dependencies.iter().any(|id| !self.seen.journals.planned.contains(id))
    }

    /// Whether only failures have kept the instance from running.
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
        !self.is_unable(instance) && !unmet.is_empty() && unmet.iter().all(is_failure)
    }

    fn dependencies<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = &'a Instance> {
        self.instances.iter().filter(|it| instance.dependencies.contains(&it.id))
    }

    pub(super) fn values(&self, instance: &Instance) -> Values {
        Values::of(&self.terms(instance), self.seen.log.of(&instance.id))
    }

    fn has_no_set_up(&self) -> bool {
        self.seen
            .log
            .troubles
            .iter()
            .any(|it| matches!(it, Trouble::SetUpPanics | Trouble::SetUpCrashes))
    }

    fn allows_of_agreement(&self, instance: &Instance, reported: &Reported) -> bool {
        if self.is_ignored(instance) {
            return reported.verdict == Verdict::Skip;
        }
        let siblings =
            self.dependencies(instance).map(|it| Some((self.verdict_of(&it.id)?, self.values(it))));
        let Some(siblings) = siblings.collect::<Option<Vec<_>>>() else { return false };
        if reported.was_interrupted {
            return self.seen.log.was_signalled;
        }
        let is_failure = reported.verdict == Verdict::Fail;
        if self.has_no_set_up() || (self.was_rebuilt() && is_failure) {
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

    /// A result has the seed that its body was given, and the instances of a case that are tied together have the same.
    fn check_seeds(&self) -> Result<(), String> {
        let Evidence { log, journals, .. } = self.seen;
        for instance @ Instance { id, test, .. } in self.planned() {
            let Some(Reported { seed, verdict, .. }) = journals.results.get(id) else { continue };
            let (given, attempts) =
                (BTreeSet::from_iter(log.of(id).iter().flat_map(|it| it.seed)), log.of(id));
            ensure!(given.len() <= 1, "{id} has had the seeds {given:?}");
            // A rank that is killed may not have passed its last reports on.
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
                let given = BTreeSet::from_iter(of_case.flat_map(|(_, deeds)| deeds.seed));
                ensure!(given.len() <= 1, "the siblings of {id} have had the seeds {given:?}");
                ensure!(
                    *verdict != Verdict::Pass || given.is_empty() || seed.is_some(),
                    "{id} lacks its siblings' seed"
                );
            }
        }
        Ok(())
    }

    fn allows(&self, instance: &Instance, reported: Option<&Reported>) -> bool {
        let Evidence { log, journals, .. } = self.seen;
        let attempts = log.of(&instance.id);
        let Some(reported) = reported else { return self.is_stopped() };
        if instance.is_agreement() {
            return self.allows_of_agreement(instance, reported);
        }
        let lacks_dependency =
            instance.dependencies.iter().any(|id| self.verdict_of(id) != Some(Verdict::Pass));
        if self.is_unable(instance) || lacks_dependency {
            return attempts.is_empty() && reported.verdict == Verdict::Skip;
        }
        let is_failure = reported.verdict == Verdict::Fail;
        let is_ours = instance.harness.is_none();
        if is_ours && self.has_no_set_up() {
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
        self.terms(instance).readings(attempts).iter().any(|reading| {
            let is_same = (reading.verdict, reading.is_flaky)
                == (Some(reported.verdict), reported.is_flaky());
            (is_same && (reading.is_complete || self.is_stopped()))
                || (is_failure && may_get_no_worker)
        })
    }

    /// The processes of the libtest binary that a test has ended, while others may have run in them.
    fn shared_deaths(&self) -> BTreeSet<i32> {
        let is_shared = find!(self.step.0, Flag::Threads(_) => ()).is_some()
            && !self.step.has(Flag::IsolateProcess);
        let deaths = self
            .seen
            .log
            .all()
            .filter(|(id, deeds)| binary_of(id) == "libtest" && deeds.is_fatal());
        deaths.filter(|_| is_shared).map(|(_, deeds)| deeds.process).collect()
    }

    /// Nothing tells which test has ended a shared process, so each that may have been running gets its own.
    fn allows_of_libtest(&self, instance: &Instance, reported: &Reported) -> bool {
        let (attempts, deaths) = (self.seen.log.of(&instance.id), self.shared_deaths());
        // A failure whose process then died has lost its output, and runs once more just for that.
        let has_lost_output = |deeds: &Deeds| {
            deeds.body == Some(Act::Panic)
                && self
                    .seen
                    .log
                    .all()
                    .any(|(_, other)| other.process == deeds.process && other.is_fatal())
        };
        let is_doubtful = |&at: &usize| {
            deaths.contains(&attempts[at].process) || (at > 0 && has_lost_output(&attempts[at - 1]))
        };
        let doubtful = Vec::from_iter((0..attempts.len()).filter(is_doubtful));
        (0..1u32 << doubtful.len()).any(|void| {
            let is_void = |at| {
                doubtful.iter().position(|&it| it == at).is_some_and(|bit| void >> bit & 1 == 1)
            };
            let counted = attempts.iter().enumerate().filter(|&(at, _)| !is_void(at));
            let counted: Vec<Deeds> = counted.map(|(_, deeds)| deeds.clone()).collect();
            self.terms(instance).readings(&counted).iter().any(|reading| {
                (reading.verdict, reading.is_flaky) == (Some(reported.verdict), reported.is_flaky())
                    && (reading.is_complete || self.is_stopped())
            })
        })
    }

    fn check_libtests_process(&self) -> Result<(), String> {
        let Evidence { log, journals, .. } = self.seen;
        let own = || log.attempts.iter().filter(|(id, _)| binary_of(id) == "libtest");
        if own().all(|(_, all)| !all.iter().any(Deeds::is_fatal)) {
            // An expected failure has a process of its own, and a worker ends when its device turns out sick.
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

    fn check_devices(&self) -> Result<(), String> {
        for instance @ Instance { id, test, .. } in self.planned() {
            let usable = self.usable(instance);
            let count = if test.has(Attr::AllGpus) { usable.len() } else { instance.gpus() };
            // An attempt that was killed may not have logged its devices.
            for deeds in self.seen.log.of(id).iter().filter(|deeds| deeds.body.is_some()) {
                let devices = &deeds.devices;
                ensure!(
                    devices.len() == count && devices.iter().all(|it| usable.contains(&it)),
                    "{id} has run on {devices:?}"
                );
                let is_due = test.has(Attr::EnvOnFirstGpu) && deeds.is_on_first_device();
                ensure!(
                    deeds.has_first_variable == is_due,
                    "{id} has the wrong variables on {devices:?}"
                );
            }
        }
        let bodies = self.planned().filter(|it| !it.is_agreement());
        for instance in bodies.filter(|it| self.verdict_of(&it.id) == Some(Verdict::Pass)) {
            let devices = &self.seen.log.of(&instance.id).last().unwrap().devices;
            let is_sick =
                |id: &String| self.seen.journals.sick.iter().any(|sick| sick.contains(id));
            ensure!(!devices.iter().any(is_sick), "{} has passed on a sick device", instance.id);
        }
        Ok(())
    }

    /// The faults that no test owns, and what `--deny` makes one.
    fn needs_error(&self) -> bool {
        let is_the_runs = |instance: &Instance| {
            let exit_is_its_own = self.terms(instance).has_own_process;
            let is_fault = |deeds: &Deeds| {
                deeds.was_ended_by_leftover() || (deeds.exit_failed && !exit_is_its_own)
            };
            self.seen.log.of(&instance.id).iter().any(is_fault)
        };
        let is_denied_skip =
            |it: &Instance| self.verdict_of(&it.id) == Some(Verdict::Skip) && !self.is_ignored(it);
        !self.seen.log.troubles.is_empty()
            || self.case.suite.sources == Some(Sources::LoseTest)
            || (!self.seen.log.was_signalled && self.planned().any(is_the_runs))
            || (self.step.has(Flag::DenyFlaky) && self.has_result(Reported::is_flaky))
            || (self.step.has(Flag::DenyStale) && self.case.suite.has_stale_entry)
            || (self.step.has(Flag::DenySkipped) && self.planned().any(is_denied_skip))
    }

    fn may_have_error(&self) -> bool {
        self.seen.log.was_signalled || self.was_rebuilt() || !self.shared_deaths().is_empty()
    }
}
