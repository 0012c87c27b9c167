//! What people and programs see of a run: one file for each format.

mod console;
mod explorer;
mod failed;
mod human;
pub(crate) mod inspect;
pub(crate) mod journal;
mod json;
pub(crate) mod junit;
mod logfile;
mod pretty;
mod progress;
mod rerun;
mod summary;
mod terse;

use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

use self::console::Console;
pub(crate) use self::failed::LastFailures;
#[cfg(feature = "cli")]
pub(crate) use self::human::details;
pub(crate) use self::summary::Summary;
use crate::cli::Format;
use crate::event::{Event, Observer};
use crate::outcome::TestResult;
use crate::plan::Plan;
use crate::settings::Settings;

trait Reporter {
    fn begin(&mut self, _: &mut Console) {}

    fn event(&mut self, event: Event, console: &mut Console) -> io::Result<()>;

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        Ok(())
    }
}

/// Passes each event to every reporter. A file that cannot be written fails the run, and leaves the
/// others working.
pub(crate) struct Reports<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    console: Console,
    terminal: Box<dyn Reporter + 'a>,
    files: Vec<Box<dyn Reporter + 'a>>,
    progress: Option<progress::Progress>,
    summary: Summary,
}

impl<'a> Reports<'a> {
    /// `earlier` holds the results that the process before this one has already shown.
    pub(crate) fn begin(
        plan: &'a Plan,
        settings: &'a Settings,
        machine: &str,
        earlier: Option<&[(String, TestResult)]>,
    ) -> io::Result<Self> {
        let console = Console::new(settings)?;
        let count = plan.courses.len();
        let mut reports = Self {
            terminal: match settings.format {
                Format::Pretty => Box::new(pretty::Pretty::new(settings, count, console.is_live())),
                Format::Terse => Box::new(terse::Terse::new(settings, count)),
                Format::Json if explorer::is_asking() => {
                    Box::new(explorer::Explorer::new(plan, settings))
                }
                Format::Json => Box::new(json::Json::new(settings, count)),
                Format::Junit => Box::new(junit::Junit::to_stdout(settings)),
            },
            files: vec![Box::new(LastFailures::recorder())],
            progress: console.is_live().then(|| progress::Progress::new(count)),
            summary: Summary::new(plan),
            plan,
            settings,
            console,
        };
        reports.open_files(machine);
        reports.console.muted = earlier.is_some();
        reports.terminal.begin(&mut reports.console);
        for (name, result) in earlier.into_iter().flatten() {
            if let Some(instance) = plan.selection.instances.iter().find(|i| i.name == **name) {
                let _ = reports.observe(Event::Started(instance));
                let _ = reports.observe(Event::Finished(instance, result));
            }
        }
        reports.console.flush();
        reports.console.muted = false;
        Ok(reports)
    }

    fn open_files(&mut self, machine: &str) {
        let (plan, settings) = (self.plan, self.settings);
        if let Some(path) = &settings.flags.logfile {
            self.add(logfile::Logfile::create(path, settings));
        }
        if let Some(directory) = &settings.flags.report_dir {
            let journal = journal::Writer::create(directory, plan, settings, machine);
            if let Ok(journal) = &journal {
                self.add(Ok(junit::Junit::to_file(settings, journal.path().with_extension("xml"))));
            }
            self.add(journal);
        }
        if let Some(path) = &settings.junit_file {
            self.add(Ok(junit::Junit::to_file(settings, path.clone())));
        }
    }

    fn add(&mut self, reporter: io::Result<impl Reporter + 'a>) {
        match reporter {
            Ok(reporter) => self.files.push(Box::new(reporter)),
            Err(error) => self.summary.problems.push(error.to_string()),
        }
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.console.aside(&format!("warning: {warning}"));
    }

    /// Fails the run, if there are any problems.
    pub(crate) fn fail(&mut self, problems: impl IntoIterator<Item = String>) {
        self.summary.problems.extend(problems);
    }

    /// Before this process replaces itself.
    pub(crate) fn suspend(&mut self) {
        self.console.set_status(String::new());
        self.console.flush();
    }

    pub(crate) fn end(mut self, elapsed: Duration) -> Summary {
        self.summary.close(self.plan, self.settings, elapsed);
        self.console.set_status(String::new());
        for file in &mut self.files {
            if let Err(error) = file.end(&self.summary, &mut self.console) {
                self.summary.problems.push(error.to_string());
            }
        }
        let ended = self.terminal.end(&self.summary, &mut self.console);
        if matches!(self.settings.format, Format::Json | Format::Junit) {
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
    fn observe(&mut self, event: Event) -> ControlFlow<()> {
        match event {
            Event::Finished(instance, result) => {
                self.summary.count(instance, result, self.settings)
            }
            Event::Problem(problem) => self.summary.problems.push(problem.to_owned()),
            Event::Notice(notice) => self.console.aside(&format!("note: {notice}")),
            Event::Output(bytes) => self.console.echo(bytes),
            Event::Started(_) | Event::Slow(_) | Event::Waiting | Event::Tick => {}
        }
        // Files first: what the terminal has shown must be in the journal, even after SIGKILL.
        let mut position = 0;
        while position < self.files.len() {
            match self.files[position].event(event, &mut self.console) {
                Ok(()) => position += 1,
                Err(error) => {
                    self.summary.problems.push(error.to_string());
                    self.files.remove(position);
                }
            }
        }
        if let Err(error) = self.terminal.event(event, &mut self.console) {
            self.console.error = Some(error);
        }
        if let Some(progress) = &mut self.progress {
            progress.event(event, &self.summary, &mut self.console);
        }
        // A write for each event would cost as much as a quick test. But what tests print live
        // must fall between the right lines.
        if matches!(event, Event::Waiting) || !self.settings.capture {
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
fn cannot_write(path: &std::path::Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
