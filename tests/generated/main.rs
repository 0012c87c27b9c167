//! Model-based tests: generates random suites and commands, runs them, and compares hwtest's
//! verdicts and exit codes with those of an independent model.
//!
//! `case` generates the input, `drive` runs it, `evidence` parses what the run left behind, and
//! `model` judges that. The model shares no code with the harness.
//!
//! Nothing is compiled for a case: the fixture `generated` reads its suite from a file, and each
//! body logs what it does. A case has a suite (bodies, hooks, attributes, entries, devices and other
//! harnesses) and up to three commands, whose journals are then merged and read as a history. The
//! macros, cargo, archives, doctests and runs on several MPI ranks are not generated.
//!
//! A failure is shrunk, and printed with its seed. `HWTEST_GENERATED_SEED` runs that seed again, and
//! `HWTEST_GENERATED_CASES` sets the number of cases.

#![cfg(target_os = "linux")]

mod case;
mod drive;
mod evidence;
mod history;
mod known;
mod model;
mod rules;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use self::case::Case;
use self::drive::Programs;

const CASES_PER_SEED: u32 = 10;

/// Reads a number from the environment variable `name`.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Runs a case and returns the first mismatch. The number is the `--timeout-scale` to use.
type Check = fn(&Case, &Programs, u32) -> Result<(), String>;

/// Checks a case, and on a mismatch checks it again with longer time limits if it has any. On a
/// loaded machine, a test that does not hang can exceed its short limit.
fn check_allowing_for_load(check: Check, case: &Case, programs: &Programs) -> Result<(), String> {
    check(case, programs, 1).or_else(|mismatch| match case.has_time_limit() {
        true => check(case, programs, 15),
        false => Err(mismatch),
    })
}

/// Runs the cases of one seed. If one fails, shrinks it and returns a description.
fn find_failure(
    cases: impl Strategy<Value = Case>,
    check: Check,
    seed: u64,
    programs: &Programs,
) -> Option<String> {
    let mut runner = TestRunner::new(Config {
        cases: CASES_PER_SEED,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: setting("HWTEST_GENERATED_SHRINK", 600) as u32,
        max_shrink_time: 60_000,
        failure_persistence: None,
        ..Config::default()
    });
    match runner.run(&cases, |case| {
        check_allowing_for_load(check, &case, programs).map_err(TestCaseError::fail)
    }) {
        Ok(()) => None,
        Err(TestError::Fail(why, case)) => Some(format!("seed {seed}: {why}\n{case:?}\n")),
        Err(TestError::Abort(why)) => Some(format!("seed {seed}: {why}")),
    }
}

#[test]
fn verdicts_and_exit_codes_are_those_of_the_model() {
    check_all(case::cases, drive::check, setting("HWTEST_GENERATED_CASES", 300));
}

#[test]
fn a_written_file_of_known_failures_excuses_those_and_no_others() {
    check_all(known::cases, known::check, setting("HWTEST_GENERATED_CASES", 300) / 5);
}

#[test]
fn reruns_with_other_seeds_and_values_mend_what_the_model_says() {
    check_all(case::cases_of_values, drive::check, setting("HWTEST_GENERATED_CASES", 300) / 3);
}

/// Checks about `count` cases on several threads, and panics with the seeds that failed.
fn check_all<S: Strategy<Value = Case>>(cases: fn() -> S, check: Check, count: u64) {
    let first = setting("HWTEST_GENERATED_SEED", 0);
    let end = first + count.div_ceil(CASES_PER_SEED.into());
    let (next, failed, programs) =
        (AtomicU64::new(first), Mutex::new(Vec::new()), Programs::build());
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|&seed| seed < end)
        {
            if let Some(failure) = find_failure(cases(), check, seed, &programs) {
                println!("{failure}");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    // Use more threads than cores: a case mostly waits, for a timeout or for a crash's stack trace.
    let threads = 4 * thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds have failed");
}
