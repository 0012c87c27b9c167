//! What each stage is told. A stage sees only its own struct, and never a flag.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{Color, Config, Denied, Format, Isolation, Keep, Scale};
use crate::condition::Expr;
use crate::environment::Changes;
use crate::model::{Class, Shard, Text, Timings};
use crate::sys::Grouping;

/// Where the machine's facts come from.
pub(crate) struct MachineOptions {
    pub(crate) file: Option<PathBuf>,
    /// The user's name for this kind of machine.
    pub(crate) name: Option<String>,
    /// The ids or indices of the devices that an outer scheduler has given to this run.
    pub(crate) assigned: Option<Vec<String>>,
    /// Conditions that the whole run needs.
    pub(crate) require: Vec<String>,
}

/// Which instances are selected, and their order.
#[derive(Default)]
pub(crate) struct SelectOptions {
    pub(crate) filters: Vec<String>,
    pub(crate) skip: Vec<String>,
    pub(crate) exact: bool,
    pub(crate) patterns: Vec<Regex>,
    pub(crate) variants: Vec<String>,
    pub(crate) tags: Vec<Expr>,
    pub(crate) tiers: Vec<String>,
    pub(crate) classes: Vec<Class>,
    pub(crate) only_ignored: bool,
    pub(crate) only_failed: bool,
    pub(crate) exclude_should_panic: bool,
    pub(crate) shard: Shard,
    pub(crate) timings: Option<Timings>,
    pub(crate) seed: Option<u64>,
    /// Whether something will list the instances that are left out, and not just count them.
    pub(crate) lists_left_out: bool,
    /// For its tiers and its quarantine.
    pub(crate) config: Arc<Config>,
}

/// How a selected instance becomes a job.
#[derive(Default)]
pub(crate) struct JobOptions {
    pub(crate) ignoring: Ignoring,
    /// Whether every test gets a process of its own.
    pub(crate) isolated: bool,
    /// Beats a test's own. With no words, no test has a wrapper.
    pub(crate) wrapper: Option<Vec<Text>>,
    pub(crate) limits: Limits,
    /// For a test without its own.
    pub(crate) retries: u32,
    /// For its quarantine.
    pub(crate) config: Arc<Config>,
}

/// Which selected tests are reported as ignored, and not run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ignoring {
    Nothing,
    /// Those with `#[ignore]`, and those in quarantine.
    #[default]
    Marked,
    /// All but the benchmarks, as under `cargo bench`.
    Tests,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Beats a test's own limit.
    pub(crate) forced: Option<Duration>,
    /// For a test without its own.
    pub(crate) fallback: Option<Duration>,
    pub(crate) scale: Scale,
    /// A test that is stopped in a debugger has no limit.
    pub(crate) enforced: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { forced: None, fallback: None, scale: Scale(1.0), enforced: true }
    }
}

impl Limits {
    /// The limit for a test whose own is `own`.
    pub(crate) fn of(&self, own: Option<Duration>) -> Option<Duration> {
        let limit = self.forced.or(own).or(self.fallback).filter(|_| self.enforced);
        limit.map(|limit| self.scale.of(limit))
    }
}

/// How workers are started and watched.
pub(crate) struct RunOptions {
    pub(crate) threads: usize,
    pub(crate) isolation: Isolation,
    pub(crate) single: Option<Single>,
    /// Whether our command line has flags that a test could not parse as libtest's.
    pub(crate) has_own_flags: bool,
    pub(crate) output: Output,
    pub(crate) grouping: Grouping,
    pub(crate) limits: Limits,
    /// A pass that takes this long is a failure.
    pub(crate) too_slow: Option<Duration>,
    pub(crate) repeats: u32,
    pub(crate) fail_fast: bool,
    pub(crate) keep: Keep,
    /// Where the tests' directories go.
    pub(crate) temp_dir: PathBuf,
    /// The variables of `hwtest.toml`.
    pub(crate) suite_env: Changes,
    /// Keeps this run's selection and reports from a run that a test starts.
    pub(crate) harness_env: Changes,
}

/// Why tests run in this process, although `--isolation none` did not ask for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Single {
    Debugger,
    /// This variable makes a library rewrite sources, by positions that it tracks within one process.
    Rewriting(&'static str),
    /// A test has started its own binary on one test, and wants to see how that process fares.
    Child,
}

impl Single {
    pub(crate) fn forbids_workers(self) -> bool {
        self != Self::Child
    }
}

impl fmt::Display for Single {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Debugger => f.write_str("a debugger"),
            Self::Rewriting(variable) => write!(f, "a run with {variable}"),
            Self::Child => f.write_str("a test's child"),
        }
    }
}

/// Where the tests' output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Captured,
    /// Captured, and also shown live on standard error. Standard output then has a format for
    /// programs, which a stray `print!` would corrupt.
    Relayed,
    Inherited,
}

/// What is shown and written, and what fails the run besides a failed test.
pub(crate) struct ReportOptions {
    pub(crate) format: Format,
    pub(crate) color: Color,
    /// Whether the tests' output appears as it comes, between our lines.
    pub(crate) live_output: bool,
    pub(crate) show_output: bool,
    pub(crate) one_at_a_time: bool,
    pub(crate) runs_ignored: bool,
    /// Present if times are reported.
    pub(crate) thresholds: Option<Thresholds>,
    pub(crate) logfile: Option<PathBuf>,
    pub(crate) report_dir: Option<PathBuf>,
    pub(crate) junit_file: Option<PathBuf>,
    pub(crate) deny: Vec<Denied>,
    /// The flags that a test needs to run again as it did.
    pub(crate) rerun_flags: Vec<String>,
}

/// libtest's limits for `--report-time` and `--ensure-time`.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    pub(crate) warn: Duration,
    pub(crate) critical: Duration,
}

/// This run's part in a CTest export.
pub(crate) struct CtestOptions {
    /// Whether CTest is waiting for the exit code.
    pub(crate) is_entry: bool,
    /// The file through which the export's set-up gives variables to the tests.
    pub(crate) state: Option<PathBuf>,
    /// The flags that an export passes on to its entries.
    pub(crate) entry_flags: Vec<String>,
}
