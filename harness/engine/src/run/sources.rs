//! Applies the results of scanning the sources to a run: reports lost tests, and serializes the
//! tests that use a static lock.

use std::collections::HashSet;
use std::path::Path;

use super::Run;
use crate::model::{BinaryId, Turns};
use crate::options::Denied;
use crate::plan::{Plan, Selection};
use crate::sources::{self, lost};
use crate::supervise::Suite;
use crate::text::{count, some_of};

/// A message for each lost test, which says where the test is and how to get it back.
#[derive(Default)]
pub(super) struct Lost {
    pub(super) errors: Vec<(BinaryId, String)>,
    /// The lost tests of binaries whose `hwtest.toml` has `allow-lost-tests`.
    pub(super) warnings: Vec<String>,
}

impl Run<'_> {
    /// Scans all binaries' sources for tests that the compiler dropped.
    pub(super) fn lost_tests(&self) -> Lost {
        let is_denied = self.options.report.deny.contains(&Denied::Lost);
        let mut lost = Lost::default();
        for (binary, Suite { manifest, options, .. }) in self.suites.entries() {
            let found = lost::lost_tests(manifest).unwrap_or_else(|| {
                let program = manifest.binary.program.display();
                Vec::from_iter(is_denied.then(|| {
                    format!("`--deny lost` needs the sources, and cargo's .d file beside the binary {program}")
                }))
            });
            match options.config.allow_lost_tests && !is_denied {
                true => lost.warnings.extend(found),
                false => lost.errors.extend(found.into_iter().map(|line| (binary, line))),
            }
        }
        lost
    }

    /// Decides which tests must take turns in one worker, and returns the static locks found in the
    /// sources.
    pub(super) fn find_static_locks(&mut self, selection: &Selection) -> Vec<String> {
        let mut found = Vec::new();
        for (binary, Suite { manifest, options, .. }) in
            self.suites.ids().zip(self.suites.iter_mut())
        {
            // Skip the scan if no two tests can overlap. nextest and CTest start the binary once
            // per test, and would pay for the scan each time.
            if self.options.run.threads == 1 || selection.jobs_of(binary).nth(1).is_none() {
                options.turns = Turns::default();
            } else if options.config.static_locks.are_searched_for()
                && let Some(users) = sources::lock_users(&manifest.binary)
                && !users.locks.is_empty()
            {
                let files =
                    HashSet::<&str>::from_iter(manifest.tests.iter().map(|it| &*it.place.file));
                let has_tests = |path: &Path| files.iter().any(|file| Path::new(file) == path);
                options.turns.add(users.turns(has_tests));
                found.extend(users.locks);
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Returns a note for the user if several tests take turns. `locks` are the static locks found in
/// the sources.
pub(super) fn note_on_turns(plan: &Plan, locks: &[String]) -> Option<String> {
    let jobs = plan.jobs.ids().filter_map(|job| plan.job(job));
    let tests = jobs.filter(|job| plan.groups[job.group].takes_turns).count();
    let why = match locks {
        [] => "as `[static-locks]` in hwtest.toml says".into(),
        _ => format!(
            "for the static lock{} {}; `[static-locks]` in hwtest.toml can change that",
            if locks.len() > 1 { "s" } else { "" },
            some_of(locks)
        ),
    };
    (tests > 1).then(|| format!("{} take turns in one worker, {why}", count(tests, "test")))
}
