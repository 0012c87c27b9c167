//! A test's directory. The supervisor makes and removes it, so a crash cannot leak it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use regex::Regex;
use tempfile::TempDir;

use crate::cli::Keep;
use crate::environment::setting;
use crate::text::{file_stem, wildcard};

pub(super) fn create(test: &str) -> io::Result<TempDir> {
    let parent = setting("TEST_TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
    if parent.to_str().is_none() {
        return Err(io::Error::other(format!("the name of {} is not UTF-8", parent.display())));
    }
    tempfile::Builder::new().prefix(&format!("hwtest-{}-", file_stem(test))).tempdir_in(parent)
}

/// Removes what is not to be kept, and gives the path if anything is left.
pub(super) fn clean_up(
    directory: TempDir,
    keep: Keep,
    failed: bool,
    preserve: &[&str],
) -> Option<PathBuf> {
    let path = directory.keep();
    if keep == Keep::Never || (keep == Keep::Failed && !failed) {
        let components =
            |path: &&str| path.split('/').filter(|&part| part != ".").map(wildcard).collect();
        let patterns: Vec<Vec<Regex>> = preserve.iter().map(components).collect();
        // What cannot be removed stays, and its path is shown.
        let _ = prune(&path, &patterns.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }
    path.symlink_metadata().is_ok().then_some(path)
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
