//! Counts the results of a run, applies `--deny`, and decides whether the run passed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::journal::EarlyEnd;
use crate::model::{BinaryId, Class, INTERRUPTED, Instance, Outcome, SickDevice, Skip, TestResult};
use crate::options::{Denied, ReportOptions};
use crate::plan::{Exclusion, Plan, Selection};
use crate::text::{count, some_of};

#[derive(Default)]
pub(crate) struct Summary {
    /// Includes expected failures, just as libtest counts a `should_panic` test as passed.
    pub(super) passed: usize,
    pub(super) failed: usize,
    pub(super) ignored: usize,
    pub(super) filtered_out: usize,
    pub(super) xfailed: usize,
    pub(super) not_run: usize,
    pub(super) unclassified_left_out: usize,
    /// How many were skipped for each reason, other than by `#[ignore]`.
    pub(super) skips: BTreeMap<String, usize>,
    pub(super) flaky: Vec<String>,
    pub(super) sick: Vec<SickDevice>,
    /// The test directories that were kept although the test did not fail, each with the test's
    /// name.
    pub(super) kept: Vec<(String, PathBuf)>,
    /// The run-level errors, which fail the run but belong to no test. Each may name a binary.
    problems: Vec<(Option<BinaryId>, String)>,
    pub(super) stops: Vec<(Option<BinaryId>, EarlyEnd)>,
    pub(super) remarks: Vec<String>,
    pub(super) elapsed: Duration,
    /// The tests that could not run here. `--deny skipped` turns these skips into an error.
    unable: Vec<String>,
}

impl Summary {
    pub(super) fn new(plan: &Plan) -> Self {
        let unclassified_left_out = left_out_for_no_class(&plan.selection).count();
        Self { filtered_out: plan.selection.filtered_out, unclassified_left_out, ..Self::default() }
    }

    pub(super) fn fail(&mut self, binary: Option<BinaryId>, problem: impl ToString) {
        self.problems.push((binary, problem.to_string()));
    }

    /// Returns all run-level errors, or those for the JUnit file of the binary `only`. Errors that
    /// name no binary go to the first binary's file.
    pub(super) fn problems(&self, only: Option<BinaryId>) -> Vec<String> {
        let is_wanted =
            |of: Option<BinaryId>| only.is_none_or(|only| of.unwrap_or_default() == only);
        self.problems
            .iter()
            .filter(|(of, _)| is_wanted(*of))
            .map(|(_, text)| text.clone())
            .collect()
    }

    /// Returns the errors of `binary`, and the errors that name no binary, which any binary's tests
    /// may have caused.
    pub(super) fn errors_of(&self, binary: BinaryId) -> impl Iterator<Item = &String> {
        self.problems
            .iter()
            .filter(move |(of, _)| of.is_none_or(|of| of == binary))
            .map(|(_, text)| text)
    }

    pub(super) fn finished(&self) -> usize {
        self.passed + self.failed + self.ignored
    }

    pub(super) fn count(
        &mut self,
        instance: &Instance,
        result: &TestResult,
        options: &ReportOptions,
    ) {
        let label = || options.label(instance).into_owned();
        match &result.last.outcome {
            Outcome::Failed { .. } => return self.failed += 1,
            outcome @ (Outcome::Passed | Outcome::Xfailed { .. }) => {
                self.passed += 1;
                self.xfailed += usize::from(matches!(outcome, Outcome::Xfailed { .. }));
            }
            Outcome::Skipped { cause, reason } => {
                self.ignored += 1;
                if *cause != Skip::Ignored {
                    *self
                        .skips
                        .entry(reason.as_deref().unwrap_or("no reason given").into())
                        .or_default() += 1;
                }
                self.unable.extend((*cause == Skip::Unable).then(label));
            }
        }
        if result.is_flaky() {
            self.flaky.push(label());
        }
        if let Some(path) = &result.last.directory {
            self.kept.push((label(), path.clone()));
        }
    }

    /// Completes the summary at the end of the run, and adds the errors from `--deny`.
    pub(super) fn close(&mut self, plan: &Plan, options: &ReportOptions, elapsed: Duration) {
        self.elapsed = elapsed;
        self.not_run = plan.jobs.len() - self.finished();
        // The supervisor does not see a signal that arrives during set-up or teardown, so no error
        // has been recorded for it yet.
        if self.stops.iter().any(|&(_, why)| why == EarlyEnd::Interrupted)
            && !self.problems.iter().any(|(_, text)| text.starts_with(INTERRUPTED))
        {
            self.fail(None, format!("{INTERRUPTED} a signal"));
        }
        self.problems.dedup();
        let mut deny = |what: Denied, word: &str, names: &dyn Fn() -> Vec<String>| {
            let names = if options.deny.contains(&what) { names() } else { Vec::new() };
            self.problems.extend(denial(word, names).map(|problem| (None, problem)));
        };
        deny(Denied::Skipped, "skipped", &|| self.unable.clone());
        deny(Denied::Flaky, "flaky", &|| self.flaky.clone());
        self.problems.extend(lints(&plan.selection, options).into_iter().map(|it| (None, it)));
    }

    pub(crate) fn passed(&self) -> bool {
        self.failed == 0 && self.not_run == 0 && self.problems.is_empty()
    }
}

fn denial(word: &str, mut names: Vec<String>) -> Option<String> {
    names.sort_unstable();
    let tests = count(names.len(), &format!("{word} test"));
    (!names.is_empty())
        .then(|| format!("`--deny {word}` is given, and the run has {tests}: {}", some_of(&names)))
}

/// Returns the `--deny` errors that can be found without running tests, so that `--list` can serve
/// as a lint.
pub(crate) fn lints(selection: &Selection, options: &ReportOptions) -> Vec<String> {
    let stale = stale(selection).filter(|_| options.deny.contains(&Denied::Stale));
    let stale = stale.map(|text| format!("`--deny stale` is given, and {text}"));
    denied_unclassified(selection, options).into_iter().chain(stale).collect()
}

/// Returns a message that names the `hwtest.toml` entries that match no test, if there are any.
pub(crate) fn stale(Selection { stale, .. }: &Selection) -> Option<String> {
    (!stale.is_empty()).then(|| format!("no test matches the {}", some_of(stale)))
}

fn denied_unclassified(selection: &Selection, options: &ReportOptions) -> Option<String> {
    options.deny.contains(&Denied::Unclassified).then_some(())?;
    let selected = selection
        .instances
        .iter()
        .map(|it| &**it)
        .filter(|it| it.spec.class == Class::Unclassified);
    denial(
        "unclassified",
        selected
            .chain(left_out_for_no_class(selection))
            .map(|it| options.label(it).into())
            .collect(),
    )
}

fn left_out_for_no_class(selection: &Selection) -> impl Iterator<Item = &Instance> {
    let by_class = selection.left_out().filter(|(_, why)| *why == Exclusion::Class);
    by_class
        .map(|(instance, _)| instance)
        .filter(|instance| instance.spec.class == Class::Unclassified)
}
