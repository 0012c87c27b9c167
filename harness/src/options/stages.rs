//! What each stage is told. A stage sees only its own struct, and never a flag.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{Color, Config, Denied, Format, Isolation, Keep, Scale, Tags};
use crate::environment::Changes;
use crate::model::{Class, Identity, Instance, Shard, TargetKind, Text, Timings};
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
    pub(crate) tags: Vec<Tags>,
    pub(crate) tiers: Vec<String>,
    pub(crate) classes: Vec<Class>,
    pub(crate) only_ignored: bool,
    pub(crate) only_failed: Option<Failed>,
    pub(crate) exclude_should_panic: bool,
    pub(crate) shard: Shard,
    pub(crate) timings: Option<Timings>,
    pub(crate) seed: Option<u64>,
    /// Whether something will list the instances that are left out, and not just count them.
    pub(crate) lists_left_out: bool,
    /// Whether no other binary gets these options, so that a name which none here knows is an error.
    pub(crate) has_all_binaries: bool,
    /// Whether it is for another machine, so that `#[gpu(each)]` cannot be given its models.
    pub(crate) is_portable: bool,
}

/// Where to find the failures that are to run again.
pub(crate) enum Failed {
    LastRun,
    InJournals(PathBuf),
}

/// What may differ between binaries, as each has its own `hwtest.toml`.
#[derive(Default)]
pub(crate) struct BinaryOptions {
    pub(crate) config: Arc<Config>,
    pub(crate) ignoring: Ignoring,
    pub(crate) isolation: Isolation,
    /// In a workspace's run: how many of its tests may run at once.
    pub(crate) threads: Option<usize>,
    /// This and `is_live` are set by its package's own `RUST_TEST_*` variables.
    pub(crate) seed: Option<u64>,
    /// Whether its output goes straight to the terminal.
    pub(crate) is_live: bool,
    /// Beats a test's own. With no words, no test has a wrapper.
    pub(crate) wrapper: Option<Vec<Text>>,
    pub(crate) limits: Limits,
    /// For a test without its own.
    pub(crate) retries: u32,
    /// A pass that takes this long is a failure.
    pub(crate) too_slow: Option<Duration>,
    pub(crate) keep: Keep,
    pub(crate) leases_by_index: bool,
    /// The variables of `hwtest.toml`.
    pub(crate) env: Changes,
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
#[derive(Clone)]
pub(crate) struct RunOptions {
    pub(crate) threads: usize,
    /// Whether tests run in this process where they can.
    pub(crate) in_process: bool,
    pub(crate) single: Option<Single>,
    /// Whether our command line has flags that a test could not parse as libtest's.
    pub(crate) has_own_flags: bool,
    pub(crate) output: Output,
    pub(crate) grouping: Grouping,
    pub(crate) repeats: u32,
    pub(crate) fail_fast: bool,
    pub(crate) bisect: bool,
    /// Unset while bisecting, as what the run itself has kept must stay.
    pub(crate) keeps_directories: bool,
    /// Where the tests' directories go.
    pub(crate) temp_dir: PathBuf,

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
    /// Whether to update the record of `--rerun-failed`. A death test's child is meant to die, and does not.
    pub(crate) keeps_record: bool,
    pub(crate) deny: Vec<Denied>,
    /// The flags that a test needs to run again as it did.
    pub(crate) rerun_flags: Vec<String>,
    pub(crate) identity: Identity,
    /// Whether the run is a workspace's, so that a name needs its binary.
    pub(crate) is_workspace: bool,
}

impl ReportOptions {
    /// What people are shown for an instance.
    pub(crate) fn label<'a>(&self, instance: &'a Instance) -> Cow<'a, str> {
        match self.is_workspace {
            true => format!("{} {}", instance.id.binary, instance.name()).into(),
            false => instance.name().into(),
        }
    }
}

/// libtest's limits for `--report-time` and `--ensure-time`.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    pub(super) unit: Threshold,
    pub(super) integration: Threshold,
    pub(super) other: Threshold,
}

#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub(crate) warn: Duration,
    pub(crate) critical: Duration,
}

impl Thresholds {
    pub(crate) fn of(self, kind: TargetKind) -> Threshold {
        match kind {
            TargetKind::Unit => self.unit,
            TargetKind::Integration => self.integration,
            TargetKind::Other => self.other,
        }
    }
}

/// This run's part in a CTest export.
pub(crate) struct CtestOptions {
    /// Whether CTest is waiting for the exit code.
    pub(crate) is_entry: bool,
    /// The file through which the export's set-up gives variables to the tests.
    pub(crate) state: Option<PathBuf>,
    /// The flags that an export passes on to its entries.
    pub(crate) entry_flags: Vec<String>,
    /// More of those, each with the variable that beats it when `ctest` runs.
    pub(crate) limit_flags: [(&'static str, Option<String>); 2],
    /// Where an export's entries will find the binaries, if not where they are now.
    pub(crate) bin_dir: Option<PathBuf>,
    /// Where the results of the entries that have dependants are.
    pub(crate) results: Option<PathBuf>,
    /// Whether this is such an entry.
    pub(crate) is_producer: bool,
}
