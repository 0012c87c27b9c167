//! The record behind `--rerun-failed`: a file beside the binary that lists the tests without a good result.
//!
//! A run lists all its tests there before it starts, and takes them off at its end. So a run that is killed leaves
//! too many tests in the record, and never too few.

mod lines;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use self::lines::{Finished, Run, Status};
use super::{Console, Context, Reporter, Summary, cannot_write};
use crate::model::{Binary, BinaryId, Event, Outcome};
use crate::plan::Rerun;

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
    Ok(Some(lines::rerun(&text)))
}

pub(super) struct Recorder<'a> {
    binary: BinaryId,
    run: Run<'a>,
    path: PathBuf,
    /// Why the record cannot be kept.
    trouble: Option<io::Error>,
}

impl<'a> Recorder<'a> {
    pub(super) fn begin(binary: BinaryId, Context { binaries, plan, .. }: Context<'a>) -> Self {
        let run =
            Run::new(plan.selection.jobs_of(binary).map(|(_, instance)| instance.name()).collect());
        let mut recorder =
            Self { binary, run, path: binaries[binary].record("failed"), trouble: None };
        recorder.append(Some(recorder.run.note_start()));
        recorder
    }

    fn append(&mut self, line: Option<String>) {
        if let (Some(line), None) = (line, &self.trouble) {
            let append = |mut file: File| {
                file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(line.as_bytes()))
            };
            self.trouble = open(&self.path, true).and_then(append).err();
        }
    }

    fn rewrite(&self) -> io::Result<()> {
        let mut file = open(&self.path, false)?;
        let text = self.run.enter_into(&io::read_to_string(&file)?);
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }
}

impl Reporter for Recorder<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let line = match event {
            Event::Finished(instance, result) => self.run.note_result(Finished {
                name: instance.id.name.clone(),
                each_of: instance.name_without_model(),
                is_filtered: instance.spec.is_filtered,
                material: result.last.material(),
                status: match result.last.outcome {
                    Outcome::Passed => Status::Passed,
                    Outcome::Xfailed { .. } => Status::Xfailed(result.last.devices().join(",")),
                    Outcome::Failed { .. } => Status::Failed(result.last.devices().join(",")),
                    Outcome::Skipped { .. } if result.is_blocked => Status::Blocked,
                    Outcome::Skipped { .. } => Status::Skipped,
                },
            }),
            Event::Problem(_, error) => self.run.note_error(error),
            _ => None,
        };
        self.append(line);
        Ok(())
    }

    /// Nobody has asked for this file, so a binary in a read-only place does without it. But a stale one must go.
    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        summary.errors_of(self.binary).for_each(|error| drop(self.run.note_error(error)));
        if let Some(error) = self.trouble.take().or_else(|| self.rewrite().err())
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
