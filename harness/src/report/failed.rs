//! The record behind `--rerun-failed`: a file beside the binary, with a name on each line. A test
//! leaves it when it passes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use super::{Console, Reporter, Summary};
use crate::model::{Event, Outcome};

pub(crate) struct LastFailures {
    recorded: HashSet<String>,
    /// They leave the file together, at the end, as each would cost a copy of it.
    mended: HashSet<String>,
}

fn path() -> io::Result<PathBuf> {
    let mut path = crate::program::path()?;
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
        Self { recorded: Self::read().unwrap_or_default(), mended: HashSet::new() }
    }
}

/// Under a lock, since nextest and CTest run many processes of one binary.
fn open() -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).open(path()?)?;
    file.lock().map(|()| file)
}

fn remove(names: &HashSet<String>) -> io::Result<()> {
    let mut file = open()?;
    let text = io::read_to_string(&file)?;
    let others: String = text
        .split_inclusive('\n')
        .filter(|line| !names.contains(line.trim_end_matches('\n')))
        .collect();
    file.set_len(0)?;
    file.write_all(others.as_bytes())
}

// Nobody asked for this file, so a binary in a read-only place does without it.
impl Reporter for LastFailures {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let Event::Finished(instance, result) = event else { return Ok(()) };
        match result.last.outcome {
            Outcome::Failed { .. } if !self.recorded.contains(instance.name()) => {
                let line = format!("{}\n", instance.name());
                let _ = open().and_then(|mut file| file.write_all(line.as_bytes()));
            }
            Outcome::Passed | Outcome::Xfailed { .. } if !self.recorded.is_empty() => {
                self.mended.extend(self.recorded.take(instance.name()));
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        if !self.mended.is_empty() {
            let _ = remove(&self.mended);
        }
        Ok(())
    }
}
