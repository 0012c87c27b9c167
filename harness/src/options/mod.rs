//! Flags over variables over `hwtest.toml`, resolved into a small struct for each stage. Nothing
//! here writes a file.

mod arguments;
mod config;
mod flags;
mod resolve;
mod stages;
mod values;

use std::io;
use std::path::PathBuf;
use std::str::FromStr;

#[cfg(feature = "cli")]
pub(crate) use self::arguments::own_flags;
pub(crate) use self::arguments::{UsageError, parse};
pub(crate) use self::config::{Config, Error as ConfigError, Override};
pub(crate) use self::flags::{Color, Denied, Fixture, Flags, Format, Isolation, Keep};
pub(crate) use self::resolve::Sources;
pub(crate) use self::stages::{
    BinaryOptions, CtestOptions, Failed, Ignoring, Limits, MachineOptions, Output, ReportOptions,
    RunOptions, SelectOptions, Single, Thresholds,
};
pub(crate) use self::values::{Limit, Scale, ShardFlag, Tags, Words};
use crate::environment::Changes;
use crate::model::Shard;

/// Names the leases that a test holds. It is set in every test, and so marks a nested run.
pub(crate) const HELD_LOCKS: &str = "HWTEST_HELD_LOCKS";

/// Lists the vendors whose devices are looked for. Probes and nested runs read it.
pub(crate) const VENDORS: &str = "HWTEST_VENDORS";

/// Names the program of the run that a test is in.
pub(crate) const PROGRAM: &str = "HWTEST_PROGRAM";

/// What holds for the whole run. Each binary also has its [`BinaryOptions`].
pub(crate) struct Options {
    pub(crate) action: Action,
    pub(crate) machine: MachineOptions,
    pub(crate) select: SelectOptions,
    pub(crate) run: RunOptions,
    pub(crate) report: ReportOptions,
    pub(crate) ctest: CtestOptions,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Run,
    List,
    /// List the tests that would skip on this machine.
    ListSkips,
    Explain,
    ShowConfig,
    CtestExport(PathBuf),
    /// Run the hooks of one entry of an export, with this file for their variables.
    CtestFixture(Fixture, PathBuf),
}

/// What the runner around us asks for.
#[derive(Default)]
pub(crate) struct Outer {
    /// It starts a process for each test, and ends one by signalling its process group. It knows
    /// no skip but that of a test which we list as ignored.
    pub(crate) process_per_test: bool,
    /// Its name for the run that this process is a part of.
    pub(crate) attempt: Option<String>,
    pub(crate) single: Option<Single>,
    /// Whether it is `cargo hwtest run`, whose own process has no tests.
    pub(crate) is_workspace: bool,
    pub(crate) filters: Vec<String>,
    pub(crate) shard: Shard,
    pub(crate) devices: Option<Vec<String>>,
    pub(crate) junit_file: Option<PathBuf>,
    pub(crate) temp_dir: Option<PathBuf>,
    /// Its variables that are meant for this run, and not for one that a test starts.
    pub(crate) variables: Vec<&'static str>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Variable(#[from] BadVariable),
    #[error("there is no tier `{name}` in {place}{nearest}")]
    Tier { name: String, place: String, nearest: String },
    #[error("cannot use the timings {}: {cause}", path.display())]
    Timings { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is `{value}`, but should be {expected}")]
pub(crate) struct BadVariable {
    name: &'static str,
    value: String,
    expected: &'static str,
}

/// The value of a variable, unless it is unset or empty.
pub(crate) fn number<T: FromStr>(
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, BadVariable> {
    number_in(&Changes::default(), name, expected)
}

/// The value that it has in a process with these changes.
fn number_in<T: FromStr>(
    env: &Changes,
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, BadVariable> {
    let parse = |value: String| value.parse().map_err(|_| BadVariable { name, value, expected });
    env.lookup(name).filter(|value| !value.is_empty()).map(parse).transpose()
}
