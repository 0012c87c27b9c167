//! JUnit XML: for `--format junit`, for files, and for merged journals. Retries are written as
//! Maven Surefire writes them, and all of it follows Jenkins' `junit-10.xsd`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use super::journal::Record;
use super::{Console, ReportContext, Reporter, Summary, cannot_write, human};
use crate::model::{Attempt, BinaryId, Event, Failure, Outcome, TargetKind};
use crate::text::markup;

/// The contents of one `<testsuite>` element.
pub struct JunitSuite<'a> {
    pub name: &'a str,
    pub records: Vec<&'a Record>,
    /// The run-level errors, which fail the run but belong to no test.
    pub errors: Vec<String>,
    /// If set, test cases are named as libtest would name them in this kind of target.
    pub like_libtest: Option<TargetKind>,
}

pub fn write(suites: &[JunitSuite], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(br#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    Document(out).element("testsuites", &[], |xml| {
        suites.iter().enumerate().try_for_each(|(id, suite)| suite.write(id, xml))
    })?;
    writeln!(out)
}

struct Document<'a>(&'a mut dyn Write);

impl Document<'_> {
    fn open(&mut self, name: &str, attributes: &[(&str, &str)], end: &str) -> io::Result<()> {
        write!(self.0, "<{name}")?;
        for (key, value) in attributes {
            write!(self.0, " {key}=\"{}\"", markup(value))?;
        }
        self.0.write_all(end.as_bytes())
    }

    fn element(
        &mut self,
        name: &str,
        attributes: &[(&str, &str)],
        content: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.open(name, attributes, ">")?;
        content(self)?;
        write!(self.0, "</{name}>")
    }

    fn leaf(&mut self, name: &str, attributes: &[(&str, &str)], text: &str) -> io::Result<()> {
        if text.is_empty() {
            return self.open(name, attributes, "/>");
        }
        self.element(name, attributes, |xml| xml.0.write_all(markup(text).as_bytes()))
    }

    /// Writes the element for an outcome; a pass has none. `failure` is the element name to use for
    /// a failure. Its body is `details`, because some viewers show nothing else.
    fn outcome(
        &mut self,
        outcome: &Outcome,
        message: Option<&str>,
        failure: &str,
        details: &str,
    ) -> io::Result<()> {
        let (name, kind) = match outcome {
            Outcome::Passed => return Ok(()),
            Outcome::Xfailed { .. } => ("skipped", Some("xfail")),
            Outcome::Skipped { .. } => ("skipped", None),
            Outcome::Failed { cause, .. } => (
                failure,
                Some(match cause {
                    Failure::Assert => "assert",
                    Failure::Crash => "crash",
                    Failure::Timeout | Failure::Slow => "timeout",
                    Failure::Interrupted => "interrupted",
                    Failure::Harness => "harness",
                }),
            ),
        };
        let text = match details {
            _ if !outcome.is_failure() => "",
            "" => message.unwrap_or("it failed, and gave no reason"),
            _ => details,
        };
        let attributes = [("message", message), ("type", kind)];
        self.leaf(
            name,
            &Vec::from_iter(attributes.iter().filter_map(|&(k, v)| Some((k, v?)))),
            text,
        )
    }
}

impl JunitSuite<'_> {
    fn write(&self, id: usize, xml: &mut Document) -> io::Result<()> {
        let attempts = || self.records.iter().map(|record| &record.result.last);
        let outcomes = || {
            attempts()
                .flat_map(|last| last.subtests.iter().map(|s| &s.outcome).chain([&last.outcome]))
        };
        let skipped =
            outcomes().filter(|o| matches!(o, Outcome::Skipped { .. } | Outcome::Xfailed { .. }));
        let attributes = [
            ("name", self.name),
            ("package", self.name),
            ("id", &id.to_string()),
            ("errors", &self.errors.len().to_string()),
            ("failures", &outcomes().filter(|outcome| outcome.is_failure()).count().to_string()),
            ("tests", &(outcomes().count() + self.errors.len()).to_string()),
            ("skipped", &skipped.count().to_string()),
            (
                "time",
                &format!("{:.3}", attempts().map(Attempt::seconds).fold(0.0, |sum, it| sum + it)),
            ),
        ];
        xml.element("testsuite", &attributes, |xml| {
            self.properties(xml)?;
            self.records.iter().try_for_each(|record| self.case(record, xml))?;
            self.errors.iter().try_for_each(|error| {
                let attributes = [("classname", self.name), ("name", "(the run)"), ("time", "0")];
                xml.element("testcase", &attributes, |xml| {
                    xml.leaf("error", &[("message", error)], error)
                })
            })
        })
    }

    /// Writes each test's variant and devices as properties of the suite, prefixed with the test's
    /// name. Jenkins' schema allows no properties inside a `<testcase>`.
    fn properties(&self, xml: &mut Document) -> io::Result<()> {
        let mut properties = self
            .records
            .iter()
            .flat_map(|record| {
                let devices = record.result.last.ran.iter().flat_map(|ran| &ran.devices);
                let variant = record.variant.as_deref().map(|variant| ("variant", variant));
                variant
                    .into_iter()
                    .chain(devices.map(|device| ("device", &**device)))
                    .map(|it| (&record.name, it))
            })
            .peekable();
        if properties.peek().is_none() {
            return Ok(());
        }
        xml.element("properties", &[], |xml| {
            properties.try_for_each(|(case, (name, value))| {
                xml.leaf("property", &[("name", &format!("{case} {name}")), ("value", value)], "")
            })
        })
    }

    fn case(&self, record: &Record, xml: &mut Document) -> io::Result<()> {
        let (class, name) = match self.like_libtest {
            None => (self.name, &*record.name),
            Some(TargetKind::Unit) => {
                record.name.rsplit_once("::").unwrap_or(("crate", &record.name))
            }
            Some(TargetKind::Integration) => ("integration", &*record.name),
            Some(TargetKind::Other) => ("unknown", &*record.name),
        };
        let last = &record.result.last;
        let time = format!("{:.6}", last.seconds());
        let mut attributes = vec![("classname", class), ("name", name), ("time", &time)];
        attributes
            .extend(Some(("group", &*record.class)).filter(|(_, class)| *class != "UNCLASSIFIED"));
        xml.element("testcase", &attributes, |xml| {
            let output =
                if last.outcome.is_failure() { &human::details(last) } else { &last.output };
            xml.outcome(&last.outcome, last.message().as_deref(), "failure", output)?;
            let retry = if last.outcome.is_failure() { "rerunFailure" } else { "flakyFailure" };
            for attempt in &record.result.retried {
                xml.outcome(
                    &attempt.outcome,
                    attempt.message().as_deref(),
                    retry,
                    &human::details(attempt),
                )?;
            }
            if output.is_empty() { Ok(()) } else { xml.leaf("system-out", &[], output) }
        })?;
        last.subtests.iter().try_for_each(|subtest| {
            let attributes = [
                ("classname", class),
                ("name", &format!("{name} [{}]", subtest.name)),
                ("time", "0"),
            ];
            xml.element("testcase", &attributes, |xml| {
                xml.outcome(&subtest.outcome, subtest.outcome.message(), "failure", "")
            })
        })
    }
}

/// The reporter that collects results and writes them as JUnit XML at the end of the run.
pub(super) struct Junit<'a> {
    run: ReportContext<'a>,
    /// The binary to report on, or `None` for all binaries.
    only: Option<BinaryId>,
    file: Option<PathBuf>,
    records: BTreeMap<BinaryId, Vec<Record>>,
}

impl<'a> Junit<'a> {
    pub(super) fn to_stdout(run: ReportContext<'a>) -> Self {
        Self { run, only: None, file: None, records: BTreeMap::new() }
    }

    pub(super) fn to_file(run: ReportContext<'a>, only: Option<BinaryId>, path: PathBuf) -> Self {
        Self { only, file: Some(path), ..Self::to_stdout(run) }
    }
}

impl Reporter for Junit<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        if let Event::Finished(instance, result) = event {
            self.records.entry(instance.binary).or_default().push(Record::new(
                instance,
                result,
                self.run.options,
            ));
        }
        Ok(())
    }

    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        let is_libtests = self.file.is_none() && !self.run.options.names_binaries;
        let suite = |id: BinaryId| {
            let binary = self.run.binaries.get(id.0);
            JunitSuite {
                name: binary.filter(|_| !is_libtests).map_or("test", |binary| &binary.id),
                records: self.records.get(&id).into_iter().flatten().collect(),
                errors: summary.problems(Some(id)),
                like_libtest: binary.filter(|_| is_libtests).map(|binary| binary.kind),
            }
        };
        // Without any binary, the run's errors still need a suite.
        let all = 0..self.run.binaries.len().max(1);
        let ids = self.only.map_or(all, |BinaryId(only)| only..only + 1);
        let mut bytes = Vec::new();
        write(&Vec::from_iter(ids.map(BinaryId).map(suite)), &mut bytes)?;
        match &self.file {
            Some(path) => {
                crate::text::write_atomically(path, &bytes).map_err(cannot_write(path))?
            }
            None => console.write(&String::from_utf8_lossy(&bytes)),
        }
        Ok(())
    }
}
