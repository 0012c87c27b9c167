//! Counts the workers that tests have used up without failing. Each costs a start, and all that it had warmed up.

use std::collections::BTreeMap;

use crate::sys::Change;
use crate::text::{count, some_of};

/// Fewer are not worth a line.
const LEAST_SHOWN: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Change(Change),
    /// A test has met a lock that an earlier one had poisoned by its `skip!`. Its failure does not count, so even one is shown.
    Poison,
}

/// The names of the tests, for each cause.
#[derive(Default)]
pub(super) struct Replacements(BTreeMap<Cause, Vec<String>>);

impl Replacements {
    pub(super) fn add(&mut self, cause: Cause, test: &str) {
        self.0.entry(cause).or_default().push(test.to_owned());
    }

    /// For the summary: how often, why, and the cure.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter(|&(cause, tests)| tests.len() >= LEAST_SHOWN || *cause == Cause::Poison)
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

fn explain(cause: &Cause) -> (String, &'static str) {
    const RESTORE: &str = "restore it before the test ends";
    let Cause::Change(change) = cause else {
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
