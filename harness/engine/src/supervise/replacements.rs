//! Counts the workers that had to be replaced although no test failed, for a remark in the summary.
//! Each replacement costs a process start and loses warm state, such as a GPU context.

use std::collections::BTreeMap;

use crate::sys::Change;
use crate::text::{count, some_of};

/// A cause with fewer replacements than this is left out of the summary.
const LEAST_SHOWN: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ReplacementCause {
    /// A test changed the state of its process, such as the working directory.
    Change(Change),
    /// A test found a lock that an earlier test's `skip!` had poisoned. The test's failure is
    /// discarded, so even a single case is shown.
    Poison,
}

/// The names of the tests, for each cause.
#[derive(Default)]
pub(super) struct Replacements(BTreeMap<ReplacementCause, Vec<String>>);

impl Replacements {
    pub(super) fn add(&mut self, cause: ReplacementCause, test: &str) {
        self.0.entry(cause).or_default().push(test.to_owned());
    }

    /// Returns one summary line per cause: how often it happened, in which tests, and how to fix
    /// it.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter(|&(cause, tests)| {
                tests.len() >= LEAST_SHOWN || *cause == ReplacementCause::Poison
            })
            .map(|(cause, tests)| {
                let (what, cure) = explain(cause);
                format!(
                    "{} replaced after a test {what} ({}); {cure}",
                    count(tests.len(), "worker"),
                    some_of(tests)
                )
            })
    }
}

/// Returns what the test did, and advice on how to fix it.
fn explain(cause: &ReplacementCause) -> (String, &'static str) {
    const RESTORE: &str = "restore it before the test ends";
    let ReplacementCause::Change(change) = cause else {
        return (
            "met a lock that `skip!` had poisoned".into(),
            "skip before taking a lock, and outside the initializer of a static",
        );
    };
    match change {
        Change::Variable(name) => (
            format!("changed the variable {name}"),
            "give it that value under `[env]` in hwtest.toml or with `#[env]`, or restore it",
        ),
        Change::Signal(name) => {
            (format!("ignored or reset {name}"), "restore it, or give it a handler")
        }
        Change::Directory => ("changed the working directory".into(), RESTORE),
        Change::Descriptor => ("changed standard input, output or error".into(), RESTORE),
        Change::Limit => ("lowered a resource limit".into(), RESTORE),
        Change::Umask => ("changed the umask".into(), RESTORE),
        Change::User => ("changed the user".into(), RESTORE),
        Change::Alarm => ("left an alarm set".into(), "cancel it before the test ends"),
        Change::ChildProcess => (
            "left a child process".into(),
            "wait for it, or start a process that should stay in `#[run_setup]`",
        ),
    }
}
