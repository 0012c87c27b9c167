//! A file of known failures that was written from one run, and what it means for later runs of that suite.

use std::collections::{BTreeMap, BTreeSet};

use support::script::{Act, Attr, Xfail};

use super::run::Run;
use super::{ensure, instances};
use crate::case::{Case, Step};
use crate::evidence::{Evidence, Id, Verdict};

pub(crate) struct Known {
    /// The verdicts that the same deeds must get under the file.
    verdicts: BTreeMap<Id, Verdict>,
    /// The instances that have an entry.
    excused: BTreeSet<Id>,
}

impl Known {
    /// The suite has no `xfail` yet, and each of its instances has made at most one attempt.
    pub(crate) fn from_run(case: &Case, step: &Step, seen: &Evidence) -> Self {
        let mut instances = instances(case);
        instances.iter_mut().for_each(|it| it.test.attrs.push(Attr::Xfail(Xfail::Always)));
        let run = Run { case, instances: &instances, step, seen };
        let mut known = Self { verdicts: BTreeMap::new(), excused: BTreeSet::new() };
        for instance in &instances {
            let Some(reported) = seen.journals.results.get(&instance.id) else { continue };
            let is_excusable = seen.log.of(&instance.id).last().is_some_and(|deeds| {
                // An entry names a thread's panic, which makes that the body's.
                let act = match deeds.body {
                    Some(Act::ThreadPanicThenPanicKnown) => Some(Act::PanicKnown),
                    Some(Act::IgnoreThreadPanic) => Some(Act::Pass),
                    act => act,
                };
                let deeds = crate::evidence::Deeds { body: act, ..deeds.clone() };
                run.terms(instance).verdict(&deeds) == Verdict::Xfail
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

    /// For a run in which every test has done the same again.
    pub(crate) fn check_repeated(&self, seen: &Evidence) -> Result<(), String> {
        let verdicts = seen.journals.results.iter().map(|(id, it)| (id.clone(), it.verdict));
        let verdicts = BTreeMap::from_iter(verdicts);
        ensure!(
            verdicts == self.verdicts,
            "under the file, {verdicts:?} is not {:?}",
            self.verdicts
        );
        Ok(())
    }

    /// For a run in which every test has done something else than before.
    pub(crate) fn check_changed(&self, seen: &Evidence) -> Result<(), String> {
        for id in &self.excused {
            let verdict = seen.journals.results[id].verdict;
            ensure!(verdict == Verdict::Fail, "{id} has changed, and is {verdict:?}");
        }
        Ok(())
    }
}
