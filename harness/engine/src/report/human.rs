//! The output that the pretty and terse formats share: the heading, the failure sections and the
//! summary. For a suite that uses no hwtest features this is libtest's text, plus a rerun command
//! after each failure.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::console::{Console, TextColor};
use super::{ReportContext, Summary, rerun};
use crate::model::{Attempt, Failure, Instance, Outcome, SLOW_SECONDS, TestResult};
use crate::options::ReportOptions;
use crate::text::{count, one_line, some_of};

pub(super) fn heading(
    ReportContext { plan, binaries, options }: ReportContext,
    console: &mut Console,
) {
    let seed = plan
        .selection
        .shuffle_seed
        .map(|seed| format!(" (shuffle seed: {seed})"))
        .unwrap_or_default();
    let of = if options.names_binaries {
        format!(" of {}", count(binaries.len(), "target"))
    } else {
        String::new()
    };
    console.write(&format!("\nrunning {}{of}{seed}\n", count(plan.jobs.len(), "test")));
}

pub(super) fn slow(instance: &Instance, options: &ReportOptions, console: &mut Console) {
    console.write(&format!(
        "test {} has been running for over {SLOW_SECONDS} seconds\n",
        options.label(instance)
    ));
}

/// Returns the text shown for a failed attempt: its output, then its note, environment, seed and
/// directory.
pub fn details(attempt: &Attempt) -> String {
    let mut text = attempt.output.clone();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(attempt.outcome.message().map(|note| format!("note: {note}\n")));
    if !attempt.environment.is_empty() {
        text += &format!("environment: {}\n", crate::secrets::pasteable(&attempt.environment));
    }
    text.extend(attempt.seed.map(|seed| format!("seed: {seed}\n")));
    text.extend(attempt.directory.as_ref().map(|path| format!("directory: {}\n", path.display())));
    text
}

/// The tests in one section of the report: each one's name, and the text to show for it.
type SectionEntries = Vec<(String, String)>;

/// The sections printed at the end of a run, such as `failures:`.
#[derive(Default)]
pub(super) struct FinalSections {
    successes: SectionEntries,
    flaky: SectionEntries,
    failures: SectionEntries,
    too_slow: SectionEntries,
    /// The rerun commands of the failures whose output was already printed.
    commands: Vec<String>,
    /// The errors that kept tests from running, such as a provider's panic. Each is printed only
    /// once, so it maps to the first test that it affected and the number of further tests.
    faults: HashMap<String, (String, usize)>,
}

impl FinalSections {
    pub(super) fn add(
        &mut self,
        instance: &Instance,
        result: &TestResult,
        run: ReportContext,
        console: &mut Console,
    ) {
        let TestResult { last, retried, .. } = result;
        let earlier = || -> String {
            let numbered = |(number, attempt)| format!("[attempt {number}]\n{}", details(attempt));
            (1..).zip(retried).map(numbered).collect()
        };
        let (section, text) = match &last.outcome {
            Outcome::Failed { note: Some(note), .. }
                if last.ran.is_none()
                    && retried.is_empty()
                    && self.note_repeated_fault(note, instance, run) =>
            {
                (&mut self.failures, String::new())
            }
            Outcome::Failed { cause, .. } => {
                let mut text = earlier();
                text.extend(
                    (!retried.is_empty()).then(|| format!("[attempt {}]\n", retried.len() + 1)),
                );
                let rerun = rerun::command(instance, run).map(|line| format!("rerun: {line}\n"));
                text += &details(last);
                if run.options.shows_failures_at_once {
                    let (label, text) = (run.options.label(instance), std::mem::take(&mut text));
                    console.write(&format!("\n---- {label} stdout ----\n{text}\n"));
                    self.commands.extend(rerun);
                } else {
                    text.extend(rerun);
                }
                (
                    if *cause == Failure::Slow { &mut self.too_slow } else { &mut self.failures },
                    text,
                )
            }
            _ if result.is_flaky() => (&mut self.flaky, earlier()),
            Outcome::Passed | Outcome::Xfailed { .. } if run.options.show_output => {
                (&mut self.successes, last.output.clone())
            }
            _ => return,
        };
        section.push((run.options.label(instance).into(), text));
    }

    /// Records that `fault` kept a test from running, and returns whether the same fault was
    /// already reported for an earlier test.
    fn note_repeated_fault(
        &mut self,
        fault: &str,
        instance: &Instance,
        run: ReportContext,
    ) -> bool {
        match self.faults.get_mut(fault) {
            Some((_, others)) => *others += 1,
            None => _ = self.faults.insert(fault.into(), (run.options.label(instance).into(), 0)),
        }
        self.faults[fault].1 > 0
    }

    pub(super) fn end(
        &mut self,
        summary: &Summary,
        options: &ReportOptions,
        console: &mut Console,
    ) {
        if options.show_output {
            write_section("successes", &mut self.successes, console);
        }
        let others = [
            ("flaky", &mut self.flaky),
            ("failures", &mut self.failures),
            ("failures (time limit exceeded)", &mut self.too_slow),
        ];
        for (title, section) in others.into_iter().filter(|(_, section)| !section.is_empty()) {
            if options.shows_failures_at_once && title != "flaky" {
                write_names(title, section, console);
            } else {
                write_section(title, section, console);
            }
        }
        if !self.commands.is_empty() {
            self.commands.sort_unstable();
            console.write(&format!("\n{}", self.commands.concat()));
        }
        let shared = self.faults.values().filter(|(_, others)| *others > 0);
        let shared = shared
            .map(|(first, others)| format!("{others} more failed for the same cause as {first}"));
        let mut shared = Vec::from_iter(shared);
        shared.sort_unstable();
        let remarks = [shared, remarks(summary)].concat();
        if !remarks.is_empty() {
            console.write(&format!("\n{}\n", remarks.join("\n")));
        }
        console.write("\ntest result: ");
        match summary.passed() {
            true => console.paint(TextColor::Green, "ok"),
            false => console.paint(TextColor::Red, "FAILED"),
        }
        let Summary { passed, failed, ignored, filtered_out, elapsed, .. } = summary;
        console.write(&format!(
            ". {passed} passed; {failed} failed; {ignored} ignored; 0 measured; \
             {filtered_out} filtered out; finished in {:.2}s\n\n",
            elapsed.as_secs_f64()
        ));
    }
}

fn write_section(title: &str, section: &mut SectionEntries, console: &mut Console) {
    console.write(&format!("\n{title}:\n"));
    for (position, (name, text)) in section.iter().filter(|(_, text)| !text.is_empty()).enumerate()
    {
        let gap = if position == 0 { "\n" } else { "" };
        console.write(&format!("{gap}---- {name} stdout ----\n{text}\n"));
        console.flush();
    }
    write_names(title, section, console);
}

fn write_names(title: &str, section: &mut SectionEntries, console: &mut Console) {
    console.write(&format!("\n{title}:\n"));
    section.sort_unstable();
    section.iter().for_each(|(name, _)| console.write(&format!("    {name}\n")));
}

/// Returns the extra summary lines for what libtest's `test result:` line cannot express, such as
/// skip reasons, flaky tests and run-level errors.
pub(super) fn remarks(summary: &Summary) -> Vec<String> {
    let mut skips: Vec<_> = summary.skips.iter().collect();
    skips.sort_by_key(|&(_, &count)| Reverse(count));
    let mut lines: Vec<_> =
        skips.iter().map(|(reason, n)| format!("{n} skipped: {}", one_line(reason))).collect();
    let counts = [
        (summary.xfailed, "failed as expected (counted as passed)".to_owned()),
        (summary.flaky.len(), format!("flaky (passed on a retry): {}", some_of(&summary.flaky))),
        (
            summary.unclassified_left_out,
            "unclassified left out: give them #[hw], or select UNCLASSIFIED".into(),
        ),
        (summary.not_run, "not run: the run ended early".into()),
    ];
    lines.extend(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}")),
    );
    lines.extend(
        summary.kept.iter().map(|(name, path)| format!("kept for {name}: {}", path.display())),
    );
    lines.extend_from_slice(&summary.remarks);
    lines.extend(summary.sick.iter().map(ToString::to_string));
    lines.extend(summary.problems(None).iter().map(|problem| format!("error: {problem}")));
    lines
}
