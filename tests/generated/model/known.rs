//! Models the file of known failures that is written from one run, and what it means for later runs
//! of that suite.

use std::collections::{BTreeMap, BTreeSet};

use support::script::{Act, Attr, Xfail};

use super::run::RunModel;
use super::{ensure, instances};
use crate::case::{Case, Step};
use crate::evidence::{Evidence, Id, Verdict};

/// What the file of known failures must contain and cause.
pub(crate) struct KnownFailures {
    /// The verdict that each instance must get under the file, if it does the same again.
    verdicts: BTreeMap<Id, Verdict>,
    /// The instances that must have an entry in the file.
    excused: BTreeSet<Id>,
}

impl KnownFailures {
    /// Works out which failures of a run an `[[xfail]]` entry can excuse. The suite must have no
    /// `xfail` yet, and at most one attempt for each instance.
    pub(crate) fn from_run(case: &Case, step: &Step, evidence: &Evidence) -> Self {
        let mut instances = instances(case);
        instances.iter_mut().for_each(|it| it.test.attrs.push(Attr::Xfail(Xfail::Always)));
        let run = RunModel { case, instances: &instances, step, evidence };
        let mut known = Self { verdicts: BTreeMap::new(), excused: BTreeSet::new() };
        for instance in &instances {
            let Some(reported) = evidence.journals.results.get(&instance.id) else { continue };
            let is_excusable = evidence.log.of(&instance.id).last().is_some_and(|logged| {
                // The entry's `matches` names the other thread's panic, so that panic counts as the
                // body's own.
                let act = match logged.body {
                    Some(Act::ThreadPanicThenPanicKnown) => Some(Act::PanicKnown),
                    Some(Act::IgnoreThreadPanic) => Some(Act::Pass),
                    act => act,
                };
                let logged = crate::evidence::LoggedAttempt { body: act, ..logged.clone() };
                run.rules(instance).verdict(&logged) == Verdict::Xfail
            });
            let differs =
                instance.is_agreement() && instance.test.attempts[0].0 == Act::ReturnOddIfSecond;
            let is_excused = reported.verdict == Verdict::Fail && (is_excusable || differs);
            known.verdicts.insert(
                instance.id.clone(),
                if is_excused { Verdict::Xfail } else { reported.verdict },
            );
            known.excused.extend(is_excused.then(|| instance.id.clone()));
        }
        known
    }

    pub(crate) fn check_file(&self, file: &str) -> Result<(), String> {
        let entries = file.matches("\n[[xfail]]\n").count();
        ensure!(entries == self.excused.len(), "the file is not for {:?}:\n{file}", self.excused);
        Ok(())
    }

    /// Checks a run under the file in which every test did the same as before.
    pub(crate) fn check_repeated(&self, evidence: &Evidence) -> Result<(), String> {
        let verdicts = evidence.journals.results.iter().map(|(id, it)| (id.clone(), it.verdict));
        let verdicts = BTreeMap::from_iter(verdicts);
        ensure!(
            verdicts == self.verdicts,
            "under the file, {verdicts:?} is not {:?}",
            self.verdicts
        );
        Ok(())
    }

    /// Checks a run under the file in which every test did something else. No entry may still
    /// excuse its test.
    pub(crate) fn check_changed(&self, evidence: &Evidence) -> Result<(), String> {
        for id in &self.excused {
            let verdict = evidence.journals.results[id].verdict;
            ensure!(verdict == Verdict::Fail, "{id} has changed, and is {verdict:?}");
        }
        Ok(())
    }
}
