//! Flags over variables over `hwtest.toml`, resolved into a small struct for each stage. Nothing
//! here writes a file.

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
pub(crate) use self::mode::{Blind, Mode, Single};
pub(crate) use self::passed_on::seed_flag;
pub use self::passed_on::{Refused, refused_by_libtest};
pub use self::resolve::Sources;
pub use self::stages::{
    BinaryOptions, Failed, Limits, MachineOptions, Output, ReportOptions, Requirement, RunOptions,
    SelectOptions,
};
pub(crate) use self::stages::{
    Coverage, CtestOptions, Ignoring, InProcessOptions, Thresholds, names_whole_job,
};
pub(crate) use self::values::Limit;
pub use self::values::{ShardFlag, Tags, Words};
use crate::environment::Changes;
use crate::model::{Scale, Shard};

/// Names the leases that a test holds. It is set in every test, and so marks a nested run.
pub(crate) const HELD_LOCKS: &str = "HWTEST_HELD_LOCKS";

/// Names the directory through which the runs on a machine share leases and locks.
pub(crate) const LOCK_DIR: &str = "HWTEST_LOCK_DIR";

/// Lists the vendors whose devices are looked for. Probes and nested runs read it.
pub(crate) const VENDORS: &str = "HWTEST_VENDORS";

/// Names the file to which a process that is built for LLVM's coverage writes its counts, as it exits.
pub(crate) const PROFILE_VARIABLE: &str = "LLVM_PROFILE_FILE";

/// Names the program of the run that a test is in.
pub(crate) const PROGRAM: &str = "HWTEST_PROGRAM";

/// What holds for the whole run. Each binary also has its [`BinaryOptions`].
pub struct Options {
    pub action: Action,
    pub machine: MachineOptions,
    pub select: SelectOptions,
    pub run: RunOptions,
    pub report: ReportOptions,
    pub(crate) ctest: CtestOptions,
}

#[derive(Debug, PartialEq)]
pub enum Action {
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
pub struct Outer {
    pub(crate) mode: Mode,
    /// Its name for the run that this process is a part of.
    pub attempt: Option<String>,
    /// Whether it is rust-analyzer, which wants one result for each function.
    pub(crate) is_explorer: bool,
    pub filters: Vec<String>,
    pub shard: Shard,
    pub devices: Option<Vec<String>>,
    pub(crate) junit_file: Option<PathBuf>,
    pub(crate) temp_dir: Option<PathBuf>,
    /// Its variables that are meant for this run, and not for one that a test starts.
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
    #[error("cannot use the timings {}: {cause}", path.display())]
    Timings { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is `{value}`, but should be {expected}")]
pub struct BadVariable {
    name: &'static str,
    value: String,
    expected: &'static str,
}

/// The value of a variable, unless it is unset or empty.
pub fn number<T: FromStr>(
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
