//! `--format terse`: a character for each test, and a line for a failure.

use std::io;

use super::console::{Console, TextColor};
use super::human::{self, FinalSections};
use super::{ReportContext, Reporter, Summary};
use crate::model::{Event, Outcome, Skip};

/// The number of marks per line, as in libtest.
const MARKS_IN_A_ROW: usize = 87;

pub(super) struct Terse<'a> {
    run: ReportContext<'a>,
    count: usize,
    finished: usize,
    column: usize,
    /// The ignore reason, which libtest prints after the summary if the only test is ignored.
    postscript: Option<String>,
    sections: FinalSections,
}

impl<'a> Terse<'a> {
    pub(super) fn new(run: ReportContext<'a>) -> Self {
        Self {
            run,
            count: run.plan.jobs.len(),
            finished: 0,
            column: 0,
            postscript: None,
            sections: FinalSections::default(),
        }
    }

    fn end_row(&mut self, console: &mut Console) {
        if std::mem::take(&mut self.column) > 0 {
            console.write(&format!(" {}/{}\n", self.finished, self.count));
        }
    }

    fn mark(&mut self, ink: TextColor, mark: &str, console: &mut Console) {
        console.paint(ink, mark);
        self.finished += 1;
        self.column += 1;
        if self.column == MARKS_IN_A_ROW {
            self.end_row(console);
        }
    }
}

impl Reporter for Terse<'_> {
    fn begin(&mut self, console: &mut Console) {
        human::heading(self.run, console);
    }

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()> {
        if let Event::Slow(instance) = event {
            human::slow(instance, self.run.options, console);
        }
        let Event::Finished(instance, result) = event else { return Ok(()) };
        match &result.last.outcome {
            Outcome::Passed => self.mark(TextColor::Green, ".", console),
            Outcome::Xfailed { .. } => self.mark(TextColor::Yellow, "x", console),
            Outcome::Skipped { cause, reason } => {
                self.mark(TextColor::Yellow, "i", console);
                if let (1, Skip::Ignored, Some(reason)) = (self.count, cause, reason) {
                    self.postscript =
                        Some(format!("test: {}, ignore_message: {reason}\n\n", instance.name()));
                }
            }
            Outcome::Failed { .. } => {
                self.end_row(console);
                self.finished += 1;
                console.write(&format!("{} --- ", self.run.options.label(instance)));
                console.paint(TextColor::Red, "FAILED");
                console.write("\n");
            }
        }
        self.sections.add(instance, result, self.run, console);
        Ok(())
    }

    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        self.sections.end(summary, self.run.options, console);
        console.write(self.postscript.as_deref().unwrap_or_default());
        Ok(())
    }
}
