//! A green run is true, and each result is that of its own test.

use std::process::Stdio;

use support::{Run, Runnable, Sandbox, is_alive, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_verdicts");

#[test]
fn a_failing_exit_fails_the_run_whichever_test_came_last() {
    for last in ["b_skips", "c_fails_as_expected", "d_is_flaky"] {
        let run = Sandbox::default().run(SUITE, &format!("a_leaks {last} --test-threads 1"));
        run.failed().says(&format!("exited with code 23 after its last test, exits::{last}"));
        run.says("7 bytes leaked").says("0 failed");
    }
}

#[test]
fn the_failing_exit_of_a_process_with_one_test_fails_that_test() {
    Sandbox::default()
        .run(SUITE, "a_leaks b_skips --isolation process --format json")
        .failed()
        .has_results(&[
            (
                "exits::a_leaks",
                "failed",
                "7 bytes leaked\nnote: the test's process exited with code 23 after",
            ),
            ("exits::b_skips", "ignored", "not here"),
        ]);
}

#[test]
fn a_failing_exit_counts_however_slow_and_shows_without_workers() {
    let sandbox = Sandbox::default();
    let slow = sandbox.command(SUITE, "b_skips").env("TROUBLE", "set-up leaks slowly").run();
    slow.failed().says("after the run's teardown, its process exited with code 23");
    sandbox.run(SUITE, "a_leaks --isolation none").exited(23).says("7 bytes leaked");
}

#[test]
fn the_first_ctrl_c_lets_a_teardown_finish() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(SUITE, "b_skips").env("TROUBLE", "slow teardown").start();
    wait_until(|| sandbox.path("tearing").exists());
    sys::kill(run.id(), sys::SIGINT);
    std::thread::sleep(std::time::Duration::from_millis(200));
    sandbox.write("go", "");
    Run::of(run).failed().says("the run was interrupted").says("test result");
    assert_eq!(sandbox.read("teardown"), "80\n");
}

#[test]
fn a_skip_hides_no_failure() {
    Sandbox::default().run(SUITE, "skips:: --test-threads 1 --format json").failed().has_results(
        &[
            ("skips::a_replaces_the_hook", "ok", ""),
            ("skips::b_fails_then_skips", "failed", "a real failure"),
            ("skips::c_replaces_the_hook", "ok", ""),
            ("skips::d_passes_a_skip_on", "ignored", "no second device"),
            ("skips::e_replaces_the_hook_fails_and_skips", "failed", "a real failure"),
            ("skips::for_a_panic_that_it_has_joined", "failed", "no driver"),
            ("skips::resumed_beside_a_failure", "failed", "a real failure"),
            ("skips::then_aborts", "failed", "SIGABRT"),
            ("skips::then_errs", "failed", "a real error"),
            ("skips::then_hangs", "failed", "timed out"),
            ("skips::then_panics", "failed", "a real failure"),
        ],
    );
}

#[test]
fn a_thread_of_an_earlier_test_skips_no_later_one() {
    Sandbox::default().run(SUITE, "strays --test-threads 1 --format json").failed().has_results(&[
        ("strays::a_leaves", "ok", ""),
        ("strays::b_fails", "failed", "a real failure"),
        ("strays::c_leaves", "ok", ""),
        ("strays::d_passes", "ok", ""),
    ]);
}

#[test]
fn a_forked_child_speaks_only_through_its_exit_code() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "forks --test-threads 1").passed().says("3 passed");
    assert_eq!(sandbox.list(""), ["hwtest-locks", "root", "teardown"]);
}

#[test]
fn xfail_excuses_no_test_that_never_ran() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(SUITE, "never_runs --format json --timeout-scale 0.05");
    command.env("HWTEST_MPIEXEC", "false").run().failed().has_results(&[
        ("never_runs::for_its_launcher", "failed", "no result came from rank 0, rank 1"),
        ("never_runs::for_its_parameters::1::panic", "failed", "no values here"),
        (
            "never_runs::for_its_parameters::1::abort",
            "failed",
            "SIGABRT (signal 6) before the test began",
        ),
        (
            "never_runs::for_its_parameters::1::hang",
            "failed",
            "its cases had not been made after 3s",
        ),
    ]);
}

#[test]
fn probes_and_lists_are_on_no_tests_clock_and_stop_no_other() {
    Sandbox::default().run(SUITE, "clocks --test-threads 3 --format json").failed().has_results(&[
        ("clocks::asks", "ok", ""),
        ("clocks::lists::1", "ok", ""),
        ("clocks::overruns", "failed", "timed out after 300ms"),
    ]);
}

#[test]
fn a_test_that_changes_its_process_costs_a_worker() {
    for words in ["", "--nocapture"] {
        let sandbox = Sandbox::default();
        sandbox.run(SUITE, &format!("changes --test-threads 1 {words}")).passed().says("12 passed");
        for change in ["alarm", "descriptor", "limit", "nothing", "signal", "umask"] {
            let workers = sandbox.read(change);
            let (first, second) = workers.trim().split_once('\n').unwrap();
            assert_eq!(first == second, change == "nothing", "{change}");
        }
    }
}

#[test]
fn a_teardown_runs_although_the_set_ups_process_has_died() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(SUITE, "outlives").env("TROUBLE", "set-up dies").run();
    run.failed()
        .says("1 passed")
        .says("did not last")
        .says("SIGABRT")
        .says("server: out of memory");
    assert_eq!(sandbox.read("teardown"), "80\n");
}

#[test]
fn a_failing_exit_of_the_set_ups_process_fails_the_run() {
    let run = Sandbox::default().command(SUITE, "b_skips").env("TROUBLE", "set-up leaks").run();
    run.failed().says("exited with code 23").says("7 bytes leaked");
}

#[test]
fn no_server_outlives_the_run() {
    // As after `> >(cat)`, the run has a child from before its start.
    for script in [
        "sleep 1 >/dev/null 2>&1 & exec $0 servers::crashes",
        "TROUBLE=list exec $0 servers::listed",
    ] {
        let sandbox = Sandbox::default();
        sandbox.command("sh", "-c").args([script, SUITE]).run().failed();
        assert_eq!(Vec::from_iter(sandbox.pids().into_iter().map(is_alive)), [false], "{script}");
    }
}

#[test]
fn ctrl_c_ends_a_run_whose_workers_take_sigterm() {
    for round in 0..5 {
        let sandbox = Sandbox::default();
        let runner =
            sandbox.command(SUITE, "takes_sigterm --test-threads 2 --report-dir reports").start();
        wait_until(|| sandbox.path("reports").exists());
        std::thread::sleep(std::time::Duration::from_millis(40 + 10 * round));
        sys::kill(runner.id(), sys::SIGINT);
        Run::of(runner).failed().says("interrupted by");
    }
}

#[test]
fn ctrl_c_ends_a_run_whose_output_nobody_reads() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(SUITE, "takes_sigterm --format json --show-output");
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
