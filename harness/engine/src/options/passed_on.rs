//! The flags that a run passes on: to its journals, to the command that reruns a test, and to CTest's entries.

use std::collections::BTreeSet;
use std::path::Path;

use clap::CommandFactory;

use self::To::{Entry, Identity, IdentityOfWhole, Limit, Rerun};
use super::Flags;
use super::arguments::{is_ours, variable_of};
use crate::text::shell_word;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum To {
    /// It selects tests, so journals that differ in it are of different runs.
    Identity,
    /// The same, unless another runner has given it to pick one test.
    IdentityOfWhole,
    Rerun,
    Entry,
    /// CTest's entries, unless its variable is set when `ctest` runs.
    Limit,
}

/// Each time that a flag is given, with its value unless it is a switch.
type Uses = Vec<Option<String>>;

type Row = (&'static str, &'static [To], fn(&Flags) -> Uses);

/// Journals store the order of those in the identity.
const TABLE: &[Row] = &[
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

/// libtest has these too, but takes them only after `-Z unstable-options`.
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

fn each(values: impl IntoIterator<Item: ToString>) -> Uses {
    values.into_iter().map(|value| Some(value.to_string())).collect()
}

fn switch(is_on: bool) -> Uses {
    Vec::from_iter(is_on.then_some(None))
}

pub(super) fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or(path.into()).display().to_string()
}

fn rows(flags: &Flags, wanted: &[To]) -> impl Iterator<Item = (&'static str, Uses)> {
    let rows = TABLE.iter().filter(|(_, to, _)| to.iter().any(|to| wanted.contains(to)));
    rows.map(|&(flag, _, uses)| (flag, uses(flags)))
}

/// The arguments for another run.
pub(super) fn arguments(flags: &Flags, to: To) -> Vec<String> {
    let mut words = Vec::new();
    for (flag, uses) in rows(flags, &[to]) {
        words.extend(uses.into_iter().flat_map(|value| [Some(flag.to_owned()), value]).flatten());
    }
    words
}

/// `--seed` is not in the table, since another run needs the number that was drawn, and a rerun has one for each test.
pub(crate) fn seed_flag(run_seed: u64) -> Vec<String> {
    if run_seed == 0 { Vec::new() } else { vec!["--seed".into(), run_seed.to_string()] }
}

/// The flags that chose the tests, as a shell would take them, and in an order that does not depend on the user's.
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

/// Each limit's variable, and its argument if it is given.
pub(super) fn limits(flags: &Flags) -> Vec<(String, Option<String>)> {
    let limit = |(flag, mut uses): (&str, Uses)| {
        (variable_of(flag), uses.pop().flatten().map(|value| format!("{flag}={value}")))
    };
    rows(flags, &[Limit]).map(limit).collect()
}

pub struct Refused {
    pub flag: String,
    pub takes_value: bool,
    /// Whether libtest takes it after `-Z unstable-options`.
    pub is_unstable: bool,
}

/// The flags that must not reach the doctests.
pub fn refused_by_libtest() -> Vec<Refused> {
    let refused = |arg: &clap::Arg| {
        let long = arg.get_long()?;
        let (is_unstable, takes_value) =
            (UNSTABLE_IN_LIBTEST.contains(&long), arg.get_action().takes_values());
        (is_unstable || is_ours(arg)).then(|| Refused {
            flag: format!("--{long}"),
            takes_value,
            is_unstable,
        })
    };
    Flags::command().get_arguments().filter_map(refused).collect()
}
