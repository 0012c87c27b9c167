//! The record that `--rerun-failed` reads: a file beside the binary that lists the tests that
//! failed or did not finish.
//!
//! A run adds all its tests to the record before it starts, and removes the good ones at its end.
//! So a run that is killed leaves too many tests in the record, and never too few.

mod lines;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use self::lines::{Finished, RecordUpdate, Status};
use super::{Console, ReportContext, Reporter, Summary, cannot_write};
use crate::model::{Binary, BinaryId, Event, Outcome};
use crate::plan::Rerun;

/// Opens and locks the record. nextest and CTest run many processes of one binary at once.
fn open(path: &Path, create: bool) -> io::Result<File> {
    let file = File::options().read(true).write(true).create(create).truncate(false).open(path)?;
    file.lock().map(|()| file)
}

/// Returns what the binary's record says must run again, or `None` if there is no record.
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

/// The reporter that keeps one binary's record up to date.
pub(super) struct RecordWriter<'a> {
    binary: BinaryId,
    run: RecordUpdate<'a>,
    path: PathBuf,
    /// The first error from writing the record. No more is written after it.
    write_error: Option<io::Error>,
}

impl<'a> RecordWriter<'a> {
    pub(super) fn begin(
        binary: BinaryId,
        ReportContext { binaries, plan, .. }: ReportContext<'a>,
    ) -> Self {
        let run = RecordUpdate::new(
            plan.selection.jobs_of(binary).map(|(_, instance)| instance.name()).collect(),
        );
        let mut recorder =
            Self { binary, run, path: binaries[binary].record("failed"), write_error: None };
        recorder.append(Some(recorder.run.note_start()));
        recorder
    }

    fn append(&mut self, line: Option<String>) {
        if let (Some(line), None) = (line, &self.write_error) {
            let append = |mut file: File| {
                file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(line.as_bytes()))
            };
            self.write_error = open(&self.path, true).and_then(append).err();
        }
    }

    fn rewrite(&self) -> io::Result<()> {
        let mut file = open(&self.path, false)?;
        let text = self.run.apply_to(&io::read_to_string(&file)?);
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }
}

impl Reporter for RecordWriter<'_> {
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

    /// Rewrites the record. The user did not ask for this file, so a write error, as in a read-only
    /// directory, does not fail the run. But the outdated record must be removed.
    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        summary.errors_of(self.binary).for_each(|error| drop(self.run.note_error(error)));
        if let Some(error) = self.write_error.take().or_else(|| self.rewrite().err())
            && fs::remove_file(&self.path).is_err()
            && self.path.exists()
            && !summary.passed()
        {
            let error = cannot_write(&self.path)(error);
            console.write_error_line(&format!(
                "warning: `--rerun-failed` will not know of this run: {error}"
            ));
        }
        Ok(())
    }
}
