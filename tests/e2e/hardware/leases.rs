//! Leasing GPUs to tests, within one run and between runs. The GPUs come from machine files.

use support::{Run, Runnable, wait_until};

use super::sandbox_with_gpus;

const SUITE: &str = env!("CARGO_BIN_EXE_hardware");

#[test]
fn eight_gpus_run_eight_tests_at_once_beside_cpu_tests() {
    sandbox_with_gpus(&["sm_90"; 8])
        .run(SUITE, "together --machine m.json --test-threads 10")
        .passed()
        .says("10 passed");
}

#[test]
fn shared_tests_have_one_device_at_once() {
    sandbox_with_gpus(&["sm_90"])
        .run(SUITE, "shares --machine m.json --test-threads 3")
        .passed()
        .says("3 passed");
}

#[test]
fn leases_never_overlap_within_a_run_or_between_runs() {
    let sandbox = sandbox_with_gpus(&["sm_90"; 3]);
    let runs: Vec<_> = (0..3)
        .map(|_| sandbox.command(SUITE, "leases --machine m.json --test-threads 4").start())
        .collect();
    for run in runs {
        Run::of(run).passed().says("16 passed");
    }
}

#[test]
fn a_wait_for_another_process_says_so_and_ends_when_that_one_is_killed() {
    let sandbox = sandbox_with_gpus(&["sm_90"]);
    let mut holder = sandbox.command(SUITE, "holds --machine m.json").start();
    wait_until(|| !sandbox.read("holding").is_empty());
    let errors = std::fs::File::create(sandbox.path("errors")).unwrap();
    let mut waiter = sandbox.command(SUITE, "shows_masks --machine m.json");
    let waiter = waiter.stdout(std::process::Stdio::piped()).stderr(errors).spawn().unwrap();
    wait_until(|| sandbox.read("errors").contains("waiting for device nvidia GPU-0"));
    holder.kill().unwrap();
    holder.wait().unwrap();
    Run::of(waiter).passed().says("1 passed");
}

#[test]
fn a_nested_suite_uses_its_tests_lease_and_not_its_selection() {
    let sandbox = sandbox_with_gpus(&["sm_90"; 2]);
    let mut command = sandbox.command(SUITE, "nests --machine m.json --timeout 60s");
    command
        .envs([("HWTEST_HW_CLASSIFICATION", "CUDA"), ("CUDA_VISIBLE_DEVICES", "1")])
        .run()
        .passed()
        .says("1 passed");
}

#[test]
fn a_lock_that_cannot_be_taken_is_an_error_only_where_one_is_needed() {
    let sandbox = sandbox_with_gpus(&["sm_90"]);
    let mut command = sandbox.command(SUITE, "plain shows_masks --machine m.json");
    let run = command.env("HWTEST_LOCK_DIR", "/dev/null/locks").run();
    run.failed().says("1 passed; 1 failed").says("cannot take a lock in /dev/null/locks");
}
