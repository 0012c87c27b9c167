//! Tests that vanish. Without libtest, the compiler silently drops a function under the built-in
//! `#[test]`, which is what `#[tokio::test]` and `#[test_case]` emit. Nothing of it is left in the
//! binary, so this reads the sources that cargo lists beside it.

pub(crate) mod cfg;
mod scan;
mod tokens;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub(crate) use self::scan::{Build, suspects};
#[cfg(feature = "cli")]
pub(crate) use self::tokens::Tokens;
use crate::model::{Binary, Manifest};

/// Reads the sources while the tests run.
pub(crate) struct Search {
    thread: Option<JoinHandle<Option<Vec<String>>>>,
    denied: bool,
}

pub(crate) enum Findings {
    Warnings(Vec<String>),
    Errors(Vec<String>),
}

impl Search {
    /// With `denied`, a lost test fails the run.
    pub(crate) fn start(manifest: &Arc<Manifest>, wanted: bool, denied: bool) -> Self {
        let manifest = Arc::clone(manifest);
        let start = || thread::Builder::new().spawn(move || lost_tests(&manifest)).ok();
        Self { thread: (wanted || denied).then(start).flatten(), denied }
    }

    pub(crate) fn finish(self) -> Findings {
        let lost = self.thread.and_then(|thread| thread.join().ok()?);
        if !self.denied {
            return Findings::Warnings(lost.unwrap_or_default());
        }
        let unread = "`--deny lost` needs the sources, and cargo's .d file beside the binary";
        Findings::Errors(lost.unwrap_or_else(|| vec![unread.to_owned()]))
    }
}

/// A line for each, or `None` if the sources cannot be found.
fn lost_tests(manifest: &Manifest) -> Option<Vec<String>> {
    let Binary { directory, root: root_file, cfg, .. } = &manifest.binary;
    let cfg: Option<Vec<&str>> = cfg.as_ref().map(|cfg| cfg.iter().map(String::as_str).collect());
    let listing = fs::read_to_string(std::env::current_exe().ok()?.with_extension("d")).ok()?;
    // The paths are relative to the workspace, which is at or above the package.
    let root = directory.as_ref()?.ancestors().find(|root| root.join(root_file).exists())?;
    let read = |file: PathBuf| Some((fs::read_to_string(root.join(&file)).ok()?, file));
    let sources: Vec<_> = sources(&listing).filter_map(read).collect();
    let build = Build {
        includes: &|predicate| cfg::holds(predicate, cfg.as_deref()) == Some(true),
        has_macro_use: sources.iter().any(|(text, _)| scan::has_macro_use(text)),
    };
    let mut registered = None;
    let mut lost = Vec::new();
    for (text, file) in &sources {
        for suspect in suspects(text, &build) {
            if !registered
                .get_or_insert_with(|| places(manifest))
                .contains(&(&**file, suspect.line))
            {
                lost.push(suspect.warning(file));
            }
        }
    }
    Some(lost)
}

fn places(manifest: &Manifest) -> HashSet<(&Path, usize)> {
    manifest
        .tests
        .iter()
        .map(|test| (Path::new(&*test.place.file), test.place.line as usize))
        .collect()
}

/// A Makefile from rustc, in which each source has a rule of its own.
fn sources(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|path| path.ends_with(".rs"));
    rules.map(|path| path.replace("\\ ", " ").into())
}
