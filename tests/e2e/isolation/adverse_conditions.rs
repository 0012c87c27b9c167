//! Runs under low resource limits, a closed stdout, an unusable temporary directory or a replaced
//! binary. Each gives the right result or a clear error.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use support::{Run, Runnable, Sandbox, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

/// Runs the suite after `ulimit <limit>`.
fn limited(limit: &str, words: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox
        .command("sh", "-c")
        .arg(format!("ulimit {limit}; exec {SUITE} {words}"))
        .env("MANY", "300")
        .run()
}

#[test]
fn many_threads_work_and_few_descriptors_mean_fewer_workers() {
    limited("-c 0", "many --test-threads 256").passed().says("300 passed");
    limited("-n 40", "many --test-threads 256").passed().says("300 passed").says("going on with");
    limited("-n 7", "anywhere").failed().says("Too many open files");
}

#[test]
fn a_closed_standard_output_ends_the_run() {
    let sandbox = Sandbox::default();
    let mut runner = sandbox.command(SUITE, "many").env("MANY", "10000").start();
    runner.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    Run::of(runner).failed().says("cannot write to standard output").lacks("panicked");
}

#[test]
fn an_unusable_temporary_directory_fails_only_the_tests_that_need_it() {
    let run = Sandbox::default()
        .command(SUITE, "many")
        .envs([("MANY", "5"), ("TMPDIR", "/dev/null/tmp")])
        .run();
    run.failed().says("4 passed; 1 failed").says("the test's directory could not be made");
}

#[test]
fn a_temporary_directory_whose_name_is_not_utf8_is_an_error_and_no_hang() {
    let sandbox = Sandbox::default();
    let directory = sandbox.path("").join(OsStr::from_bytes(b"\xff"));
    std::fs::create_dir(&directory).unwrap();
    sandbox.command(SUITE, "many").env("TMPDIR", directory).run().failed().says("is not UTF-8");
}

#[test]
fn a_binary_that_is_rebuilt_during_the_run_still_runs_its_own_tests() {
    let sandbox = Sandbox::default();
    let binary = sandbox.install(env!("CARGO_BIN_EXE_hardware"), "suite");
    sandbox.machine("m.json", &["sm_90"]);
    let runner = sandbox.command(&binary, "holds plain --machine m.json --test-threads 1").start();
    wait_until(|| !sandbox.read("holding").is_empty());
    std::fs::rename(sandbox.install(SUITE, "other"), &binary).unwrap();
    sandbox.write("go", "");
    Run::of(runner).passed().says("2 passed");
}
