//! The resolved options, as one struct per stage of the run. A stage sees only its own struct, and
//! never the raw flags.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{BlindCoverageTool, Color, Config, Denied, Format, Isolation, Keep, Scale, Tags};
use crate::environment::Changes;
use crate::model::{Class, Identity, Instance, Shard, TargetKind, Text, Timings, Turns};
use crate::sys::{Catch, Grouping};
use crate::text::after_path;

/// Where the machine's facts come from.
pub struct MachineOptions {
    /// The file from `--machine`, which replaces hardware detection.
    pub file: Option<PathBuf>,
    /// The user's name for this kind of machine.
    pub name: Option<String>,
    /// The ids or indices of the devices that an outer scheduler has given to this run.
    pub(crate) assigned: Option<Vec<String>>,
    /// Conditions that the machine must meet, or else the run fails before any test starts.
    pub require: Vec<Requirement>,
}

/// A condition from `--require`, or from a tier's `require`.
#[derive(PartialEq)]
pub struct Requirement {
    pub(crate) text: String,
    /// Where the condition came from, for messages: the flag, or a place in a file.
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
    pub(crate) only_failed: Option<RerunSource>,
    pub(crate) exclude_should_panic: bool,
    pub shard: Shard,
    pub timings: Option<Timings>,
    pub shuffle_seed: Option<u64>,
    /// The run's seed, from `--seed`.
    pub(crate) run_seed: u64,
    /// Whether a later stage needs the filtered-out instances themselves, and not just their count.
    pub(crate) lists_left_out: bool,
    /// Whether this run sees every binary that gets these options. If so, an unknown tag or variant
    /// is an error and not just a warning.
    pub(crate) has_all_binaries: bool,
    /// Whether the run includes every target that `hwtest.toml` may apply to. If so, an entry that
    /// matches no test is stale.
    pub has_all_targets: bool,
    pub(crate) denies_stale: bool,
    /// Whether the selection is exported for another machine. If so, `#[gpu(each)]` is not expanded
    /// to this machine's GPU models.
    pub(crate) is_portable: bool,
}

/// Whether a name filter refers to `job` itself, a job that stands for all tests of a binary, and
/// not to individual tests inside it.
pub(crate) fn names_whole_job(filter: &str, job: &str, is_exact: bool) -> bool {
    after_path(filter, job).is_some_and(|rest| rest.is_empty() || is_exact)
}

/// Where a rerun finds the earlier failures: `--rerun-failed` or `--failed-in`.
pub enum RerunSource {
    LastRun,
    InJournals(PathBuf),
}

/// The options that can differ between binaries, since each may have its own `hwtest.toml`.
#[derive(Default)]
pub struct BinaryOptions {
    pub config: Arc<Config>,
    pub(crate) ignoring: Ignoring,
    pub(crate) isolation: Isolation,
    /// In a workspace run: how many of this binary's tests may run in parallel.
    pub threads: Option<usize>,
    /// The seed for shuffling this binary's tests. Like `is_live`, it can come from the
    /// `RUST_TEST_*` variables that cargo sets for the binary's package.
    pub shuffle_seed: Option<u64>,
    /// Whether the binary's output goes straight to the terminal, uncaptured.
    pub is_live: bool,
    /// The wrapper command, which overrides a test's `#[wrap]`. An empty list disables all
    /// wrappers.
    pub wrapper: Option<Vec<Text>>,
    pub limits: Limits,
    /// The number of retries for a test without `#[retries]`.
    pub(crate) retries: u32,
    /// From `--ensure-time`: a test that takes this long fails, even if it would have passed.
    pub(crate) too_slow: Option<Duration>,
    pub keep: Keep,
    /// Whether to record each failure's symptom, for `cargo hwtest report --format xfail`.
    pub(crate) keeps_symptoms: bool,
    pub(crate) leases_by_index: bool,
    /// The environment variables that `hwtest.toml` sets.
    pub env: Changes,
    pub(crate) coverage: Option<CoverageScope>,
    /// The tests that rely on a static lock. Starts with those that `hwtest.toml` names; the source
    /// scan may add more.
    pub(crate) turns: Turns,
}

/// Which processes a coverage tool measures. A process that crashes loses the coverage of all tests
/// that it has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CoverageScope {
    OfAllProcesses,
    OfHost,
}

/// Which selected tests are reported as ignored, and not run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ignoring {
    Nothing,
    /// The tests with `#[ignore]`, and the quarantined tests.
    #[default]
    Marked,
    /// All but the benchmarks, as under `cargo bench`.
    Tests,
}

/// The run's timeout settings.
#[derive(Clone, Copy)]
pub struct Limits {
    /// From `--timeout`. Overrides a test's own timeout.
    pub(crate) forced: Option<Duration>,
    /// From `hwtest.toml`. The timeout of a test that declares none.
    pub(crate) fallback: Option<Duration>,
    pub scale: Scale,
    /// False under a debugger, where a test may wait at a breakpoint for any length of time.
    pub(crate) enforced: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { forced: None, fallback: None, scale: Scale(1.0), enforced: true }
    }
}

impl Limits {
    /// Returns the effective, scaled timeout of a test that declares the timeout `own`.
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
    /// A coverage tool that cannot follow workers. The host does not re-execute itself under such a
    /// tool, which might lose track of it.
    pub(crate) blind_tool: Option<BlindCoverageTool>,
    /// Which signals the host catches.
    pub catch: Catch,
    /// False in the child process of a death test. There the parent's run is responsible for
    /// set-up, orphaned processes and warnings.
    pub(crate) is_independent: bool,
    pub output: OutputMode,
    /// Whether workers get process groups of their own.
    pub grouping: Grouping,
    pub(crate) repeats: u32,
    pub(crate) fail_fast: bool,
    pub(crate) bisect: bool,
    /// False while bisecting, so that the directories kept by the original run stay intact.
    pub(crate) keeps_directories: bool,
    /// Where the tests' directories go.
    pub(crate) temp_dir: PathBuf,

    /// Environment changes for child processes, so that a run which a test starts does not inherit
    /// this run's filters and report settings.
    pub(crate) harness_env: Changes,
}

/// How tests run in the host, which is the process that the user has started.
#[derive(Clone)]
pub(crate) struct InProcessOptions {
    /// Whether the host re-executes itself without hwtest's flags, so that a test which parses
    /// `std::env::args` sees only flags that libtest has.
    pub(crate) hides_flags: bool,
    /// Whether a test that calls `exit` ends the run with that exit code.
    pub(crate) may_exit: bool,
    /// Set if falling back to a worker is not allowed. It is the skip reason for a test that needs
    /// a different environment than the host has.
    pub(crate) only_environment: Option<String>,
}

/// Where the tests' output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    Captured,
    /// Captured, and also shown live on standard error. Used when standard output carries JSON or
    /// JUnit, which a stray `print!` would corrupt.
    Relayed,
    /// Not captured: tests write directly to the run's standard output and standard error.
    Inherited,
}

/// What is shown and written, and what fails the run besides a failed test.
pub struct ReportOptions {
    pub format: Format,
    pub color: Color,
    /// Whether the tests' output appears as it comes, between our lines.
    pub(crate) live_output: bool,
    pub show_output: bool,
    /// Whether to print a test's name before it runs, as libtest does with a single thread.
    pub(crate) one_at_a_time: bool,
    pub runs_ignored: bool,
    /// Present if times are reported.
    pub(crate) thresholds: Option<Thresholds>,
    pub logfile: Option<PathBuf>,
    pub(crate) report_dir: Option<PathBuf>,
    pub(crate) junit_file: Option<PathBuf>,
    /// Whether to update the record that `--rerun-failed` reads. False in the child process of a
    /// death test, which is meant to die.
    pub(crate) keeps_record: bool,
    pub deny: Vec<Denied>,
    /// The flags needed to rerun a test under the same settings.
    pub(crate) rerun_flags: Vec<String>,
    pub(crate) identity: Identity,
    /// The run's seed, from `--seed`.
    pub(crate) run_seed: u64,
    /// Whether the run has several binaries, so that test names are prefixed with the binary's id.
    pub(crate) names_binaries: bool,
    /// Whether a failure's output is shown immediately. The final summary then has only its rerun
    /// command.
    pub(crate) shows_failures_at_once: bool,
    /// Whether test durations are saved, so that the next run can start the longest tests first.
    pub(crate) keeps_times: bool,
    /// Whether JSON output has one result per test function, as rust-analyzer wants.
    pub(crate) is_by_function: bool,
}

impl ReportOptions {
    /// Returns the instance's name as shown to users, with its binary's id in a workspace run.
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

/// The options for writing a CTest export, or for running as one of its entries.
pub(crate) struct CtestOptions {
    /// Whether CTest started this run (`--ctest`), and will interpret its exit code.
    pub is_entry: bool,
    /// The file in which the export's set-up passes environment variables to the tests.
    pub state: Option<PathBuf>,
    /// The flags that an export passes on to its entries.
    pub(crate) entry_flags: Vec<String>,
    /// The timeout flags for the entries. Each pair is the environment variable that overrides the
    /// flag when `ctest` runs, and the flag's argument if it was given.
    pub(crate) limit_flags: Vec<(String, Option<String>)>,
    /// Where an export's entries will find the binaries, if not where they are now.
    pub(crate) bin_dir: Option<PathBuf>,
    /// Where entries store their results for the entries that depend on them.
    pub results: Option<PathBuf>,
    /// Whether other entries depend on this one.
    pub(crate) is_producer: bool,
}
