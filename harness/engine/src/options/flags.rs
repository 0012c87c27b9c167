//! The flags. Their doc comments are the text of `--help`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use regex::Regex;
use serde::Deserialize;

use super::values::{Limit, SeedFlag, ShardFlag, Tags, Words};
use crate::model::{Class, Scale, Vendor};

const ABOUT: &str = "\
Runs this binary's tests with hwtest. Each test runs in a warm worker process that has the \
environment and the devices that its attributes ask for, so a crash or a hang costs one test.";

const AFTER: &str = "\
Each flag that libtest lacks has a variable, for runners and targets that refuse unknown flags:
HWTEST_HW_CLASSIFICATION=GENERIC, HWTEST_EXPLAIN=1 and so on. A flag beats its variable, which
beats hwtest.toml. The exit code is 0 if the run passed, and otherwise 101.

Examples:
  cargo test -- --hw-classification GENERIC     the tests marked #[hw(GENERIC)]
  cargo test -- matmul --variant eager          one variant of the tests with `matmul` in their name
  cargo test -- --tag 'not slow' --explain      what would run here, and why the rest would not
  cargo test -- --require gpu --deny skipped    for a machine on which everything must run";

/// The flags that stand under these headings are our own, and each has a variable.
pub(super) const OUR_HEADINGS: [&str; 4] = [SELECT, MACHINE, RUN, SCALE];
const SELECT: &str = "Select tests (all must match)";
const MACHINE: &str = "Ask about the machine";
const RUN: &str = "Control the run";
const SCALE: &str = "Split and report";
const LIBTEST: &str = "As in libtest";

#[derive(Parser, Debug, Default)]
#[command(about = ABOUT, after_help = AFTER, override_usage = "cargo test -- [OPTIONS] [FILTER]...")]
pub struct Flags {
    /// Run the tests whose names contain any of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,

    /// Tests of these classes: GENERIC ACCELERATOR CPU CUDA ROCM MPS XPU NPU TPU UNCLASSIFIED
    #[arg(long, value_name = "CLASS", value_delimiter = ',', help_heading = SELECT)]
    pub(crate) hw_classification: Vec<Class>,
    /// Instances of these variants; a test without variants counts as `default`
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = SELECT)]
    pub variant: Vec<String>,
    /// Tests whose tags meet a condition, such as 'sampling and not slow'
    #[arg(long, value_name = "EXPR", help_heading = SELECT)]
    pub tag: Vec<Tags>,
    /// Tests whose names match a regular expression
    #[arg(long = "match", value_name = "REGEX", help_heading = SELECT)]
    pub patterns: Vec<Regex>,
    /// Tests in these tiers of hwtest.toml, with the tiers' settings
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = SELECT)]
    pub(crate) tier: Vec<String>,
    /// Tests that failed, were blocked by a failure or got no result when they last ran
    #[arg(long, help_heading = SELECT)]
    pub(crate) rerun_failed: bool,

    /// Tests that have no good result in the journals that --report-dir wrote there
    #[arg(long, value_name = "DIR", conflicts_with = "rerun_failed", help_heading = SELECT)]
    pub(crate) failed_in: Option<PathBuf>,

    /// Say of each test whether it runs, skips or is left out, and why; run nothing
    #[arg(long, help_heading = MACHINE)]
    pub(crate) explain: bool,
    /// Show the machine's facts and the settings; with `--format json`, write a machine file
    #[arg(long, help_heading = MACHINE)]
    pub(crate) show_config: bool,
    /// Fail at once unless the machine meets a condition, such as 'gpus >= 2'
    #[arg(long, value_name = "EXPR", help_heading = MACHINE)]
    pub require: Vec<String>,
    /// Take the machine from a file instead of detecting it
    #[arg(long, value_name = "FILE", help_heading = MACHINE)]
    pub machine: Option<PathBuf>,
    /// Look only for the devices of these vendors
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true, help_heading = MACHINE)]
    #[arg(value_parser = Vendor::ALL.map(Vendor::name))]
    pub(crate) vendors: Vec<String>,
    /// Put indices into a lease's CUDA_VISIBLE_DEVICES, for frameworks that cannot read UUIDs
    #[arg(long, help_heading = MACHINE)]
    pub(crate) lease_by_index: bool,

    /// Fail the run if there are such tests, or for `stale`, entries of hwtest.toml that match none
    #[arg(long, value_name = "WHAT", value_delimiter = ',', help_heading = RUN)]
    pub deny: Vec<Denied>,
    /// Warm workers (the default), a process for each test, or all in this process
    #[arg(long, value_name = "MODE", help_heading = RUN)]
    pub(crate) isolation: Option<Isolation>,
    /// Give each test a process under this command, such as "valgrind -q --error-exitcode=9"
    #[arg(long, value_name = "COMMAND", help_heading = RUN)]
    pub wrap: Option<Words>,
    /// One time limit for every test, over its own: 500ms, 30s, 5m
    #[arg(long, value_name = "TIME", help_heading = RUN)]
    pub(crate) timeout: Option<Limit>,
    /// Multiply all time limits, for a slow machine or a sanitizer
    #[arg(long, value_name = "FACTOR", help_heading = RUN)]
    pub(crate) timeout_scale: Option<Scale>,
    /// Try a failed test again up to N times, unless it has its own #[retries]
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub(crate) retries: Option<u32>,
    /// Run each test N times, or until it fails
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub repeat: Option<NonZeroU32>,
    /// What `hwtest::seed()` is made from: a number, 0 by default, or `random`
    #[arg(long, value_name = "SEED", help_heading = RUN)]
    pub(crate) seed: Option<SeedFlag>,
    /// After the run, find the earlier tests of its worker that break each failed test
    #[arg(long, help_heading = RUN)]
    pub(crate) bisect: bool,
    /// When to keep a test's directory; by default when it failed
    #[arg(long, value_name = "WHEN", help_heading = RUN)]
    pub(crate) keep_output: Option<Keep>,
    /// Use this file, not the nearest hwtest.toml
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub config: Option<PathBuf>,

    /// Run part K of N (from 1), parts J-K/N, or with `auto` this task's part of a Slurm array
    #[arg(long, value_name = "K/N", help_heading = SCALE)]
    pub shard: Option<ShardFlag>,
    /// Balance the shards by the output of `cargo hwtest report --format timings`
    #[arg(long, value_name = "FILE", help_heading = SCALE)]
    pub timings: Option<PathBuf>,
    /// Write a journal and a JUnit file there, for `cargo hwtest report`
    #[arg(long, value_name = "DIR", help_heading = SCALE)]
    pub(crate) report_dir: Option<PathBuf>,
    /// Name the run that this shard is of, so that no other run's journals can fill its gaps
    #[arg(long, value_name = "NAME", help_heading = SCALE)]
    pub(crate) run_id: Option<String>,
    /// Add the selected tests to DIR/CTestTestfile.cmake; run nothing
    #[arg(long, value_name = "DIR", help_heading = SCALE)]
    pub ctest_export: Option<PathBuf>,
    /// With --ctest-export: where the binaries will be installed, absolute or from the export's directory
    #[arg(long, value_name = "DIR", help_heading = SCALE)]
    pub(crate) ctest_bin_dir: Option<PathBuf>,
    /// Exit with 77 if every test skipped, and fail if none matched
    #[arg(long, help_heading = SCALE)]
    pub(crate) ctest: bool,
    /// The part that this process has in the export's fixture
    #[arg(long, hide = true, requires = "ctest_state")]
    pub(crate) ctest_fixture: Option<Fixture>,
    /// The file through which the export's set-up gives variables to the tests
    #[arg(long, hide = true)]
    pub(crate) ctest_state: Option<PathBuf>,
    /// Where the export's producers leave their results for their dependants
    #[arg(long, hide = true)]
    pub(crate) ctest_results: Option<PathBuf>,
    /// This entry has dependants
    #[arg(long, hide = true, requires = "ctest_results")]
    pub(crate) ctest_producer: bool,

    /// Match FILTER and --skip against whole names; a test's name matches all its instances
    #[arg(long, help_heading = LIBTEST)]
    pub exact: bool,
    /// Leave out the tests whose names contain FILTER
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = LIBTEST)]
    pub skip: Vec<String>,
    /// Run only ignored and quarantined tests
    #[arg(long, conflicts_with = "include_ignored", help_heading = LIBTEST)]
    pub ignored: bool,
    /// Run ignored and quarantined tests too; hardware requirements still hold
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) include_ignored: bool,
    /// Leave out the tests marked #[should_panic]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) exclude_should_panic: bool,
    /// List the tests; run nothing
    #[arg(long, help_heading = LIBTEST)]
    pub list: bool,
    /// How many tests run at once [variable: RUST_TEST_THREADS]
    #[arg(long, value_name = "N", help_heading = LIBTEST)]
    pub(crate) test_threads: Option<NonZeroUsize>,
    /// Start no more tests after a failure
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) fail_fast: bool,
    /// Show the tests' output as it comes; also --nocapture [variable: RUST_TEST_NOCAPTURE]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) no_capture: bool,
    #[arg(long, hide = true)]
    pub nocapture: bool,
    /// Show the output of passed tests too
    #[arg(long, help_heading = LIBTEST)]
    pub show_output: bool,
    /// The form of the results
    #[arg(long, help_heading = LIBTEST)]
    pub format: Option<Format>,
    /// One character for each test, like `--format terse`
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
    /// Fail slow tests [variables: RUST_TEST_TIME_UNIT, RUST_TEST_TIME_INTEGRATION]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) ensure_time: bool,
    /// Run in random order [variable: RUST_TEST_SHUFFLE]
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) shuffle: bool,
    /// Run in the random order of this seed [variable: RUST_TEST_SHUFFLE_SEED]
    #[arg(long, value_name = "SEED", help_heading = LIBTEST)]
    pub(crate) shuffle_seed: Option<u64>,
    /// Like `--isolation none`
    #[arg(long, help_heading = LIBTEST)]
    pub(crate) force_run_in_process: bool,
    /// Run the tests, even with --bench
    #[arg(long, help_heading = LIBTEST)]
    pub test: bool,
    /// Ignore the tests; `cargo bench` passes this
    #[arg(long, help_heading = LIBTEST)]
    pub bench: bool,
    /// Accepted, but no flag needs it
    #[arg(short = 'Z', value_name = "FLAG", value_parser = ["unstable-options"], help_heading = LIBTEST)]
    pub(crate) unstable: Option<String>,
    /// Whether the command line has a flag that libtest lacks.
    #[arg(skip)]
    pub(crate) has_own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Denied {
    Skipped,
    Unclassified,
    Flaky,
    Lost,
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Isolation {
    #[default]
    Worker,
    Process,
    None,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fixture {
    Setup,
    Cleanup,
}
