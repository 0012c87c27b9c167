//! Decides which flags a run passes on: to its journals, to the suggested command for rerunning a
//! test, and to the entries of a CTest export.

use std::collections::BTreeSet;
use std::path::Path;

use clap::CommandFactory;

use self::PassedTo::{Entry, Identity, IdentityOfWhole, Limit, Rerun};
use super::Flags;
use super::arguments::{is_hwtest_flag, variable_of};
use crate::text::shell_word;

/// Where a flag is passed on to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PassedTo {
    /// The run's identity in its journals. The flag selects tests, so journals that differ in it
    /// belong to different runs.
    Identity,
    /// Like `Identity`, except where nextest or CTest has passed the flag to pick a single test.
    IdentityOfWhole,
    /// The command that is suggested for rerunning a failed test.
    Rerun,
    /// The entries of a CTest export.
    Entry,
    /// Like `Entry`, but the flag's environment variable overrides it when `ctest` runs.
    Limit,
}

/// One element per occurrence of a flag: its value, or `None` for a switch.
type Occurrences = Vec<Option<String>>;

/// A flag, its destinations, and a function that extracts its occurrences.
type FlagRow = (&'static str, &'static [PassedTo], fn(&Flags) -> Occurrences);

/// The flags that are passed on. Do not reorder the identity flags: journals store them in this
/// order.
const TABLE: &[FlagRow] = &[
    ("--hw-classification", &[Identity], |it| each(&it.hw_classification)),
    ("--variant", &[Identity], |it| each(&it.variant)),
    ("--tag", &[Identity], |it| each(&it.tag)),
    ("--match", &[Identity], |it| each(&it.patterns)),
    ("--tier", &[Identity, Rerun, Entry], |it| each(&it.tier)),
    ("--skip", &[Identity], |it| each(&it.skip)),
    ("--bench", &[Identity], |it| switch(it.bench)),
    ("--exact", &[IdentityOfWhole], |it| switch(it.exact)),
    ("--exclude-should-panic", &[Identity], |it| switch(it.exclude_should_panic)),
    ("--ignored", &[IdentityOfWhole], |it| switch(it.ignored)),
    ("--include-ignored", &[Identity], |it| switch(it.include_ignored)),
    ("--include-ignored", &[Rerun, Entry], |it| switch(it.ignored || it.include_ignored)),
    ("--config", &[Rerun], |it| each(it.config.as_deref().map(absolute))),
    ("--machine", &[Rerun], |it| each(it.machine.as_deref().map(absolute))),
    ("--vendors", &[Rerun], |it| each(Some(it.vendors.join(",")).filter(|list| !list.is_empty()))),
    ("--timeout", &[Rerun, Limit], |it| {
        each(it.timeout.map(|it| humantime::format_duration(it.0)))
    }),
    ("--timeout-scale", &[Rerun, Limit], |it| each(it.timeout_scale.map(|scale| scale.0))),
    ("--wrap", &[Rerun, Entry], |it| each(&it.wrap)),
    ("--retries", &[Entry], |it| each(it.retries)),
    ("--repeat", &[Rerun], |it| each(it.repeat)),
    ("--lease-by-index", &[Rerun], |it| switch(it.lease_by_index)),
];

/// The flags that libtest accepts only after `-Z unstable-options`.
const UNSTABLE_IN_LIBTEST: [&str; 8] = [
    "ensure-time",
    "exclude-should-panic",
    "fail-fast",
    "force-run-in-process",
    "format",
    "report-time",
    "shuffle",
    "shuffle-seed",
];

fn each(values: impl IntoIterator<Item: ToString>) -> Occurrences {
    values.into_iter().map(|value| Some(value.to_string())).collect()
}

fn switch(is_on: bool) -> Occurrences {
    Vec::from_iter(is_on.then_some(None))
}

pub(super) fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or(path.into()).display().to_string()
}

fn rows(flags: &Flags, wanted: &[PassedTo]) -> impl Iterator<Item = (&'static str, Occurrences)> {
    let rows = TABLE.iter().filter(|(_, to, _)| to.iter().any(|to| wanted.contains(to)));
    rows.map(|&(flag, _, uses)| (flag, uses(flags)))
}

/// Returns the command-line arguments to pass on to this destination.
pub(super) fn arguments(flags: &Flags, to: PassedTo) -> Vec<String> {
    let mut words = Vec::new();
    for (flag, uses) in rows(flags, &[to]) {
        words.extend(uses.into_iter().flat_map(|value| [Some(flag.to_owned()), value]).flatten());
    }
    words
}

/// Returns the `--seed` arguments, or nothing for the default seed. This flag is not in `TABLE`,
/// because another run needs the number that `random` drew, and in a rerun each test has its own
/// seed.
pub(crate) fn seed_flag(run_seed: u64) -> Vec<String> {
    if run_seed == 0 { Vec::new() } else { vec!["--seed".into(), run_seed.to_string()] }
}

/// Returns the flags that selected the tests, shell-quoted and in a canonical order. `is_piece` is
/// set if nextest or CTest started this process for a single test.
pub(super) fn selection(flags: &Flags, is_piece: bool) -> Vec<String> {
    let word = |flag: &str, value: Option<String>| {
        value.map_or(flag.to_owned(), |value| format!("{flag} {}", shell_word(&value)))
    };
    rows(flags, if is_piece { &[Identity] } else { &[Identity, IdentityOfWhole] })
        .flat_map(|(flag, uses)| {
            BTreeSet::from_iter(uses.into_iter().map(|value| word(flag, value)))
        })
        .collect()
}

/// Returns, for each timeout flag, its environment variable and, if the flag was given, its
/// argument.
pub(super) fn limits(flags: &Flags) -> Vec<(String, Option<String>)> {
    let limit = |(flag, mut uses): (&str, Occurrences)| {
        (variable_of(flag), uses.pop().flatten().map(|value| format!("{flag}={value}")))
    };
    rows(flags, &[Limit]).map(limit).collect()
}

/// A flag that hwtest accepts and that stable libtest rejects.
pub struct Refused {
    pub flag: String,
    pub takes_value: bool,
    /// Whether libtest accepts the flag after `-Z unstable-options`.
    pub is_unstable: bool,
}

/// Returns the flags that libtest would reject, and that therefore must not reach the doctests.
pub fn refused_by_libtest() -> Vec<Refused> {
    let refused = |arg: &clap::Arg| {
        let long = arg.get_long()?;
        let (is_unstable, takes_value) =
            (UNSTABLE_IN_LIBTEST.contains(&long), arg.get_action().takes_values());
        (is_unstable || is_hwtest_flag(arg)).then(|| Refused {
            flag: format!("--{long}"),
            takes_value,
            is_unstable,
        })
    };
    Flags::command().get_arguments().filter_map(refused).collect()
}
