//! What people and programs see of a run: one file for each format.

mod console;
mod failed;
mod files;
mod human;
pub mod inspect;
pub mod journal;
pub mod json;
pub mod junit;
mod last_times;
mod logfile;
mod pretty;
mod progress;
mod record;
pub mod rerun;
mod summary;
mod terse;
mod values;

use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

pub(crate) use self::console::Console;
pub(crate) use self::failed::reruns;
use self::files::Files;
pub use self::human::details;
pub(crate) use self::last_times::LastTimes;
pub(crate) use self::summary::{Summary, lints, stale};
pub(crate) use self::values::copy_values;
use crate::model::{Binary, BinaryId, ById, Event, Observer};
use crate::options::{Format, ReportOptions};
use crate::plan::Plan;
use crate::text::cannot_write;

/// The run that is reported on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub binaries: &'a ById<BinaryId, Binary>,
    pub plan: &'a Plan,
    pub options: &'a ReportOptions,
}

pub(crate) trait Reporter {
    fn begin(&mut self, _: &mut Console) {}

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()>;

    /// Writes what it has held back. The terminal shows nothing before that.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        Ok(())
    }
}

/// Passes each event to every reporter.
pub(crate) struct Reports<'a> {
    run: Context<'a>,
    console: Console,
    terminal: Box<dyn Reporter + 'a>,
    files: Files<'a>,
    progress: Option<progress::Progress<'a>>,
    summary: Summary,
}

impl<'a> Reports<'a> {
    /// `terminal` takes the place of the format that the options name.
    pub(crate) fn begin(
        run: Context<'a>,
        origin: &journal::Origin,
        terminal: Option<Box<dyn Reporter + 'a>>,
    ) -> io::Result<Self> {
        let console = Console::new(run.options)?;
        let count = run.plan.jobs.len();
        let mut summary = Summary::new(run.plan);
        let mut reports = Self {
            terminal: terminal.unwrap_or_else(|| match run.options.format {
                Format::Pretty => Box::new(pretty::Pretty::new(run, console.is_live())),
                Format::Terse => Box::new(terse::Terse::new(run)),
                Format::Json => Box::new(json::Json::new(run, count)),
                Format::Junit => Box::new(junit::Junit::to_stdout(run)),
            }),
            files: Files::open(run, origin, &mut summary),
            progress: console.is_live().then(|| progress::Progress::new(run)),
            summary,
            run,
            console,
        };

        reports.terminal.begin(&mut reports.console);
        reports.console.flush();
        Ok(reports)
    }

    /// One more who sees every event.
    pub(crate) fn also(&mut self, reporter: impl Reporter + 'a) {
        self.files.add(reporter);
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.console.aside(&format!("warning: {warning}"));
    }

    /// A line for the summary.
    pub(crate) fn remark(&mut self, remark: String) {
        self.summary.remarks.push(remark);
    }

    /// Says why the run, or one binary's part of it, did not take its course.
    pub(crate) fn stop(&mut self, binary: Option<BinaryId>, why: journal::Stop) {
        self.summary.stops.push((binary, why));
    }

    /// Fails the run, if there are any problems. They may be one binary's.
    pub(crate) fn fail(
        &mut self,
        binary: Option<BinaryId>,
        problems: impl IntoIterator<Item: ToString>,
    ) {
        let named = binary.filter(|_| self.run.options.names_binaries);
        let start =
            named.map(|binary| format!("{}: ", self.run.binaries[binary].id)).unwrap_or_default();
        for problem in problems.into_iter().map(|problem| start.clone() + &problem.to_string()) {
            self.summary.fail(binary, &problem);
            self.files.problem(binary, problem, &mut self.summary, &mut self.console);
        }
    }

    pub(crate) fn end(mut self, elapsed: Duration) -> Summary {
        self.summary.close(self.run.plan, self.run.options, elapsed);
        self.console.set_status(String::new());
        self.files.end(&mut self.summary, &mut self.console);
        let ended = self.terminal.end(&self.summary, &mut self.console);
        if matches!(self.run.options.format, Format::Json | Format::Junit) {
            human::remarks(&self.summary).iter().for_each(|line| self.console.aside(line));
        }
        self.console.flush();
        if let Some(error) = ended.err().or(self.console.error.take()) {
            self.console.aside(&format!("error: cannot write to standard output: {error}"));
            self.summary.fail(None, error);
        }
        self.summary
    }
}

impl Observer for Reports<'_> {
    fn observe(&mut self, event: &Event) -> ControlFlow<()> {
        // A write for each event would cost as much as a quick test. But what tests print live
        // must fall between the right lines.
        let is_due =
            self.run.options.live_output || matches!(event, Event::Waiting | Event::Notice(_));

        // Files first: what the terminal has shown must be in the journal, even after SIGKILL.
        self.files.event(event, is_due, &mut self.summary, &mut self.console);
        match event {
            Event::Finished(instance, result) => {
                self.summary.count(instance, result, self.run.options)
            }
            Event::Problem(binary, problem) => self.fail(*binary, [problem]),
            Event::Notice(notice) => self.console.aside(&format!("note: {notice}")),
            Event::Remark(remark) => self.remark(remark.clone()),
            Event::Sick(sick) => {
                self.console.aside(&format!("warning: {sick}"));
                self.summary.sick.push(sick.clone());
            }
            Event::Recovered(device) => {
                self.console
                    .aside(&format!("note: a test has passed on {device}, so it is not sick"));
                self.summary.sick.retain(|sick| sick.device != *device);
            }
            Event::Output(bytes) => self.console.echo(bytes),
            Event::Started(_)
            | Event::Leased(..)
            | Event::Slow(_)
            | Event::Waiting
            | Event::Tick => {}
        }
        if let Err(error) = self.terminal.event(event, &mut self.console) {
            self.console.error = Some(error);
        }
        if let Some(progress) = &mut self.progress {
            progress.event(event, &self.summary, &mut self.console);
        }
        if is_due {
            self.console.flush();
        }
        if self.console.error.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

/// Writes the files of a run that the machine does not meet `--require` for, so that its shard has left word.
pub(crate) fn refuse(run: Context, origin: &journal::Origin, why: &str) -> io::Result<()> {
    let mut summary = Summary::new(run.plan);
    summary.fail(None, why);
    summary.stops.push((None, journal::Stop::Require));
    Files::open(run, origin, &mut summary).end(&mut summary, &mut Console::new(run.options)?);
    Ok(())
}
