//! Resolves flags, environment variables and `hwtest.toml`, in that order of precedence, into a
//! small struct of options for each stage of the run. Nothing here writes a file.

mod arguments;
mod config;
mod flags;
mod mode;
mod passed_on;
mod resolve;
mod stages;
mod values;

use std::io;
use std::path::PathBuf;
use std::str::FromStr;

pub(crate) use self::arguments::parse_without_variables;
pub use self::arguments::{UsageError, parse};
pub(crate) use self::config::Rule;
pub use self::config::{Config, Error as ConfigError, Roots};
pub(crate) use self::flags::Isolation;
pub use self::flags::{Color, Denied, Fixture, Flags, Format, Keep};
pub(crate) use self::mode::{BlindCoverageTool, InProcessReason, Mode};
pub(crate) use self::passed_on::seed_flag;
pub use self::passed_on::{Refused, refused_by_libtest};
pub use self::resolve::OptionSources;
pub use self::stages::{
    BinaryOptions, Limits, MachineOptions, OutputMode, ReportOptions, Requirement, RerunSource,
    RunOptions, SelectOptions,
};
pub(crate) use self::stages::{
    CoverageScope, CtestOptions, Ignoring, InProcessOptions, Thresholds, names_whole_job,
};
pub(crate) use self::values::Limit;
pub use self::values::{CommandWords, ShardFlag, Tags};
use crate::environment::Changes;
use crate::model::{Scale, Shard};

/// The environment variable that lists the leases which a test holds. It is set for every test, so
/// it also tells a run that a test has started it.
pub(crate) const HELD_LOCKS: &str = "HWTEST_HELD_LOCKS";

/// The environment variable for the directory in which all runs on a machine coordinate their
/// leases and locks.
pub(crate) const LOCK_DIR: &str = "HWTEST_LOCK_DIR";

/// The environment variable that passes `--vendors` on to probes and nested runs.
pub(crate) const VENDORS: &str = "HWTEST_VENDORS";

/// The environment variable for the file to which a process with LLVM coverage instrumentation
/// writes its counters when it exits.
pub(crate) const PROFILE_VARIABLE: &str = "LLVM_PROFILE_FILE";

/// The environment variable that tells a test the program of the run that it is part of.
pub(crate) const PROGRAM: &str = "HWTEST_PROGRAM";

/// The options for the whole run. Each binary also has its own [`BinaryOptions`].
pub struct Options {
    pub action: Action,
    pub machine: MachineOptions,
    pub select: SelectOptions,
    pub run: RunOptions,
    pub report: ReportOptions,
    pub(crate) ctest: CtestOptions,
}

/// What this invocation has been asked to do.
#[derive(Debug, PartialEq)]
pub enum Action {
    Run,
    List,
    /// List the tests that would skip on this machine.
    ListSkips,
    Explain,
    ShowConfig,
    CtestExport(PathBuf),
    /// Run the set-up or clean-up hooks as a fixture of a CTest export. The path is the file that
    /// stores the environment variables which the hooks set.
    CtestFixture(Fixture, PathBuf),
}

/// What an outer runner, such as nextest, Bazel, Slurm or an IDE, asks of this run.
#[derive(Default)]
pub struct OuterRunner {
    pub(crate) mode: Mode,
    /// The outer runner's id for the run that this process is part of.
    pub attempt: Option<String>,
    /// Whether the outer runner is rust-analyzer, which wants one result per test function.
    pub(crate) is_rust_analyzer: bool,
    pub filters: Vec<String>,
    pub shard: Shard,
    /// The ids or indices of the devices that the outer runner has assigned to this run.
    pub devices: Option<Vec<String>>,
    pub(crate) junit_file: Option<PathBuf>,
    pub(crate) temp_dir: Option<PathBuf>,
    /// The outer runner's environment variables that are meant only for this run. They are removed
    /// for tests, so that a nested run does not obey them.
    pub variables: Vec<&'static str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Variable(#[from] BadVariable),
    #[error("there is no tier `{name}` in {place}{nearest}")]
    Tier { name: String, place: String, nearest: String },
    #[error("cannot use the --timings file {}: {cause}", path.display())]
    Timings { path: PathBuf, cause: io::Error },
}

/// An environment variable whose value cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("{name} is `{value}`, but should be {expected}")]
pub struct BadVariable {
    name: &'static str,
    value: String,
    expected: &'static str,
}

/// Parses an environment variable. Returns `None` if it is unset or empty. `expected` describes a
/// valid value, for the error message.
pub fn number<T: FromStr>(
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, BadVariable> {
    number_in(&Changes::default(), name, expected)
}

/// Like [`number`], but for this process's environment with the changes in `env` applied.
fn number_in<T: FromStr>(
    env: &Changes,
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, BadVariable> {
    let parse = |value: String| value.parse().map_err(|_| BadVariable { name, value, expected });
    env.lookup(name).filter(|value| !value.is_empty()).map(parse).transpose()
}
