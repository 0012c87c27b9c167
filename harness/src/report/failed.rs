//! The record behind `--rerun-failed`: a file beside the binary, with a name on each line. A test
//! leaves it when it passes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::PathBuf;

use super::{Console, Reporter};
use crate::model::{Event, Outcome};

pub(crate) struct LastFailures(HashSet<String>);

fn path() -> io::Result<PathBuf> {
    let mut path = std::env::current_exe()?;
    path.as_mut_os_string().push(".hwtest-failed");
    Ok(path)
}

impl LastFailures {
    pub(crate) fn read() -> io::Result<HashSet<String>> {
        match fs::read_to_string(path()?) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashSet::new()),
            text => Ok(text?.lines().map(str::to_owned).collect()),
        }
    }

    pub(super) fn recorder() -> Self {
        Self(Self::read().unwrap_or_default())
    }
}

/// Under a lock, since nextest and CTest run many processes of one binary.
fn update(name: &str, failed: bool) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path()?)?;
    file.lock()?;
    if failed {
        return file.write_all(format!("{name}\n").as_bytes());
    }
    let mut text = String::new();
    file.rewind()?;
    file.read_to_string(&mut text)?;
    let others: String =
        text.split_inclusive('\n').filter(|line| line.trim_end_matches('\n') != name).collect();
    file.set_len(0)?;
    file.write_all(others.as_bytes())
}

impl Reporter for LastFailures {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let Event::Finished(instance, result) = event else { return Ok(()) };
        let changed = match result.last.outcome {
            Outcome::Failed { .. } => self.0.insert(instance.name().to_owned()),
            Outcome::Skipped { .. } => false,
            _ => !self.0.is_empty() && self.0.remove(instance.name()),
        };
        if changed {
            // Nobody asked for this file, so a binary in a read-only place does without it.
            let _ = update(instance.name(), result.last.outcome.is_failure());
        }
        Ok(())
    }
}
