//! `--logfile`: writes a line for each test to a file, in libtest's format.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::{Console, Reporter, cannot_write};
use crate::model::{Event, Failure, Outcome};
use crate::options::ReportOptions;

pub(super) struct Logfile<'a> {
    file: File,
    path: &'a Path,
    options: &'a ReportOptions,
}

impl<'a> Logfile<'a> {
    pub(super) fn create(path: &'a Path, options: &'a ReportOptions) -> io::Result<Self> {
        let file = File::create(path).map_err(cannot_write(path))?;
        Ok(Self { file, path, options })
    }

    pub(super) fn line(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(format!("{line}\n").as_bytes()).map_err(cannot_write(self.path))
    }
}

impl Reporter for Logfile<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let Event::Finished(instance, result) = event else { return Ok(()) };
        let word = match result.last.outcome {
            Outcome::Passed | Outcome::Xfailed { .. } => "ok",
            Outcome::Skipped { .. } => "ignored",
            Outcome::Failed { cause: Failure::Slow, .. } => "failed (time limit exceeded)",
            Outcome::Failed { .. } => "failed",
        };
        let message =
            result.last.outcome.message().map(|text| format!(": {text}")).unwrap_or_default();
        let ran = result.last.ran.as_ref().filter(|_| self.options.thresholds.is_some());
        let time = ran.map(|ran| format!(" <{:.3}s>", ran.seconds)).unwrap_or_default();
        self.line(&format!("{word}{message} {}{time}", self.options.label(instance)))
    }
}
