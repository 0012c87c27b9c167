//! The line format of the `--rerun-failed` record, and how a run updates the record.

use std::collections::{HashMap, HashSet};

use crate::model::{AttemptInputs, INTERRUPTED, Text};
use crate::plan::{Due, Rerun, StandingError};
use crate::text::one_line;

/// Separates the fields of a line: a reason, a detail, and any number of test names.
const SEPARATOR: char = '\0';

/// Separates the parts of a line's detail.
const PART_SEPARATOR: char = '\x01';

/// The reason for a failed test. The detail is the devices that it failed on, followed by its seed
/// and the instances that it compared, if it has either.
const FAILED: &str = "failed";
/// The reason for tests without a result. While a run is in progress, the detail is a random token
/// by which that run recognises its own line.
const UNFINISHED: &str = "unfinished";
/// The reason for the tests of a run that had a run-level error. The detail is the error's text.
const ERROR: &str = "error";

fn line<'a>(reason: &str, detail: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let mut line = format!("{reason}{SEPARATOR}{detail}");
    for name in names {
        line.push(SEPARATOR);
        line.push_str(name);
    }
    line + "\n"
}

/// Parses the record into the reason, detail and test names of each line.
fn lines(record: &str) -> impl Iterator<Item = (&str, &str, impl Iterator<Item = &str>)> {
    let fields = record.lines().map(|line| line.split(SEPARATOR));
    fields.filter_map(|mut fields| Some((fields.next()?, fields.next()?, fields)))
}

fn failure_detail(devices: &str, AttemptInputs { run_seed, compared }: &AttemptInputs) -> String {
    let seed = run_seed.map(|seed| seed.to_string()).unwrap_or_default();
    let mut detail = devices.to_owned();
    [&seed]
        .into_iter()
        .chain(compared)
        .for_each(|part| detail += &format!("{PART_SEPARATOR}{part}"));
    detail.trim_end_matches(PART_SEPARATOR).to_owned()
}

fn parse_failure_detail(detail: &str) -> (&str, AttemptInputs) {
    let mut parts = detail.split(PART_SEPARATOR);
    let (devices, run_seed) =
        (parts.next().unwrap_or_default(), parts.next().and_then(|it| it.parse().ok()));
    (devices, AttemptInputs { run_seed, compared: parts.map(str::to_owned).collect() })
}

/// Returns what `record` says must run again.
pub(super) fn rerun(record: &str) -> Rerun {
    let (mut due, mut errors, mut seeds) = (HashSet::new(), Vec::new(), HashMap::new());
    for (reason, detail, names) in lines(record) {
        let tests = Vec::from_iter(names.map(str::to_owned));
        due.extend(tests.iter().cloned());
        if let (FAILED, Some(seed)) = (reason, parse_failure_detail(detail).1.run_seed) {
            tests.iter().for_each(|name| _ = seeds.insert(name.clone(), seed));
        }
        errors.extend((reason == ERROR).then(|| StandingError { text: detail.into(), tests }));
    }
    Rerun { due: Due::These(due), errors, seeds }
}

/// The results that one run adds to the record.
///
/// Each `note_*` method returns a line to append at once, in case the run is killed.
pub(super) struct RecordUpdate<'a> {
    /// Marks this run's own [`UNFINISHED`] line.
    token: String,
    planned: Vec<&'a str>,
    results: Vec<Finished>,
    /// The line for the run's first error, not counting an interruption by a signal.
    error: Option<String>,
    is_interrupted: bool,
}

/// What the record needs to know about one test's result.
pub(super) struct Finished {
    pub(super) name: Text,
    /// For an instance of `#[gpu(each)]`: the test's name without the model.
    pub(super) each_of: Option<String>,
    /// Filters chose only some of this job's tests, so its pass says nothing of the others.
    pub(super) is_filtered: bool,
    pub(super) material: AttemptInputs,
    pub(super) status: Status,
}

/// A test's outcome. A failure and an expected failure hold the devices that the test ran on.
#[derive(PartialEq)]
pub(super) enum Status {
    Passed,
    Xfailed(String),
    Failed(String),
    Skipped,
    Blocked,
}

impl Finished {
    fn failure(&self) -> Option<String> {
        let Status::Failed(devices) = &self.status else { return None };
        Some(line(FAILED, &failure_detail(devices, &self.material), [&*self.name]))
    }
}

impl<'a> RecordUpdate<'a> {
    pub(super) fn new(planned: Vec<&'a str>) -> Self {
        let token = fastrand::u64(..).to_string();
        Self { token, planned, results: Vec::new(), error: None, is_interrupted: false }
    }

    pub(super) fn note_start(&self) -> String {
        line(UNFINISHED, &self.token, self.planned.iter().copied())
    }

    pub(super) fn note_result(&mut self, result: Finished) -> Option<String> {
        let failure = result.failure();
        self.results.push(result);
        failure
    }

    pub(super) fn note_error(&mut self, error: &str) -> Option<String> {
        if error.starts_with(INTERRUPTED) {
            self.is_interrupted = true;
        } else if self.error.is_none() {
            return Some(
                self.error
                    .insert(line(ERROR, &one_line(error), self.planned.iter().copied()))
                    .clone(),
            );
        }
        None
    }

    /// Returns the new text of `record`: without the tests that this run cleared, and with those
    /// that it failed or did not finish.
    pub(super) fn apply_to(&self, record: &str) -> String {
        let mut others = lines(record).filter(|&(_, detail, _)| detail != self.token).peekable();
        let is_done = |result: &&Finished| result.status != Status::Blocked;
        let is_finished = self.results.iter().filter(is_done).count() == self.planned.len();
        let mut text = self.error.clone().unwrap_or_default();
        // Fast path for the usual case: no other run has left a line, and all tests finished.
        if others.peek().is_none() && is_finished {
            return text;
        }

        let mut results = HashMap::new();
        for result in &self.results {
            results.extend(
                [&*result.name]
                    .into_iter()
                    .chain(result.each_of.as_deref())
                    .map(|name| (name, result)),
            );
        }
        for (reason, detail, names) in others {
            let mut names = names
                .filter(|name| {
                    !results.get(name).is_some_and(|it| self.settles(reason, detail, it))
                })
                .peekable();
            text.extend(names.peek().is_some().then(|| line(reason, detail, names)));
        }
        text.extend(self.results.iter().filter_map(Finished::failure));
        let open =
            self.planned.iter().copied().filter(|name| !results.get(name).is_some_and(is_done));
        text.extend((!is_finished).then(|| line(UNFINISHED, "", open)));
        text
    }

    /// Returns whether `result` removes its test from an earlier line with this reason and detail.
    /// If the test still has a problem, this run adds a new line for it.
    fn settles(&self, reason: &str, detail: &str, result: &Finished) -> bool {
        let (failed_on, material) = parse_failure_detail(detail);
        match (reason, &result.status) {
            (FAILED, _) if !result.material.covers(&material) => false,
            (FAILED, Status::Failed(_)) => true,
            _ if result.is_filtered => false,
            (FAILED, Status::Xfailed(devices)) => failed_on.is_empty() || failed_on == devices,
            (FAILED, status) => *status == Status::Passed,
            (ERROR, _) => !self.is_interrupted,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the record after the given runs, with commas as separators.
    ///
    /// Each word is `name:result:device:seed:compared...`, as in `a:fail:gpu0`. A bare name gets no
    /// result. The words `error`, `signal` and `kill` are events of the run.
    fn after(runs: &[&'static str]) -> String {
        let mut record = String::new();
        for words in runs.iter().map(|run| Vec::from_iter(run.split(' '))) {
            let tests = words.iter().filter(|word| !["error", "signal", "kill"].contains(word));
            let mut run =
                RecordUpdate::new(tests.map(|word| word.split(':').next().unwrap()).collect());
            record += &run
                .note_start()
                .replace(&run.token, if words.contains(&"kill") { "" } else { &run.token });
            for word in &words {
                let parts = Vec::from_iter(word.split(':'));
                let devices = parts.get(2).map_or(String::new(), |it| it.to_string());
                let status = match parts[..] {
                    ["error" | "signal"] => {
                        let text = if *word == "error" {
                            "it\nbroke".into()
                        } else {
                            format!("{INTERRUPTED} SIGINT")
                        };
                        record.extend(run.note_error(&text));
                        continue;
                    }
                    [_] => continue,
                    [_, "fail", ..] => Status::Failed(devices),
                    [_, "xfail", ..] => Status::Xfailed(devices),
                    [_, "skip"] => Status::Skipped,
                    [_, "blocked"] => Status::Blocked,
                    _ => Status::Passed,
                };
                let each_of = parts[0].strip_suffix("_h100").map(Into::into);
                let is_filtered = parts[1] == "part";
                record.extend(run.note_result(Finished {
                    name: parts[0].into(),
                    each_of,
                    is_filtered,
                    material: AttemptInputs {
                        run_seed: parts.get(3).map(|it| it.parse().unwrap()),
                        compared: parts.iter().skip(4).map(|it| it.to_string()).collect(),
                    },
                    status,
                }));
            }
            if !words.contains(&"kill") {
                record = run.apply_to(&record);
            }
        }
        record.replace(SEPARATOR, ",").trim_end().replace('\n', " ")
    }

    #[test]
    fn a_test_stays_in_the_record_until_it_has_a_good_result() {
        for (runs, expected) in [
            (&["a:pass b:skip c:xfail"][..], ""),
            (&["a:fail b:blocked c d:pass"], "failed,,a unfinished,,b,c"),
            (&["a:pass b:fail:0 kill"], "unfinished,,a,b failed,0,b"),
            (
                &["a:fail b:fail c:fail d:fail", "a:pass b:skip c:fail"],
                "failed,,b failed,,d failed,,c",
            ),
            (&["a b c", "a:skip b:blocked"], "unfinished,,c unfinished,,b"),
            (&["a:fail:0 b:fail:0 c:fail", "a:xfail:0 b:xfail:1 c:xfail:1"], "failed,0,b"),
            (&["a:fail b", "a:part b:part"], "failed,,a unfinished,,b"),
            (&["a:fail", "a_h100:pass"], ""),
            (&["a:fail::7 b:fail::7 c:fail::7", "a:pass::7 b:pass::8 c:pass"], "failed,\x017,b"),
            (&["a:fail::7", "a:fail::8", "a:pass::8"], "failed,\x017,a"),
            (
                &["a:fail::0:x:y b:fail::0:x:y", "a:pass::0:x:z b:pass::0:x:y:z"],
                "failed,\x010\x01x\x01y,a",
            ),
        ] {
            assert_eq!(after(runs), expected, "{runs:?}");
        }
    }

    #[test]
    fn an_error_stays_until_all_its_tests_have_run_again() {
        for (runs, expected) in [
            (&["a:pass b:pass error error"][..], r"error,it\nbroke,a,b"),
            (&["a:pass error kill"], r"unfinished,,a error,it\nbroke,a"),
            (&["a:pass b:pass error", "a:pass"], r"error,it\nbroke,b"),
            (&["a:pass error", "a:pass signal"], r"error,it\nbroke,a"),
            (&["a:pass error", "a:fail"], "failed,,a"),
            (&["a:pass signal"], ""),
        ] {
            assert_eq!(after(runs), expected, "{runs:?}");
        }
        let Rerun { due: Due::These(due), errors, .. } = rerun("failed\0\0a\nerror\0why\0b\ncut")
        else {
            panic!()
        };
        assert_eq!(due, HashSet::from(["a".into(), "b".into()]));
        assert_eq!(
            Vec::from_iter(errors.iter().map(|it| (&*it.text, it.tests.concat()))),
            [("why", "b".into())]
        );
    }
}
