//! What each stage is told. A stage sees only its own struct, and never a flag.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{Blind, Color, Config, Denied, Format, Isolation, Keep, Scale, Tags};
use crate::environment::Changes;
use crate::model::{Class, Identity, Instance, Shard, TargetKind, Text, Timings, Turns};
use crate::sys::{Catch, Grouping};
use crate::text::after_path;

/// Where the machine's facts come from.
pub struct MachineOptions {
    pub file: Option<PathBuf>,
    /// The user's name for this kind of machine.
    pub name: Option<String>,
    /// The ids or indices of the devices that an outer scheduler has given to this run.
    pub(crate) assigned: Option<Vec<String>>,
    /// Conditions that the whole run needs.
    pub require: Vec<Requirement>,
}

/// A condition of `--require`, or of a tier.
#[derive(PartialEq)]
pub struct Requirement {
    pub(crate) text: String,
    /// The flag, or the place in a file.
    pub(crate) origin: String,
}

/// Which instances are selected, and their order.
#[derive(Default)]
pub struct SelectOptions {
    pub filters: Vec<String>,
    pub skip: Vec<String>,
    pub exact: bool,
    pub patterns: Vec<Regex>,
    pub variants: Vec<String>,
    pub(crate) tags: Vec<Tags>,
    pub(crate) tiers: Vec<String>,
    pub(crate) classes: Vec<Class>,
    pub only_ignored: bool,
    pub(crate) only_failed: Option<Failed>,
    pub(crate) exclude_should_panic: bool,
    pub shard: Shard,
    pub timings: Option<Timings>,
    pub shuffle_seed: Option<u64>,
    /// From `--seed`.
    pub(crate) run_seed: u64,
    /// Whether something will list the instances that are left out, and not just count them.
    pub(crate) lists_left_out: bool,
    /// Whether no other binary gets these options, so that a name which none here knows is an error.
    pub(crate) has_all_binaries: bool,
    /// Whether the run has every target that `hwtest.toml` may be about, so that an entry which matches no test is stale.
    pub has_all_targets: bool,
    pub(crate) denies_stale: bool,
    /// Whether it is for another machine, so that `#[gpu(each)]` cannot be given its models.
    pub(crate) is_portable: bool,
}

/// Whether a name filter is about `job`, which stands for all tests of a binary, and not about those tests.
pub(crate) fn names_whole_job(filter: &str, job: &str, is_exact: bool) -> bool {
    after_path(filter, job).is_some_and(|rest| rest.is_empty() || is_exact)
}

/// Where to find the failures that are to run again.
pub enum Failed {
    LastRun,
    InJournals(PathBuf),
}

/// What may differ between binaries, as each has its own `hwtest.toml`.
#[derive(Default)]
pub struct BinaryOptions {
    pub config: Arc<Config>,
    pub(crate) ignoring: Ignoring,
    pub(crate) isolation: Isolation,
    /// In a workspace's run: how many of its tests may run at once.
    pub threads: Option<usize>,
    /// This and `is_live` are set by its package's own `RUST_TEST_*` variables.
    pub shuffle_seed: Option<u64>,
    /// Whether its output goes straight to the terminal.
    pub is_live: bool,
    /// Beats a test's own. With no words, no test has a wrapper.
    pub wrapper: Option<Vec<Text>>,
    pub limits: Limits,
    /// For a test without its own.
    pub(crate) retries: u32,
    /// A pass that takes this long is a failure.
    pub(crate) too_slow: Option<Duration>,
    pub keep: Keep,
    /// Whether a failure is described for `cargo hwtest report --format xfail`.
    pub(crate) keeps_symptoms: bool,
    pub(crate) leases_by_index: bool,
    /// The variables of `hwtest.toml`.
    pub env: Changes,
    pub(crate) coverage: Option<Coverage>,
    /// The tests that count on a static lock: at first those that `hwtest.toml` names.
    pub(crate) turns: Turns,
}

/// Which processes a coverage tool counts. One that crashes loses the counts of all its tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    OfAllProcesses,
    OfHost,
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
pub struct Limits {
    /// Beats a test's own limit.
    pub(crate) forced: Option<Duration>,
    /// For a test without its own.
    pub(crate) fallback: Option<Duration>,
    pub scale: Scale,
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
    pub fn of(&self, own: Option<Duration>) -> Option<Duration> {
        let limit = self.forced.or(own).or(self.fallback).filter(|_| self.enforced);
        limit.map(|limit| self.scale.of(limit))
    }
}

/// How workers are started and watched.
#[derive(Clone)]
pub struct RunOptions {
    pub threads: usize,
    /// Set if tests run in the host where they can.
    pub(crate) in_process: Option<InProcessOptions>,
    /// The host does not start again under this tool, which might lose sight of it.
    pub(crate) blind_tool: Option<Blind>,
    pub catch: Catch,
    /// Unset in a death test's child, whose parent's run has the set-up, the orphans and the warnings.
    pub(crate) is_independent: bool,
    pub output: Output,
    pub grouping: Grouping,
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

/// How tests run in the host, which is the process that the user has started.
#[derive(Clone)]
pub(crate) struct InProcessOptions {
    /// Whether the host starts again, so that a test which parses its arguments finds none that libtest lacks.
    pub(crate) hides_flags: bool,
    /// Whether a test's `exit` is the run's.
    pub(crate) may_exit: bool,
    /// Set if no test may have a worker instead: why a test with another environment is skipped.
    pub(crate) only_environment: Option<String>,
}

/// Where the tests' output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Captured,
    /// Captured, and also shown live on standard error. Standard output then has a format for
    /// programs, which a stray `print!` would corrupt.
    Relayed,
    Inherited,
}

/// What is shown and written, and what fails the run besides a failed test.
pub struct ReportOptions {
    pub format: Format,
    pub color: Color,
    /// Whether the tests' output appears as it comes, between our lines.
    pub(crate) live_output: bool,
    pub show_output: bool,
    pub(crate) one_at_a_time: bool,
    pub runs_ignored: bool,
    /// Present if times are reported.
    pub(crate) thresholds: Option<Thresholds>,
    pub logfile: Option<PathBuf>,
    pub(crate) report_dir: Option<PathBuf>,
    pub(crate) junit_file: Option<PathBuf>,
    /// Whether to update the record of `--rerun-failed`. A death test's child is meant to die, and does not.
    pub(crate) keeps_record: bool,
    pub deny: Vec<Denied>,
    /// The flags that a test needs to run again as it did.
    pub(crate) rerun_flags: Vec<String>,
    pub(crate) identity: Identity,
    /// From `--seed`.
    pub(crate) run_seed: u64,
    /// Whether the run is of many binaries, so that a test's name needs its binary's.
    pub(crate) names_binaries: bool,
    /// Whether a failure's output is shown when it happens, and at the end only its command.
    pub(crate) shows_failures_at_once: bool,
    /// Whether the tests' times are kept, to start the longest first in the next run.
    pub(crate) keeps_times: bool,
    /// Whether JSON has one result for each function, as rust-analyzer wants.
    pub(crate) is_by_function: bool,
}

impl ReportOptions {
    /// What people are shown for an instance.
    pub(crate) fn label<'a>(&self, instance: &'a Instance) -> Cow<'a, str> {
        match self.names_binaries {
            true => format!("{} {}", instance.id.binary, instance.name()).into(),
            false => Cow::Borrowed(&instance.id.name),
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
    pub is_entry: bool,
    /// The file through which the export's set-up gives variables to the tests.
    pub state: Option<PathBuf>,
    /// The flags that an export passes on to its entries.
    pub(crate) entry_flags: Vec<String>,
    /// More of those, each with the variable that beats it when `ctest` runs.
    pub(crate) limit_flags: Vec<(String, Option<String>)>,
    /// Where an export's entries will find the binaries, if not where they are now.
    pub(crate) bin_dir: Option<PathBuf>,
    /// Where the results of the entries that have dependants are.
    pub results: Option<PathBuf>,
    /// Whether this is such an entry.
    pub(crate) is_producer: bool,
}
