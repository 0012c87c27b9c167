//! Models what earlier commands mean for a rerun, and for the merged report.

use std::collections::{BTreeMap, BTreeSet};

use support::script::Attr;

use super::agreement::{Values, compare};
use super::run::RunModel;
use super::{Instance, case_of, ensure, instances, selected};
use crate::case::{Case, Flag, Step, find};
use crate::evidence::{Evidence, Id, Reported, Verdict, binary_of};

/// The model's state after the commands of a case so far.
pub(crate) struct History<'a> {
    case: &'a Case,
    instances: Vec<Instance>,
    tests: BTreeMap<Id, TestState>,
    /// The run-level errors that still count. Each has its binary, and the tests that must run
    /// again without an error to clear it.
    errors: Vec<(String, BTreeSet<Id>)>,
    /// Whether a later run has cleared an error, which `--deny flaky` counts as flaky.
    has_cleared_error: bool,
    /// The binaries whose last run was interrupted or died.
    cut_off: BTreeSet<String>,
    /// Whether any run has died. Such a run cannot update the record for `--rerun-failed`, which
    /// may then still list failures that have since passed.
    has_died: bool,
    /// For each step, its number of shards and whether one of them was never started.
    splits: Vec<(u32, bool)>,
    /// Maps each seed that a body got to where it came from: the test's `case_of` and the run's
    /// seed.
    seeds: BTreeMap<u64, (String, u64)>,
}

/// One instance's results, accumulated over all commands so far.
#[derive(Default)]
struct TestState {
    /// The failures that no later result has cleared or replaced.
    failures: Vec<Reported>,
    /// The last pass or expected failure. If there is neither, the last skip.
    good: Option<Reported>,
    passes: Vec<Pass>,
    has_failed: bool,
    /// Whether the last run that planned the test gave it no result, or a failure blocked it.
    is_unfinished: bool,
}

/// One passing result, with the values that the report may compare.
struct Pass {
    run_seed: Option<u64>,
    values: Values,
    /// Whether no later pass or expected failure with the same seed has replaced this pass.
    is_current: bool,
}

impl TestState {
    fn verdict(&self) -> Option<Verdict> {
        self.failures.last().or(self.good.as_ref()).map(|result| result.verdict)
    }

    fn needs_rerun(&self) -> bool {
        self.is_unfinished || self.verdict() == Some(Verdict::Fail)
    }

    fn is_flaky(&self) -> bool {
        self.has_failed && self.verdict() != Some(Verdict::Fail)
    }

    /// Returns the `--seed` of the test's last failure, which a rerun must use again.
    fn seed_for_rerun(&self) -> Option<u64> {
        self.failures.last()?.seed.map(|(run, _)| run)
    }

    fn add(&mut self, later: &Reported, values: Values) {
        self.has_failed |=
            later.was_retried || (later.verdict == Verdict::Fail && !later.was_interrupted);
        self.failures.retain(|earlier| {
            let has_other_seed = earlier.seed.zip(later.seed).is_some_and(|(a, b)| a.0 != b.0);
            let stands = match later.verdict {
                Verdict::Skip => true,
                Verdict::Xfail => !earlier.devices.is_null() && earlier.devices != later.devices,
                Verdict::Pass | Verdict::Fail => false,
            };
            stands || has_other_seed || !earlier.compared.is_subset(&later.compared)
        });
        match (later.verdict, &self.good) {
            (Verdict::Fail, _) => self.failures.push(later.clone()),
            (Verdict::Skip, Some(earlier)) if earlier.verdict != Verdict::Skip => {}
            _ => self.good = Some(later.clone()),
        }
        let run_seed = later.seed.map(|(run, _)| run);
        if matches!(later.verdict, Verdict::Pass | Verdict::Xfail) {
            for pass in &mut self.passes {
                pass.is_current &= pass.run_seed.zip(run_seed).is_some_and(|(a, b)| a != b);
            }
        }
        if later.verdict == Verdict::Pass {
            self.passes.push(Pass { run_seed, values, is_current: true });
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
            has_cleared_error: false,
            cut_off: BTreeSet::new(),
            has_died: false,
            splits: Vec::new(),
            seeds: BTreeMap::new(),
        }
    }

    /// Checks a step's commands, and adds their results to the history. `runs` has one item for
    /// each shard.
    pub(crate) fn check_step(&mut self, step: &Step, runs: &[Evidence]) -> Result<(), String> {
        self.check_selection(step, runs)?;
        for evidence in runs {
            self.check_seeds(step, evidence)?;
            let leaves_error =
                self.errors.iter().any(|(_, tests)| !tests.is_subset(&evidence.journals.planned));
            let run = RunModel { case: self.case, instances: &self.instances, step, evidence };
            run.check(step.is_rerun() && leaves_error)?;
            let blocked = self
                .instances
                .iter()
                .filter(|it| run.is_blocked(it))
                .map(|it| it.id.clone())
                .collect();
            let values = self.instances.iter().map(|it| (it.id.clone(), run.values(it))).collect();
            self.add(evidence, &blocked, values);
        }
        self.splits.push((step.shards(), step.loses_shard()));
        Ok(())
    }

    /// Checks that the step planned all the tests that it must, no others than it may, and none
    /// twice.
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
        let needs_rerun = |id: &Id| {
            self.tests.get(id).is_some_and(TestState::needs_rerun)
                || self.errors.iter().any(|(_, it)| it.contains(id))
        };
        // `--failed-in` must also select tests that no run has planned yet, since journals reveal
        // them. `--rerun-failed` need not.
        let least = select(&|id| needs_rerun(id) || (step.has(Flag::FailedIn) && is_new(id)));
        let most = select(&|id| {
            needs_rerun(id) || is_new(id) || (step.has(Flag::RerunFailed) && self.has_died)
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

    /// Checks that each test ran with the `--seed` of the step. The exception is a rerun, which
    /// must use the seeds of the earlier failures, also for the tests tied to them by dependencies.
    fn check_seeds(&mut self, step: &Step, evidence: &Evidence) -> Result<(), String> {
        let owed = BTreeSet::from_iter(
            self.tests.values().filter(|_| step.is_rerun()).filter_map(TestState::seed_for_rerun),
        );
        let flag = find!(step.0, Flag::Seed(seed) => seed).unwrap_or(Some(0));
        for (id, reported) in &evidence.journals.results {
            let Some((run, _)) = reported.seed else { continue };
            let is_allowed = match self.tests.get(id).and_then(TestState::seed_for_rerun) {
                // After a run that died, the record may still list a failure that has since passed.
                _ if step.has(Flag::RerunFailed) && self.has_died => true,
                Some(_) if step.is_rerun() => owed.contains(&run),
                _ => owed.contains(&run) || flag.is_none_or(|flag| flag == run),
            };
            ensure!(is_allowed, "{id} has --seed {run}, where {owed:?} are owed");
            for value in evidence.log.of(id).iter().flat_map(|logged| logged.seed) {
                let origin = (case_of(id).to_owned(), run);
                let known = self.seeds.entry(value).or_insert(origin.clone()).clone();
                let count = self.seeds.values().filter(|it| **it == origin).count();
                ensure!(
                    known == origin && count == 1,
                    "the seed of {id} does not follow from {origin:?}"
                );
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        Evidence { journals, log, .. }: &Evidence,
        blocked: &BTreeSet<Id>,
        values: BTreeMap<Id, Values>,
    ) {
        for id in &journals.planned {
            let (state, result) =
                (self.tests.entry(id.clone()).or_default(), journals.results.get(id));
            state.is_unfinished = result.is_none_or(|it| it.is_blocked || blocked.contains(id));
            result.into_iter().for_each(|result| state.add(result, values[id].clone()));
        }
        self.has_died |= !journals.has_ended;
        let is_whole = journals.has_ended && !log.was_signalled;
        for binary in &journals.binaries {
            if journals.errors.contains(binary) {
                let tests = journals.planned.iter().filter(|id| binary_of(id) == binary);
                self.errors.push((binary.clone(), tests.cloned().collect()));
            } else if is_whole {
                let cleared = self.errors.extract_if(.., |(of, tests)| {
                    tests
                        .retain(|id| binary_of(id) != binary || !journals.results.contains_key(id));
                    of == binary && tests.is_empty()
                });
                self.has_cleared_error |= cleared.count() > 0;
            }
            match is_whole {
                true => self.cut_off.remove(binary),
                false => self.cut_off.insert(binary.clone()),
            };
        }
    }

    /// Checks the exit code and text of `cargo hwtest report`. `code_denying_flaky` runs the report
    /// again with `--deny flaky`, and returns its exit code.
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

        // A lost shard need not fail the report if another step had the same number of shards,
        // since that step may have run the same tests.
        let steps_with = |total| self.splits.iter().filter(|split| split.0 == total).count();
        let lost = || self.splits.iter().filter(|&&(_, has_lost)| has_lost);
        let (must_differ, may_differ) = compare_values(&[self], |it| it.is_current);
        let is_red = self.tests.is_empty()
            || must_differ
            || self.has_fault()
            || lost().any(|&(total, _)| steps_with(total) == 1);
        ensure!(
            code == Some(is_red.into()) || (code == Some(1) && (may_differ || lost().count() > 0)),
            "the exit code is {code:?}"
        );
        if code == Some(0) {
            let (has_differed, may_have_differed) = compare_values(&[self], |_| true);
            let (code, is_flaky) =
                (code_denying_flaky(), !flaky.is_empty() || self.has_cleared_error || has_differed);
            ensure!(
                code == Some(is_flaky.into()) || (code == Some(1) && may_have_differed),
                "with --deny flaky the exit code is {code:?}"
            );
        }
        Ok(())
    }

    /// Checks a report that also has the runs of `other`, which count as another kind of machine. A
    /// pass on one kind clears no failure on the other.
    pub(crate) fn check_report_beside(
        &self,
        other: &Self,
        code: Option<i32>,
        text: &str,
    ) -> Result<(), String> {
        check_headline(text, self.tests.values().chain(other.tests.values()))?;
        let (must_differ, may_differ) = compare_values(&[self, other], |it| it.is_current);
        let is_red = self.has_fault() || other.has_fault() || must_differ;
        let may_be_red = may_differ
            || self.tests.is_empty()
            || self.splits.iter().any(|&(_, has_lost)| has_lost);
        ensure!(
            code == Some(is_red.into()) || (code == Some(1) && may_be_red),
            "the exit code is {code:?}"
        );
        Ok(())
    }

    fn has_fault(&self) -> bool {
        self.tests.values().any(TestState::needs_rerun)
            || !self.errors.is_empty()
            || !self.cut_off.is_empty()
    }
}

/// Returns whether the report must find a difference in values, and whether it may. `kinds` has one
/// history for each kind of machine, and `counts` picks the passes to compare.
fn compare_values(kinds: &[&History], counts: fn(&Pass) -> bool) -> (bool, bool) {
    let (mut must_differ, mut may_differ) = (false, false);
    for agreement in kinds[0].instances.iter().filter(|it| it.is_agreement()) {
        let mut passes = Vec::new();
        for History { tests, .. } in kinds {
            let is_excused =
                tests.get(&agreement.id).and_then(TestState::verdict) == Some(Verdict::Xfail);
            let siblings = agreement.dependencies.iter().filter_map(|id| tests.get(id));
            let own = siblings.flat_map(|it| &it.passes).filter(|it| counts(it));
            match is_excused {
                true => may_differ |= compare(own.map(|it| &it.values)).may_lack_values,
                false => passes.extend(own),
            }
        }
        // Passes with different seeds are not compared, even if a test only got its seed through a
        // dependency.
        for seed in BTreeSet::from_iter(passes.iter().map(|it| it.run_seed)) {
            let alike = passes.iter().filter(|it| it.run_seed.is_none() || it.run_seed == seed);
            let comparison = compare(alike.map(|it| &it.values));
            must_differ |= !comparison.may_agree && !agreement.test.has(Attr::Quarantine);
            may_differ |= comparison.may_differ || comparison.may_lack_values;
        }
    }
    (must_differ, may_differ)
}

/// Checks the counts in the last line of a report.
fn check_headline<'a>(
    text: &str,
    tests: impl Iterator<Item = &'a TestState> + Clone,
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
