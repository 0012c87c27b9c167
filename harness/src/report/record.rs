//! The record behind `--rerun-failed`: a file beside the binary that lists the tests without a good result.
//!
//! A run lists all its tests there before it starts, and takes them off at its end. So a run that is killed leaves
//! too many tests in the record, and never too few.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Console, Context, Reporter, Summary, cannot_write};
use crate::model::{Binary, BinaryId, Event, INTERRUPTED, Instance, Outcome};
use crate::plan::{Due, Rerun, StandingError};
use crate::text::one_line;

/// A line has its reason, a detail and the names of its tests, with this between them.
const SEPARATOR: char = '\0';

/// The detail is the devices that the test failed on.
const FAILED: &str = "failed";
/// The detail tells a run its own line.
const UNFINISHED: &str = "unfinished";
/// The detail is the error of the run that these tests were in.
const ERROR: &str = "error";

fn line<'a>(reason: &str, detail: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let mut line = format!("{reason}{SEPARATOR}{detail}");
    for name in names {
        line.push(SEPARATOR);
        line.push_str(name);
    }
    line + "\n"
}

fn lines(text: &str) -> impl Iterator<Item = (&str, &str, impl Iterator<Item = &str>)> {
    let fields = text.lines().map(|line| line.split(SEPARATOR));
    fields.filter_map(|mut fields| Some((fields.next()?, fields.next()?, fields)))
}

/// Under a lock, since nextest and CTest run many processes of one binary.
fn open(path: &Path, create: bool) -> io::Result<File> {
    let file = File::options().read(true).write(true).create(create).truncate(false).open(path)?;
    file.lock().map(|()| file)
}

/// Gives `None` for a binary without a record, of which no good result is known.
pub(super) fn read(binary: &Binary) -> Result<Option<Rerun>, String> {
    let path = binary.record("failed");
    let text = match open(&path, false).and_then(io::read_to_string) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|error| {
            let path = path.display();
            format!("in --rerun-failed: {path} may be out of date, as this user cannot update it: {error}")
        })?,
    };
    let (mut due, mut errors) = (HashSet::new(), Vec::new());
    for (reason, detail, names) in lines(&text) {
        let tests = Vec::from_iter(names.map(str::to_owned));
        due.extend(tests.iter().cloned());
        errors.extend((reason == ERROR).then(|| StandingError { text: detail.into(), tests }));
    }
    Ok(Some(Rerun { due: Due::These(due), errors }))
}

pub(super) struct Recorder<'a> {
    binary: BinaryId,
    run: Context<'a>,
    path: PathBuf,
    token: String,
    results: Vec<(Arc<Instance>, Status)>,
    has_noted_error: bool,
    /// Why the record cannot be kept.
    trouble: Option<io::Error>,
}

/// What a result means for the record. A failure and an expected one have their devices.
enum Status {
    Passed,
    Xfailed(String),
    Failed(String),
    Skipped,
    Blocked,
}

impl<'a> Recorder<'a> {
    pub(super) fn begin(binary: BinaryId, run: Context<'a>) -> Self {
        let (path, token) = (run.binaries[binary].record("failed"), fastrand::u64(..).to_string());
        let mut recorder = Self {
            binary,
            run,
            path,
            token,
            results: Vec::new(),
            has_noted_error: false,
            trouble: None,
        };
        recorder.append(&line(UNFINISHED, &recorder.token, recorder.planned()));
        recorder
    }

    fn planned(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.run.plan.selection.jobs_of(self.binary).map(|(_, instance)| instance.name())
    }

    fn append(&mut self, line: &str) {
        if self.trouble.is_none() {
            let append = |mut file: File| {
                file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(line.as_bytes()))
            };
            self.trouble = open(&self.path, true).and_then(append).err();
        }
    }

    fn rewrite(&self, summary: &Summary) -> io::Result<()> {
        let mut file = open(&self.path, false)?;
        let text = self.updated(&io::read_to_string(&file)?, summary);
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }

    /// The record without what this run has mended, and with what it leaves open.
    fn updated(&self, record: &str, summary: &Summary) -> String {
        let (interruptions, errors): (Vec<_>, Vec<_>) =
            summary.errors_of(self.binary).partition(|error| error.starts_with(INTERRUPTED));
        let mut others = lines(record).filter(|&(_, detail, _)| detail != self.token).peekable();
        let is_finished = self.results.len() == self.planned().count()
            && !self.results.iter().any(|(_, status)| matches!(status, Status::Blocked));
        let mut text = String::from_iter(
            errors.first().map(|error| line(ERROR, &one_line(error), self.planned())),
        );
        if others.peek().is_none() && is_finished {
            return text;
        }

        let mut statuses = HashMap::new();
        for (instance, status) in &self.results {
            // The pass of some doctests says nothing of the others.
            let names =
                [instance.name().to_owned()].into_iter().chain(instance.name_without_model());
            statuses.extend(names.map(|name| (name, (status, !instance.spec.is_filtered))));
        }
        for (reason, detail, names) in others {
            let is_settled = |name: &&str| match (reason, statuses.get(*name)) {
                (FAILED, Some((Status::Failed(_), _))) => true,
                (_, None | Some((_, false))) => false,
                (FAILED, Some((Status::Passed, _))) => true,
                (FAILED, Some((Status::Xfailed(devices), _))) => {
                    detail.is_empty() || detail == devices
                }
                (FAILED, _) => false,
                (ERROR, _) => interruptions.is_empty(),
                _ => true,
            };
            let mut names = names.filter(|name| !is_settled(name)).peekable();
            text.extend(names.peek().is_some().then(|| line(reason, detail, names)));
        }
        for (instance, status) in &self.results {
            if let Status::Failed(devices) = status {
                text += &line(FAILED, devices, [instance.name()]);
            }
        }
        let is_open =
            |name: &&str| statuses.get(*name).is_none_or(|it| matches!(it.0, Status::Blocked));
        text.extend((!is_finished).then(|| line(UNFINISHED, "", self.planned().filter(is_open))));
        text
    }
}

impl Reporter for Recorder<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        match event {
            Event::Finished(instance, result) => {
                let devices = || result.last.devices().join(",");
                let status = match result.last.outcome {
                    Outcome::Passed => Status::Passed,
                    Outcome::Xfailed { .. } => Status::Xfailed(devices()),
                    Outcome::Skipped { .. } if result.is_blocked => Status::Blocked,
                    Outcome::Skipped { .. } => Status::Skipped,
                    Outcome::Failed { .. } => {
                        self.append(&line(FAILED, &devices(), [instance.name()]));
                        Status::Failed(devices())
                    }
                };
                self.results.push((Arc::clone(instance), status));
            }
            Event::Problem(_, error)
                if !self.has_noted_error && !error.starts_with(INTERRUPTED) =>
            {
                self.has_noted_error = true;
                self.append(&line(ERROR, &one_line(error), self.planned()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Nobody has asked for this file, so a binary in a read-only place does without it. But a stale one must go.
    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        if let Some(error) = self.trouble.take().or_else(|| self.rewrite(summary).err())
            && fs::remove_file(&self.path).is_err()
            && self.path.exists()
            && !summary.passed()
        {
            let error = cannot_write(&self.path)(error);
            console.aside(&format!("warning: `--rerun-failed` will not know of this run: {error}"));
        }
        Ok(())
    }
}
