//! `--format terse`: a character for each test, and a line for a failure.

use std::io;

use super::console::{Console, Ink};
use super::human::{self, Sections};
use super::{Context, Reporter, Summary};
use crate::model::{Event, Outcome, Skip};

/// libtest's.
const MARKS_IN_A_ROW: usize = 87;

pub(super) struct Terse<'a> {
    run: Context<'a>,
    count: usize,
    finished: usize,
    column: usize,
    /// libtest gives the reason when the only test is ignored.
    postscript: Option<String>,
    sections: Sections,
}

impl<'a> Terse<'a> {
    pub(super) fn new(run: Context<'a>) -> Self {
        Self {
            run,
            count: run.plan.jobs.len(),
            finished: 0,
            column: 0,
            postscript: None,
            sections: Sections::default(),
        }
    }

    fn end_row(&mut self, console: &mut Console) {
        if std::mem::take(&mut self.column) > 0 {
            console.write(&format!(" {}/{}\n", self.finished, self.count));
        }
    }

    fn mark(&mut self, ink: Ink, mark: &str, console: &mut Console) {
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
            Outcome::Passed => self.mark(Ink::Green, ".", console),
            Outcome::Xfailed { .. } => self.mark(Ink::Yellow, "x", console),
            Outcome::Skipped { cause, reason } => {
                self.mark(Ink::Yellow, "i", console);
                if let (1, Skip::Ignored, Some(reason)) = (self.count, cause, reason) {
                    self.postscript =
                        Some(format!("test: {}, ignore_message: {reason}\n\n", instance.name()));
                }
            }
            Outcome::Failed { .. } => {
                self.end_row(console);
                self.finished += 1;
                console.write(&format!("{} --- ", self.run.options.label(instance)));
                console.paint(Ink::Red, "FAILED");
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
