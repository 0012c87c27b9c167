//! Signals to the run: Ctrl-C, Ctrl-Z and SIGKILL.

use std::process::Stdio;

use support::{Run, Runnable, Sandbox, is_alive, sys, wait_until};

const HOSTILE_SUITE: &str = env!("CARGO_BIN_EXE_hostile");
const VERDICTS_SUITE: &str = env!("CARGO_BIN_EXE_verdicts");

/// Sends `signal` to a run whose test hangs, ignores SIGTERM and has started child processes.
fn signalled_while_stuck(signal: i32) -> (Run, Sandbox) {
    let sandbox = Sandbox::default();
    let runner = sandbox.command(HOSTILE_SUITE, "stuck --test-threads 1").start();
    wait_until(|| sandbox.pids().len() == 3);
    sys::kill(runner.id(), signal);
    (Run::of(runner), sandbox)
}

#[test]
fn ctrl_c_prints_the_summary_so_far() {
    let (run, sandbox) = signalled_while_stuck(sys::SIGINT);
    run.failed()
        .says("so far\n")
        .says("interrupted by SIGINT")
        .says("1 not run")
        .says("1 passed; 1 failed");
    assert!(!sandbox.pids().into_iter().any(is_alive));
}

#[test]
fn nothing_outlives_a_runner_that_is_killed() {
    let (run, sandbox) = signalled_while_stuck(sys::SIGKILL);
    run.says("test stuck::a_passes ... ok");
    wait_until(|| !sandbox.pids().into_iter().any(is_alive));
}

#[test]
fn ctrl_z_stops_the_workers_and_their_clocks() {
    let sandbox = Sandbox::default();
    let runner = sandbox.command(HOSTILE_SUITE, "waits_for_a_file").start();
    wait_until(|| sandbox.pids().len() == 1);
    sys::kill(runner.id(), sys::SIGTSTP);
    let is_stopped =
        |pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    wait_until(|| is_stopped(sandbox.pids()[0]) && is_stopped(runner.id() as i32));
    // Stay stopped for longer than the test's time limit of 2 seconds.
    std::thread::sleep(std::time::Duration::from_millis(2200));
    sandbox.write("go", "");
    sys::kill(runner.id(), sys::SIGCONT);
    Run::of(runner).passed();
}

#[test]
fn the_first_ctrl_c_lets_a_teardown_finish() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(VERDICTS_SUITE, "b_skips").env("TROUBLE", "slow teardown").start();
    wait_until(|| sandbox.path("tearing").exists());
    sys::kill(run.id(), sys::SIGINT);
    std::thread::sleep(std::time::Duration::from_millis(200));
    sandbox.write("go", "");
    Run::of(run).failed().says("the run was interrupted").says("test result");
    assert_eq!(sandbox.read("teardown"), "80\n");
}

#[test]
fn ctrl_c_ends_a_run_whose_workers_take_sigterm() {
    for round in 0..5 {
        let sandbox = Sandbox::default();
        let runner = sandbox
            .command(VERDICTS_SUITE, "takes_sigterm --test-threads 2 --report-dir reports")
            .start();
        wait_until(|| sandbox.path("reports").exists());
        std::thread::sleep(std::time::Duration::from_millis(40 + 10 * round));
        sys::kill(runner.id(), sys::SIGINT);
        Run::of(runner).failed().says("interrupted by");
    }
}

#[test]
fn ctrl_c_ends_a_run_whose_output_nobody_reads() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(VERDICTS_SUITE, "takes_sigterm --format json --show-output");
    let mut runner = command
        .env("TROUBLE", "noise")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let output = std::os::fd::AsRawFd::as_raw_fd(runner.stdout.as_ref().unwrap());
    wait_until(|| sys::unread(output) > 50_000);
    sys::kill(runner.id(), sys::SIGINT);
    wait_until(|| runner.try_wait().unwrap().is_some());
    assert_eq!(
        (runner.wait().unwrap().code(), sandbox.read("teardown")),
        (Some(101), "80\n".into())
    );
}
