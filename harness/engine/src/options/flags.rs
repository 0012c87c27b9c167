//! The command-line flags. The doc comments on the fields of [`Flags`] are the text of `--help`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use regex::Regex;
use serde::Deserialize;

use super::values::{CommandWords, Limit, SeedFlag, ShardFlag, Tags};
use crate::model::{Class, Scale, Vendor};

const ABOUT: &str = "\
Runs this binary's tests with hwtest. Tests run in reused worker processes, which have the \
environment variables and devices that the tests' attributes ask for. A crash or a hang fails only \
that one test.";

const AFTER: &str = "\
Each flag that libtest lacks can also be set as an environment variable, for runners and test
targets that reject unknown flags: HWTEST_HW_CLASSIFICATION=GENERIC, HWTEST_EXPLAIN=1 and so on.
A flag overrides its variable, and both override hwtest.toml.

The exit code is 0 if the run passed, and 101 otherwise.

Examples:
  cargo test -- --hw-classification GENERIC     run the tests marked #[hw(GENERIC)]
  cargo test -- matmul --variant eager          run the `eager` variant of the `matmul` tests
  cargo test -- --tag 'not slow' --explain      show what would run here, and why the rest would not
  cargo test -- --require gpu --deny skipped    fail if there is no GPU, or if any test is skipped";

/// The `--help` headings of hwtest's own flags. Each flag under one of them can also be set by an
/// environment variable.
pub(super) const OUR_HEADINGS: [&str; 4] = [SELECT, MACHINE, RUN, REPORT];
const SELECT: &str = "Select tests (a test must match every flag given)";
const MACHINE: &str = "Hardware";
const RUN: &str = "Control the run";
const REPORT: &str = "Sharding, reports and CTest";
const LIBTEST: &str = "libtest's flags";

#[derive(Parser, Debug, Default)]
#[command(about = ABOUT, after_help = AFTER, override_usage = "cargo test -- [OPTIONS] [FILTER]...")]
pub struct Flags {
    /// Run only the tests whose names contain one of these strings
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,

    /// Run tests of these classes: GENERIC ACCELERATOR CPU CUDA ROCM MPS XPU NPU TPU UNCLASSIFIED
    #[arg(long, value_name = "CLASS", value_delimiter = ',', help_heading = SELECT)]
    pub(crate) hw_classification: Vec<Class>,
    /// Run only these variants of each test; a test without variants counts as `default`
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = SELECT)]
    pub variant: Vec<String>,
    /// Run tests whose tags satisfy an expression, such as 'sampling and not slow'
    #[arg(long, value_name = "EXPR", help_heading = SELECT)]
    pub tag: Vec<Tags>,
    /// Run tests whose names match a regular expression
    #[arg(long = "match", value_name = "REGEX", help_heading = SELECT)]
    pub patterns: Vec<Regex>,
    /// Run these tiers (named sets of tests in hwtest.toml), and apply their settings
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = SELECT)]
    pub(crate) tier: Vec<String>,
    /// Rerun tests that failed last time, were blocked by a failed dependency or got no result
    #[arg(long, help_heading = SELECT)]
    pub(crate) rerun_failed: bool,

    /// Like --rerun-failed, but read the earlier results from a --report-dir directory
    #[arg(long, value_name = "DIR", conflicts_with = "rerun_failed", help_heading = SELECT)]
    pub(crate) failed_in: Option<PathBuf>,

    /// Show whether each test would run, be skipped or be filtered out, and why; run nothing
    #[arg(long, help_heading = MACHINE)]
    pub(crate) explain: bool,
    /// Show the detected hardware and the settings; add `--format json` to print a --machine file
    #[arg(long, help_heading = MACHINE)]
    pub(crate) show_config: bool,
    /// Fail before any test runs unless the machine meets a condition, such as 'gpus >= 2'
    #[arg(long, value_name = "EXPR", help_heading = MACHINE)]
    pub require: Vec<String>,
    /// Read the hardware description from a file instead of detecting it
    #[arg(long, value_name = "FILE", help_heading = MACHINE)]
    pub machine: Option<PathBuf>,
    /// Detect only devices from these vendors
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true, help_heading = MACHINE)]
    #[arg(value_parser = Vendor::ALL.map(Vendor::name))]
    pub(crate) vendors: Vec<String>,
    /// Set CUDA_VISIBLE_DEVICES to device indices, for frameworks that cannot read UUIDs
    #[arg(long, help_heading = MACHINE)]
    pub(crate) lease_by_index: bool,

    /// Fail the run if any test is skipped, unclassified, flaky or lost (dropped by the compiler),
    /// or a hwtest.toml entry is stale (matches no test)
    #[arg(long, value_name = "WHAT", value_delimiter = ',', help_heading = RUN)]
    pub deny: Vec<Denied>,
    /// Run tests in reused worker processes (the default), in a new process each, or in this
    /// process
    #[arg(long, value_name = "MODE", help_heading = RUN)]
    pub(crate) isolation: Option<Isolation>,
    /// Run each test in its own process under this command, such as "valgrind -q
    /// --error-exitcode=9"
    #[arg(long, value_name = "COMMAND", help_heading = RUN)]
    pub wrap: Option<CommandWords>,
    /// Set every test's timeout, overriding `#[timeout]`: 500ms, 30s, 5m
    #[arg(long, value_name = "TIME", help_heading = RUN)]
    pub(crate) timeout: Option<Limit>,
    /// Multiply all timeouts by FACTOR, for a slow machine or a sanitizer
    #[arg(long, value_name = "FACTOR", help_heading = RUN)]
    pub(crate) timeout_scale: Option<Scale>,
    /// Retry a failed test up to N times, unless it has its own `#[retries]`
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub(crate) retries: Option<u32>,
    /// Run each test N times, stopping at its first failure
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub repeat: Option<NonZeroU32>,
    /// Derive each test's `hwtest::seed()` from this number, or from a `random` one [default: 0]
    #[arg(long, value_name = "SEED", help_heading = RUN)]
    pub(crate) seed: Option<SeedFlag>,
    /// After the run, search for the other tests that make each failed test fail
    #[arg(long, help_heading = RUN)]
    pub(crate) bisect: bool,
    /// When to keep a test's output directory [default: failed]
    #[arg(long, value_name = "WHEN", help_heading = RUN)]
    pub(crate) keep_output: Option<Keep>,
    /// Read the configuration from this file instead of the nearest hwtest.toml
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub config: Option<PathBuf>,

    /// Run shard K of N (counted from 1), a range J-K/N, or with `auto` this Slurm array task's
    /// shard
    #[arg(long, value_name = "K/N", help_heading = REPORT)]
    pub shard: Option<ShardFlag>,
    /// Balance the shards by test duration, using a file from
    /// `cargo hwtest report --format timings`
    #[arg(long, value_name = "FILE", help_heading = REPORT)]
    pub timings: Option<PathBuf>,
    /// Write the results to DIR, as JUnit XML and as a journal for `cargo hwtest report`
    #[arg(long, value_name = "DIR", help_heading = REPORT)]
    pub(crate) report_dir: Option<PathBuf>,
    /// Give all shards of one run the same name. A report then ignores journals of earlier runs
    #[arg(long, value_name = "NAME", help_heading = REPORT)]
    pub(crate) run_id: Option<String>,
    /// Add the selected tests to DIR/CTestTestfile.cmake, for CTest; run nothing
    #[arg(long, value_name = "DIR", help_heading = REPORT)]
    pub ctest_export: Option<PathBuf>,
    /// With --ctest-export: where the binaries will be installed, absolute or relative to the
    /// export
    #[arg(long, value_name = "DIR", help_heading = REPORT)]
    pub(crate) ctest_bin_dir: Option<PathBuf>,
    /// For CTest: exit with code 77 if every test was skipped, and fail if no test matched
    #[arg(long, help_heading = REPORT)]
    pub(crate) ctest: bool,
    /// Run the set-up or the clean-up hooks, as a fixture of a CTest export
    #[arg(long, hide = true, requires = "ctest_state")]
    pub(crate) ctest_fixture: Option<Fixture>,
    /// The file in which a CTest export's set-up passes environment variables to the tests
    #[arg(long, hide = true)]
    pub(crate) ctest_state: Option<PathBuf>,
    /// Where the tests of a CTest export store their results for the tests that depend on them
    #[arg(long, hide = true)]
    pub(crate) ctest_results: Option<PathBuf>,
    /// Other CTest entries depend on this one, so store its result and keep its directory
    #[arg(long, hide = true, requires = "ctest_results")]
    pub(crate) ctest_producer: bool,

    /// Match FILTER and --skip against whole names; a test's name also matches all its cases and
    /// variants
    #[arg(long, help_heading = LIBTEST)]
    pub exact: bool,
    /// Leave out the tests whose names contain FILTER
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = LIBTEST)]
    pub skip: Vec<String>,
    /// Run only ignored and quarantined tests
    #[arg(long, conflicts_with = "include_ignored", help_heading = LIBTEST)]
    pub ignored: bool,
    /// Also run ignored and quarantined tests; hardware requirements still apply
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) include_ignored: bool,
    /// Leave out the tests marked #[should_panic]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) exclude_should_panic: bool,
    /// List the tests; run nothing
    #[arg(long, help_heading = LIBTEST)]
    pub list: bool,
    /// How many tests run in parallel [env: RUST_TEST_THREADS]
    #[arg(long, value_name = "N", help_heading = LIBTEST)]
    pub(crate) test_threads: Option<NonZeroUsize>,
    /// Start no more tests after a failure
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) fail_fast: bool,
    /// Print the tests' output live instead of capturing it; also --nocapture
    /// [env: RUST_TEST_NOCAPTURE]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) no_capture: bool,
    #[arg(long, hide = true)]
    pub nocapture: bool,
    /// Show the output of passed tests too
    #[arg(long, help_heading = LIBTEST)]
    pub show_output: bool,
    /// The output format
    #[arg(long, help_heading = LIBTEST)]
    pub format: Option<Format>,
    /// Print one character per test, like `--format terse`
    #[arg(short, long, help_heading = LIBTEST)]
    pub(crate) quiet: bool,
    /// When to use colours
    #[arg(long, value_name = "WHEN", help_heading = LIBTEST)]
    pub color: Option<Color>,
    /// Also write a line for each result to a file
    #[arg(long, value_name = "PATH", help_heading = LIBTEST)]
    pub logfile: Option<PathBuf>,
    /// Show how long each test took
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) report_time: bool,
    /// Fail tests that take too long [env: RUST_TEST_TIME_UNIT, RUST_TEST_TIME_INTEGRATION]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) ensure_time: bool,
    /// Run the tests in random order [env: RUST_TEST_SHUFFLE]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) shuffle: bool,
    /// Like --shuffle, but with a fixed seed, to repeat an order [env: RUST_TEST_SHUFFLE_SEED]
    #[arg(long, value_name = "SEED", help_heading = LIBTEST)]
    pub(crate) shuffle_seed: Option<u64>,
    /// Run the tests in this process, like `--isolation none`
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) force_run_in_process: bool,
    /// Run the tests, even with --bench
    #[arg(long, help_heading = LIBTEST)]
    pub test: bool,
    /// Run only benchmarks, and report tests as ignored; `cargo bench` passes this
    #[arg(long, help_heading = LIBTEST)]
    pub bench: bool,
    /// Accepted for compatibility; hwtest needs it for no flag
    #[arg(short = 'Z', value_name = "FLAG", value_parser = ["unstable-options"], help_heading = LIBTEST)]
    pub(crate) unstable: Option<String>,
    /// Whether the command line has a flag that libtest lacks.
    #[arg(skip)]
    pub(crate) has_own: bool,
}

/// What `--deny` can turn into a failure of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Denied {
    Skipped,
    Unclassified,
    Flaky,
    Lost,
    Stale,
}

/// Which process a test runs in: a reused worker, a new process, or the process that the user
/// started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Isolation {
    #[default]
    Worker,
    Process,
    None,
}

/// When a test's directory is kept after the test has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    Never,
    #[default]
    Failed,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Pretty,
    Terse,
    Json,
    Junit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Color {
    Auto,
    Always,
    Never,
}

/// The role of a process that CTest starts as a fixture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fixture {
    Setup,
    Cleanup,
}
