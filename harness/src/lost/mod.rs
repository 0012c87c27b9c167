//! Tests that vanish. Without libtest, the compiler silently drops a function under the built-in
//! `#[test]`, which is what `#[tokio::test]` and `#[test_case]` emit. Nothing of it is left in the
//! binary, so this reads the sources that cargo lists beside it.

pub(crate) mod cfg;
mod scan;
mod tokens;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

pub(crate) use self::scan::{Build, suspects};
#[cfg(feature = "cli")]
pub(crate) use self::tokens::Tokens;
use crate::cli::Denied;
use crate::plan::Plan;
use crate::registry::{TESTS, Target};
use crate::settings::Settings;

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
    pub(crate) fn start(plan: &Plan, settings: &Settings) -> Self {
        let (target, denied) = (settings.target, settings.denies(Denied::Lost));
        // Whoever names a test that is there has lost none; and nextest and CTest name each in turn.
        let wanted = denied || !settings.flags.exact || plan.courses.is_empty();
        let start = || thread::Builder::new().spawn(move || lost_tests(&target)).ok();
        Self { thread: wanted.then(start).flatten(), denied }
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
fn lost_tests(target: &Target) -> Option<Vec<String>> {
    let listing = fs::read_to_string(std::env::current_exe().ok()?.with_extension("d")).ok()?;
    // The paths are relative to the workspace, which is at or above the package.
    let package = target.directory()?;
    let root = package.ancestors().find(|root| root.join(target.file).exists())?;
    let read = |file: PathBuf| Some((fs::read_to_string(root.join(&file)).ok()?, file));
    let sources: Vec<_> = sources(&listing).filter_map(read).collect();
    let build = Build {
        includes: &|predicate| cfg::holds(predicate, target.cfg) == Some(true),
        has_macro_use: sources.iter().any(|(text, _)| scan::has_macro_use(text)),
    };
    let mut registered = None;
    let mut lost = Vec::new();
    for (text, file) in &sources {
        for suspect in suspects(text, &build) {
            if !registered.get_or_insert_with(places).contains(&(&**file, suspect.line)) {
                lost.push(suspect.warning(file));
            }
        }
    }
    Some(lost)
}

fn places() -> HashSet<(&'static Path, usize)> {
    TESTS.iter().map(|test| (Path::new(test.place.file), test.place.line as usize)).collect()
}

/// A Makefile from rustc, in which each source has a rule of its own.
fn sources(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|path| path.ends_with(".rs"));
    rules.map(|path| path.replace("\\ ", " ").into())
}
