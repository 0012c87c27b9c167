//! `--format json`: libtest's JSON event stream, with extra fields.

use std::io;

use serde::Serialize;

use super::{Console, ReportContext, Reporter, Summary, human, rerun};
use crate::model::{Class, Event, Failure, Instance, Outcome, TestResult};
use crate::options::ReportOptions;

/// Builds one JSON object with libtest's field order and spacing, because scripts match that output
/// as text.
pub struct JsonLine(String);

impl JsonLine {
    pub fn new(kind: &str) -> Self {
        Self(format!("{{ \"type\": \"{kind}\""))
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        let value = crate::json::text(&value).unwrap_or_else(|_| "null".to_owned());
        self.0 += &format!(", \"{key}\": {value}");
        self
    }

    /// Adds the test's name and, under `cargo hwtest run`, its binary.
    pub(super) fn naming(self, instance: &Instance, options: &ReportOptions) -> Self {
        self.with("name", instance.name())
            .maybe("binary", options.names_binaries.then_some(&instance.id.binary))
    }

    /// Adds the field only if there is a value.
    fn maybe(self, key: &str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |line, value| line.with(key, value))
    }

    pub fn finish(self) -> String {
        self.0 + " }\n"
    }
}

pub(crate) struct Json<'a> {
    run: ReportContext<'a>,
    count: usize,
}

fn word(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Passed | Outcome::Xfailed { .. } => "ok",
        Outcome::Skipped { .. } => "ignored",
        Outcome::Failed { .. } => "failed",
    }
}

#[derive(Serialize)]
struct SubtestField<'a> {
    name: &'a str,
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
}

impl<'a> Json<'a> {
    pub(crate) fn new(run: ReportContext<'a>, count: usize) -> Self {
        Self { run, count }
    }

    fn result(&self, instance: &Instance, result: &TestResult) -> JsonLine {
        let last = &result.last;
        let cause =
            if let Outcome::Failed { cause, .. } = last.outcome { Some(cause) } else { None };
        let stdout = match cause {
            // libtest has no such failures, and IDEs show only `stdout`, so put the cause there
            // too.
            Some(Failure::Crash | Failure::Timeout | Failure::Interrupted | Failure::Harness) => {
                human::details(last)
            }
            None if word(&last.outcome) == "ok" && !self.run.options.show_output => String::new(),
            _ => last.output.clone(),
        };
        let xfailed = matches!(last.outcome, Outcome::Xfailed { .. });
        let subtests: Vec<_> = (last.subtests.iter())
            .map(|s| SubtestField {
                name: &s.name,
                event: word(&s.outcome),
                message: s.outcome.message(),
            })
            .collect();
        let ran = last.ran.as_ref();
        JsonLine::new("test")
            .naming(instance, self.run.options)
            .with("event", word(&last.outcome))
            .maybe("exec_time", self.run.options.thresholds.and(ran).map(|ran| ran.seconds))
            .maybe("stdout", Some(stdout).filter(|text| !text.is_empty()))
            .maybe("reason", (cause == Some(Failure::Slow)).then_some("time limit exceeded"))
            .maybe("message", last.outcome.message())
            .maybe("panic", last.panic.as_ref())
            .maybe("frame", last.frame.as_ref())
            .maybe("xfail", xfailed.then_some(true))
            .maybe("attempts", (!result.retried.is_empty()).then_some(result.retried.len() + 1))
            .maybe("flaky", result.is_flaky().then_some(true))
            .maybe(
                "class",
                Some(instance.spec.class).filter(|&c| c != Class::Unclassified).map(Class::name),
            )
            .maybe("variant", instance.variant.as_ref().map(|variant| &variant.name))
            .maybe("devices", ran.map(|ran| &ran.devices).filter(|devices| !devices.is_empty()))
            .maybe("subtests", Some(subtests).filter(|subtests| !subtests.is_empty()))
            .maybe("environment", Some(&last.environment).filter(|set| !set.is_empty()))
            .maybe("seed", cause.and(last.seed).map(|seed| seed.value.to_string()))
            .maybe("directory", last.directory.as_ref())
            .maybe("rerun", cause.and_then(|_| rerun::command(instance, self.run)))
    }
}

impl Reporter for Json<'_> {
    fn begin(&mut self, console: &mut Console) {
        let line = JsonLine::new("suite").with("event", "started").with("test_count", self.count);
        console.write(&line.maybe("shuffle_seed", self.run.plan.selection.shuffle_seed).finish());
    }

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()> {
        let line = match event {
            Event::Started(test) => {
                JsonLine::new("test").with("event", "started").naming(test, self.run.options)
            }
            Event::Slow(test) => {
                JsonLine::new("test").with("event", "timeout").naming(test, self.run.options)
            }
            Event::Finished(instance, result) => self.result(instance, result),
            _ => return Ok(()),
        };
        console.write(&line.finish());
        Ok(())
    }

    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        let some = |count: usize| Some(count).filter(|&count| count > 0);
        let line = JsonLine::new("suite")
            .with("event", if summary.passed() { "ok" } else { "failed" })
            .with("passed", summary.passed)
            .with("failed", summary.failed)
            .with("ignored", summary.ignored)
            .with("measured", 0)
            .with("filtered_out", summary.filtered_out)
            .with("exec_time", summary.elapsed.as_secs_f64())
            .maybe("xfailed", some(summary.xfailed))
            .maybe("flaky", some(summary.flaky.len()))
            .maybe("not_run", some(summary.not_run))
            .maybe("unclassified_left_out", some(summary.unclassified_left_out))
            .maybe("sick_devices", Some(&summary.sick).filter(|sick| !sick.is_empty()))
            .maybe("errors", Some(summary.problems(None)).filter(|problems| !problems.is_empty()));
        console.write(&line.finish());
        Ok(())
    }
}
