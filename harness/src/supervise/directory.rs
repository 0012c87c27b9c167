//! The end of a test's directories. The supervisor removes them, so a crash cannot leak one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use regex::Regex;

use crate::model::Text;
use crate::protocol::Directories;
use crate::text::wildcard;

/// Removes what is not to be kept, and gives the path if anything is left.
pub(super) fn clean_up(made: Directories, keep: bool, preserve: &[Text]) -> Option<PathBuf> {
    // What cannot be removed stays, and the test's path is shown.
    let _ = prune(&made.scratch, &[]);
    if !keep {
        let components =
            |path: &Text| path.split('/').filter(|&part| part != ".").map(wildcard).collect();
        let patterns: Vec<Vec<Regex>> = preserve.iter().map(components).collect();
        let _ = prune(&made.test, &patterns.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }
    made.test.symlink_metadata().is_ok().then_some(made.test)
}

/// Removes `path` except for what `kept`, relative to it, names. Links are removed, not followed.
fn prune(path: &Path, kept: &[&[Regex]]) -> io::Result<()> {
    if kept.iter().any(|rest| rest.is_empty()) {
        return Ok(());
    }
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    if kept.is_empty() {
        return fs::remove_dir_all(path);
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let within = kept.iter().filter(|pattern| pattern[0].is_match(&name)).map(|p| &p[1..]);
        prune(&entry.path(), &within.collect::<Vec<_>>())?;
    }
    match fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        other => other,
    }
}
