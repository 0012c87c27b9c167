//! Stores how long each test last took, in a file beside the binary. The times only help to order
//! the next run, so errors in reading or writing the file are ignored.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::{Console, Reporter, Summary};
use crate::json;
use crate::model::{Binary, Event};

pub(crate) struct LastTimes {
    path: PathBuf,
    seconds: BTreeMap<String, f64>,
}

impl LastTimes {
    pub(super) fn recorder(binary: &Binary) -> Self {
        Self { path: binary.record("times"), seconds: BTreeMap::new() }
    }

    /// Returns the stored durations in seconds, by test name.
    pub(crate) fn read(binary: &Binary) -> BTreeMap<String, f64> {
        Self::recorder(binary).stored()
    }

    fn stored(&self) -> BTreeMap<String, f64> {
        json::read(&self.path).unwrap_or_default()
    }
}

impl Reporter for LastTimes {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        if let Event::Finished(instance, result) = event
            && let Some(ran) = &result.last.ran
        {
            self.seconds.insert(instance.name().to_owned(), ran.seconds);
        }
        Ok(())
    }

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        if !self.seconds.is_empty() {
            let mut all = self.stored();
            all.append(&mut self.seconds);
            let _ = json::write(&self.path, &all);
        }
        Ok(())
    }
}
