//! `--format pretty`: a line for each test.

use std::io;

use super::console::{Console, TextColor};
use super::human::{self, FinalSections};
use super::{ReportContext, Reporter, Summary};
use crate::model::{Event, Failure, Instance, Outcome, TestResult};
use crate::text::one_line;

pub(super) struct Pretty<'a> {
    run: ReportContext<'a>,
    /// Whether to print a test's name before it runs, as libtest does with one thread. Not set if
    /// the status line already shows the name.
    name_first: bool,
    sections: FinalSections,
}

impl<'a> Pretty<'a> {
    pub(super) fn new(run: ReportContext<'a>, live: bool) -> Self {
        Self {
            run,
            name_first: run.options.one_at_a_time && !live,
            sections: FinalSections::default(),
        }
    }

    fn name(&self, instance: &Instance, console: &mut Console) {
        console.write("test ");
        console.write(&self.run.options.label(instance));
        if instance.spec.should_panic.is_some()
            && (!instance.spec.ignored || self.run.options.runs_ignored)
        {
            console.write(" - should panic");
        }
        if instance.spec.is_only_compiled && !instance.spec.ignored {
            console.write(" - compile");
        }
        console.write(" ... ");
    }

    fn result(&self, instance: &Instance, result: &TestResult, console: &mut Console) {
        mark(&result.last.outcome, console);
        if result.is_flaky() {
            console.paint(
                TextColor::Yellow,
                &format!(" (flaky: attempt {})", result.retried.len() + 1),
            );
        }
        if let Some(limits) = self.run.options.thresholds
            && let Some(duration) = result.last.duration()
        {
            let limits = limits.of(self.run.binaries[instance.binary].kind);
            let time = format!(" <{:.3}s>", duration.as_secs_f64());
            match duration {
                _ if duration >= limits.critical => console.paint(TextColor::Red, &time),
                _ if duration >= limits.warn => console.paint(TextColor::Yellow, &time),
                _ => console.write(&time),
            }
        }
        console.write("\n");
        for subtest in &result.last.subtests {
            console.write(&format!("    subtest {} ... ", one_line(&subtest.name)));
            mark(&subtest.outcome, console);
            console.write("\n");
        }
    }
}

fn mark(outcome: &Outcome, console: &mut Console) {
    let after = |joint| {
        outcome.message().map(|why| format!("{joint}{}", one_line(why))).unwrap_or_default()
    };
    match outcome {
        Outcome::Passed => console.paint(TextColor::Green, "ok"),
        Outcome::Xfailed { .. } => {
            console.paint(TextColor::Yellow, &format!("ok (xfail{})", after(": ")))
        }
        Outcome::Skipped { .. } => {
            console.paint(TextColor::Yellow, &format!("ignored{}", after(", ")))
        }
        Outcome::Failed { cause: Failure::Slow, .. } => {
            console.paint(TextColor::Red, "FAILED (time limit exceeded)")
        }
        Outcome::Failed { .. } => console.paint(TextColor::Red, "FAILED"),
    }
}

impl Reporter for Pretty<'_> {
    fn begin(&mut self, console: &mut Console) {
        human::heading(self.run, console);
    }

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()> {
        match event {
            Event::Started(instance) if self.name_first => self.name(instance, console),
            Event::Slow(instance) if !self.name_first => {
                human::slow(instance, self.run.options, console)
            }
            Event::Finished(instance, result) => {
                if !self.name_first {
                    self.name(instance, console);
                }
                self.result(instance, result, console);
                self.sections.add(instance, result, self.run, console);
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        self.sections.end(summary, self.run.options, console);
        Ok(())
    }
}
