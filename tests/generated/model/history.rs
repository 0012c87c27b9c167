//! What earlier commands mean for a rerun, and for the merged report.

use std::collections::{BTreeMap, BTreeSet};

use super::run::Run;
use super::{Instance, ensure, instances, selected};
use crate::case::{Case, Flag, Step, find};
use crate::evidence::{Evidence, Id, Reported, Verdict, binary_of};

pub(crate) struct History<'a> {
    case: &'a Case,
    instances: Vec<Instance>,
    tests: BTreeMap<Id, Standing>,
    /// For each error of a run that stands: its binary, and the tests that have not run again without an error.
    errors: Vec<(String, BTreeSet<Id>)>,
    has_mended_error: bool,
    /// The binaries whose last run was cut off.
    cut_off: BTreeSet<String>,
    /// A run that dies cannot note what it has mended.
    has_died: bool,
    /// The number of shards of each step, and whether it has lost one.
    splits: Vec<(u32, bool)>,
}

#[derive(Default)]
struct Standing {
    /// The result that counts.
    result: Option<Reported>,
    has_failed: bool,
    /// When it was last planned it got no result, or a failure blocked it.
    is_unfinished: bool,
}

impl Standing {
    fn verdict(&self) -> Option<Verdict> {
        self.result.as_ref().map(|result| result.verdict)
    }

    fn is_open(&self) -> bool {
        self.is_unfinished || self.verdict() == Some(Verdict::Fail)
    }

    fn is_flaky(&self) -> bool {
        self.has_failed && self.verdict() != Some(Verdict::Fail)
    }

    fn add(&mut self, later: &Reported) {
        self.has_failed |=
            later.was_retried || (later.verdict == Verdict::Fail && !later.was_interrupted);
        let stands = self.result.as_ref().is_some_and(|earlier| match later.verdict {
            Verdict::Skip => earlier.verdict != Verdict::Skip,
            Verdict::Xfail => {
                earlier.verdict == Verdict::Fail
                    && !earlier.devices.is_null()
                    && earlier.devices != later.devices
            }
            Verdict::Pass | Verdict::Fail => false,
        });
        if !stands {
            self.result = Some(later.clone());
        }
    }
}

impl<'a> History<'a> {
    pub(crate) fn new(case: &'a Case) -> Self {
        Self {
            case,
            instances: instances(case),
            tests: BTreeMap::new(),
            errors: Vec::new(),
            has_mended_error: false,
            cut_off: BTreeSet::new(),
            has_died: false,
            splits: Vec::new(),
        }
    }

    /// `runs` has one for each shard.
    pub(crate) fn check_step(&mut self, step: &Step, runs: &[Evidence]) -> Result<(), String> {
        self.check_selection(step, runs)?;
        for seen in runs {
            let leaves_error =
                self.errors.iter().any(|(_, tests)| !tests.is_subset(&seen.journals.planned));
            let run = Run { case: self.case, instances: &self.instances, step, seen };
            run.check(step.is_rerun() && leaves_error)?;
            let blocked = self
                .instances
                .iter()
                .filter(|it| run.is_blocked(it))
                .map(|it| it.id.clone())
                .collect();
            self.add(seen, &blocked);
        }
        self.splits.push((step.shards(), step.loses_shard()));
        Ok(())
    }

    fn check_selection(&self, step: &Step, runs: &[Evidence]) -> Result<(), String> {
        let suite = &self.case.suite;
        let only = find!(step.0, Flag::Only(test) => format!("ours {}", suite.path(test % suite.tests.len())));
        let select = |is_due: &dyn Fn(&Id) -> bool| {
            let is_named = |id: &Id| only.as_ref().is_none_or(|only| id.starts_with(only));
            selected(&self.instances, self.case.filter, |id| {
                is_named(id) && (!step.is_rerun() || is_due(id))
            })
        };
        let is_new = |id: &Id| !self.tests.contains_key(id);
        let is_open = |id: &Id| {
            self.tests.get(id).is_some_and(Standing::is_open)
                || self.errors.iter().any(|(_, it)| it.contains(id))
        };
        // Only journals know of the tests that no run has planned.
        let least = select(&|id| is_open(id) || (step.has(Flag::FailedIn) && is_new(id)));
        let most = select(&|id| {
            is_open(id) || is_new(id) || (step.has(Flag::RerunFailed) && self.has_died)
        });

        let all = Vec::from_iter(runs.iter().flat_map(|run| run.journals.planned.iter().cloned()));
        let planned = BTreeSet::from_iter(all.iter().cloned());
        ensure!(planned.len() == all.len(), "a test is in two shards: {all:?}");
        ensure!(
            step.loses_shard() || planned.is_superset(&least),
            "{:?} is left out",
            &least - &planned
        );
        ensure!(planned.is_subset(&most), "{:?} is selected", &planned - &most);
        Ok(())
    }

    fn add(&mut self, Evidence { journals, log, .. }: &Evidence, blocked: &BTreeSet<Id>) {
        for id in &journals.planned {
            let (standing, result) =
                (self.tests.entry(id.clone()).or_default(), journals.results.get(id));
            standing.is_unfinished = result.is_none_or(|it| it.is_blocked || blocked.contains(id));
            result.into_iter().for_each(|result| standing.add(result));
        }
        self.has_died |= !journals.has_ended;
        let is_whole = journals.has_ended && !log.was_signalled;
        for binary in &journals.binaries {
            if journals.errors.contains(binary) {
                let tests = journals.planned.iter().filter(|id| binary_of(id) == binary);
                self.errors.push((binary.clone(), tests.cloned().collect()));
            } else if is_whole {
                let mended = self.errors.extract_if(.., |(of, tests)| {
                    tests
                        .retain(|id| binary_of(id) != binary || !journals.results.contains_key(id));
                    of == binary && tests.is_empty()
                });
                self.has_mended_error |= mended.count() > 0;
            }
            match is_whole {
                true => self.cut_off.remove(binary),
                false => self.cut_off.insert(binary.clone()),
            };
        }
    }

    /// `code_denying_flaky` runs the report again with `--deny flaky`.
    pub(crate) fn check_report(
        &self,
        code: Option<i32>,
        text: &str,
        code_denying_flaky: impl Fn() -> Option<i32>,
    ) -> Result<(), String> {
        let flaky =
            Vec::from_iter(self.tests.iter().filter(|(_, it)| it.is_flaky()).map(|(id, _)| id));
        check_headline(text, self.tests.values())?;
        let section =
            text.split("Flaky\n").nth(1).unwrap_or_default().split("\n\n").next().unwrap();
        for name in flaky.iter().map(|id| id.split_once(' ').unwrap().1) {
            ensure!(section.contains(name), "{name} is not named as flaky");
        }

        // Another step's shard may fill a gap, if it has the same tests.
        let steps_with = |total| self.splits.iter().filter(|split| split.0 == total).count();
        let lost = || self.splits.iter().filter(|&&(_, has_lost)| has_lost);
        let is_red = self.tests.is_empty()
            || self.has_fault()
            || lost().any(|&(total, _)| steps_with(total) == 1);
        ensure!(
            code == Some(is_red.into()) || (code == Some(1) && lost().count() > 0),
            "the exit code is {code:?}"
        );
        if code == Some(0) {
            let (code, is_flaky) =
                (code_denying_flaky(), !flaky.is_empty() || self.has_mended_error);
            ensure!(code == Some(is_flaky.into()), "with --deny flaky the exit code is {code:?}");
        }
        Ok(())
    }

    /// The report when `other` is of another kind of machine: neither mends anything of the other.
    pub(crate) fn check_report_beside(
        &self,
        other: &Self,
        code: Option<i32>,
        text: &str,
    ) -> Result<(), String> {
        check_headline(text, self.tests.values().chain(other.tests.values()))?;
        let is_red = self.has_fault() || other.has_fault();
        let may_be_red = self.tests.is_empty() || self.splits.iter().any(|&(_, has_lost)| has_lost);
        ensure!(
            code == Some(is_red.into()) || (code == Some(1) && may_be_red),
            "the exit code is {code:?}"
        );
        Ok(())
    }

    fn has_fault(&self) -> bool {
        self.tests.values().any(Standing::is_open)
            || !self.errors.is_empty()
            || !self.cut_off.is_empty()
    }
}

fn check_headline<'a>(
    text: &str,
    tests: impl Iterator<Item = &'a Standing> + Clone,
) -> Result<(), String> {
    let [passed, failed, skipped, xfailed] =
        [Verdict::Pass, Verdict::Fail, Verdict::Skip, Verdict::Xfail]
            .map(|verdict| tests.clone().filter(|it| it.verdict() == Some(verdict)).count());
    let flaky = tests.filter(|it| it.is_flaky()).count();
    let counts = format!(
        ". {passed} passed; {failed} failed; {skipped} skipped; {xfailed} xfailed; {flaky} flaky"
    );
    let headline = text.lines().last().unwrap_or_default();
    ensure!(headline.contains(&counts), "the headline is {headline:?}, and not {counts:?}");
    Ok(())
}
