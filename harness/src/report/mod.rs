//! What people and programs see of a run: one file for each format.

mod console;
mod failed;
mod human;
pub(crate) mod inspect;
pub(crate) mod journal;
pub(crate) mod json;
pub(crate) mod junit;
mod logfile;
mod pretty;
mod progress;
mod rerun;
mod summary;
mod terse;

use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::console::Console;
pub(crate) use self::failed::LastFailures;
pub(crate) use self::human::details;
pub(crate) use self::summary::Summary;
use crate::model::{Binary, Event, Observer};
use crate::options::{Format, ReportOptions};
use crate::plan::Plan;

/// The run that is reported on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) binary: &'a Binary,
    pub(crate) plan: &'a Plan,
    pub(crate) options: &'a ReportOptions,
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

/// Passes each event to every reporter. A file that cannot be written fails the run, and leaves the
/// others working.
pub(crate) struct Reports<'a> {
    run: Context<'a>,
    console: Console,
    terminal: Box<dyn Reporter + 'a>,
    files: Vec<Box<dyn Reporter + 'a>>,
    progress: Option<progress::Progress>,
    summary: Summary,
}

impl<'a> Reports<'a> {
    /// `terminal` takes the place of the format that the options name.
    pub(crate) fn begin(
        run: Context<'a>,
        machine: &str,
        terminal: Option<Box<dyn Reporter + 'a>>,
    ) -> io::Result<Self> {
        let console = Console::new(run.options)?;
        let count = run.plan.jobs.len();
        let mut reports = Self {
            terminal: terminal.unwrap_or_else(|| match run.options.format {
                Format::Pretty => Box::new(pretty::Pretty::new(run, console.is_live())),
                Format::Terse => Box::new(terse::Terse::new(run)),
                Format::Json => Box::new(json::Json::new(run, count)),
                Format::Junit => Box::new(junit::Junit::to_stdout(run)),
            }),
            files: vec![Box::new(LastFailures::recorder())],
            progress: console.is_live().then(|| progress::Progress::new(count)),
            summary: Summary::new(run.plan),
            run,
            console,
        };
        reports.open_files(machine);
        reports.terminal.begin(&mut reports.console);
        reports.console.flush();
        Ok(reports)
    }

    fn open_files(&mut self, machine: &str) {
        let run @ Context { options, .. } = self.run;
        if let Some(path) = &options.logfile {
            self.add(logfile::Logfile::create(path, options));
        }
        if let Some(directory) = &options.report_dir {
            let journal = journal::Writer::create(directory, run, machine);
            if let Ok(journal) = &journal {
                self.add(Ok(junit::Junit::to_file(run, journal.path().with_extension("xml"))));
            }
            self.add(journal);
        }
        if let Some(path) = &options.junit_file {
            self.add(Ok(junit::Junit::to_file(run, path.clone())));
        }
    }

    fn add(&mut self, reporter: io::Result<impl Reporter + 'a>) {
        match reporter {
            Ok(reporter) => self.files.push(Box::new(reporter)),
            Err(error) => self.summary.problems.push(error.to_string()),
        }
    }

    /// One more who sees every event.
    pub(crate) fn also(&mut self, reporter: impl Reporter + 'a) {
        self.add(Ok(reporter));
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.console.aside(&format!("warning: {warning}"));
    }

    /// Fails the run, if there are any problems.
    pub(crate) fn fail(&mut self, problems: impl IntoIterator<Item: ToString>) {
        self.summary.problems.extend(problems.into_iter().map(|problem| problem.to_string()));
    }

    pub(crate) fn end(mut self, elapsed: Duration) -> Summary {
        self.summary.close(self.run.plan, self.run.options, elapsed);
        self.console.set_status(String::new());
        for file in &mut self.files {
            if let Err(error) = file.end(&self.summary, &mut self.console) {
                self.summary.problems.push(error.to_string());
            }
        }
        let ended = self.terminal.end(&self.summary, &mut self.console);
        if matches!(self.run.options.format, Format::Json | Format::Junit) {
            human::remarks(&self.summary).iter().for_each(|line| self.console.aside(line));
        }
        self.console.flush();
        if let Some(error) = ended.err().or(self.console.error.take()) {
            self.console.aside(&format!("error: cannot write to standard output: {error}"));
            self.summary.problems.push(error.to_string());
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
        let mut position = 0;
        while position < self.files.len() {
            let file = &mut self.files[position];
            let written = match file.event(event, &mut self.console) {
                Ok(()) if is_due => file.flush(),
                other => other,
            };
            match written {
                Ok(()) => position += 1,
                Err(error) => {
                    self.summary.problems.push(error.to_string());
                    self.files.remove(position);
                }
            }
        }
        match event {
            Event::Finished(instance, result) => self.summary.count(instance, result),
            Event::Problem(problem) => self.summary.problems.push(problem.clone()),
            Event::Notice(notice) => self.console.aside(&format!("note: {notice}")),
            Event::Output(bytes) => self.console.echo(bytes),
            Event::Started(_) | Event::Slow(_) | Event::Waiting | Event::Tick => {}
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

/// Puts the path into an error about a report's file.
pub(crate) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
