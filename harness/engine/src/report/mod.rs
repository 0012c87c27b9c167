//! Reports a run to people and programs. Each output format has its own file, and `Reports`
//! passes the run's events to them.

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

/// What every reporter knows about the run: its binaries, plan and options.
#[derive(Clone, Copy)]
pub struct ReportContext<'a> {
    pub binaries: &'a ById<BinaryId, Binary>,
    pub plan: &'a Plan,
    pub options: &'a ReportOptions,
}

/// An output format, or any other consumer of a run's events.
pub(crate) trait Reporter {
    fn begin(&mut self, _: &mut Console) {}

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()>;

    /// Writes any buffered output. This is called before the terminal is flushed, so that files are
    /// never behind the terminal.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        Ok(())
    }
}

/// Passes each event to every reporter.
pub(crate) struct Reports<'a> {
    run: ReportContext<'a>,
    console: Console,
    terminal: Box<dyn Reporter + 'a>,
    files: Files<'a>,
    progress: Option<progress::StatusLine<'a>>,
    summary: Summary,
}

impl<'a> Reports<'a> {
    /// Opens all reporters and prints the heading. `terminal`, if given, replaces the reporter that
    /// `--format` selects.
    pub(crate) fn begin(
        run: ReportContext<'a>,
        origin: &journal::HeaderInfo,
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
            progress: console.is_live().then(|| progress::StatusLine::new(run)),
            summary,
            run,
            console,
        };

        reports.terminal.begin(&mut reports.console);
        reports.console.flush();
        Ok(reports)
    }

    /// Adds a reporter that receives the events of all binaries.
    pub(crate) fn add_reporter(&mut self, reporter: impl Reporter + 'a) {
        self.files.add(reporter);
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.console.write_error_line(&format!("warning: {warning}"));
    }

    /// Adds a line to the final summary.
    pub(crate) fn remark(&mut self, remark: String) {
        self.summary.remarks.push(remark);
    }

    /// Records why the run, or one binary's part of it, stopped early.
    pub(crate) fn stop(&mut self, binary: Option<BinaryId>, why: journal::EarlyEnd) {
        self.summary.stops.push((binary, why));
    }

    /// Records each of `problems` as a run-level error, which fails the run. `binary` is the binary
    /// that they concern, if any.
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
            human::remarks(&self.summary)
                .iter()
                .for_each(|line| self.console.write_error_line(line));
        }
        self.console.flush();
        if let Some(error) = ended.err().or(self.console.error.take()) {
            self.console
                .write_error_line(&format!("error: cannot write to standard output: {error}"));
            self.summary.fail(None, error);
        }
        self.summary
    }
}

impl Observer for Reports<'_> {
    fn observe(&mut self, event: &Event) -> ControlFlow<()> {
        // Output is buffered, because a write per event would cost as much as a quick test. But
        // live test output must appear between the right lines, so it forces a flush.
        let is_due =
            self.run.options.live_output || matches!(event, Event::Waiting | Event::Notice(_));

        // Files first: what the terminal has shown must be in the journal, even after SIGKILL.
        self.files.event(event, is_due, &mut self.summary, &mut self.console);
        match event {
            Event::Finished(instance, result) => {
                self.summary.count(instance, result, self.run.options)
            }
            Event::Problem(binary, problem) => self.fail(*binary, [problem]),
            Event::Notice(notice) => self.console.write_error_line(&format!("note: {notice}")),
            Event::Remark(remark) => self.remark(remark.clone()),
            Event::Sick(sick) => {
                self.console.write_error_line(&format!("warning: {sick}"));
                self.summary.sick.push(sick.clone());
            }
            Event::Recovered(device) => {
                self.console.write_error_line(&format!(
                    "note: a test has passed on {device}, so it is not sick"
                ));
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

/// Writes the report files for a run whose machine does not meet `--require`, so that its shard is
/// reported as refused and not as missing.
pub(crate) fn refuse(
    run: ReportContext,
    origin: &journal::HeaderInfo,
    why: &str,
) -> io::Result<()> {
    let mut summary = Summary::new(run.plan);
    summary.fail(None, why);
    summary.stops.push((None, journal::EarlyEnd::Require));
    Files::open(run, origin, &mut summary).end(&mut summary, &mut Console::new(run.options)?);
    Ok(())
}
