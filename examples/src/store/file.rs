//! A store in one file: a log of JSON pairs, under a file lock.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Store;

pub struct FileStore {
    path: PathBuf,
}

impl FileStore {
    /// Opens and locks the log. Returns the locked file and the latest value of `key`.
    fn look_up(&self, key: &str) -> io::Result<(File, Option<String>)> {
        let log = File::options().read(true).append(true).open(&self.path)?;
        log.lock()?;
        let mut last = None;
        for line in io::read_to_string(&log)?.lines() {
            let (name, value): (String, String) = serde_json::from_str(line)?;
            last = if name == key { Some(value) } else { last };
        }
        Ok((log, last))
    }
}

impl Store for FileStore {
    fn create(directory: &Path) -> io::Result<Self> {
        let path = directory.join("store.log");
        File::create_new(&path).map(|_| Self { path })
    }

    fn connect(&self) -> io::Result<Self> {
        Ok(Self { path: self.path.clone() })
    }

    fn get(&mut self, key: &str) -> io::Result<Option<String>> {
        Ok(self.look_up(key)?.1)
    }

    fn compare_and_set(
        &mut self,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> io::Result<bool> {
        let (mut log, current) = self.look_up(key)?;
        let matches = current.as_deref() == expected;
        if matches {
            writeln!(log, "{}", serde_json::to_string(&(key, value))?)?;
        }
        Ok(matches)
    }
}
