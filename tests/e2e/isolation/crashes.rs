//! A test that crashes, exits, hangs or damages its process cannot take the run down.

use support::{Runnable, Sandbox};

const HOSTILE: &str = env!("CARGO_BIN_EXE_hostile");

#[test]
fn each_death_costs_one_test_and_is_named() {
    Sandbox::default().run(HOSTILE, "dies reads_stdin --format json").failed().has_results(&[
        ("dies::segfault", "failed", "last words\nand C's\nstack of thread 'dies::segfault':"),
        ("dies::abort", "failed", "SIGABRT"),
        ("dies::abort_under_should_panic", "failed", "SIGABRT"),
        ("dies::abort_in_a_destructor", "failed", "SIGABRT"),
        ("dies::stack_overflow", "failed", "has overflowed its stack"),
        ("dies::exit", "failed", "unflushed\nnote: the test's process exited with code 0"),
        ("dies::exit_at_once", "failed", "exited with code 0"),
        ("dies::sigkill", "failed", "SIGKILL"),
        ("dies::with_a_fork_that_holds_the_pipes", "failed", "SIGSEGV"),
        (
            "dies::hang_and_ignore_sigterm",
            "failed",
            "going under\n\nstack of thread 'dies::hang_and_ignore_sigterm':",
        ),
        ("dies::closing_every_descriptor", "failed", "closed the worker's own pipe"),
        ("dies::writing_to_every_descriptor", "failed", "wrote to the harness's pipe"),
        ("disturbs::reads_stdin", "ok", ""),
    ]);
}

#[test]
fn a_disturbed_process_harms_no_other_test() {
    let sandbox = Sandbox::default();
    let mut command =
        sandbox.command(HOSTILE, "disturbs --test-threads 1 --format json --show-output");
    command.stdin(std::fs::File::open(sandbox.write("input", "for the runner")).unwrap());
    command.run().passed().has_results(&[
        ("disturbs::closes_stdout", "ok", ""),
        ("disturbs::closes_stdout_then", "ok", "still heard"),
        ("disturbs::directory", "ok", ""),
        ("disturbs::directory_then", "ok", ""),
        ("disturbs::environment", "ok", ""),
        ("disturbs::environment_then", "ok", ""),
        ("disturbs::forks_and_both_return", "ok", ""),
        ("disturbs::invalid_utf8", "ok", "bad \u{fffd}\u{fffd} \0"),
        ("disturbs::lookalike", "ok", "ghost"),
        ("disturbs::reads_stdin", "ok", ""),
    ]);
}

#[test]
fn a_quick_test_runs_once_and_is_never_stuck_behind_another() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(HOSTILE, "among_quick --test-threads 2 --format json --show-output");
    let results = run.failed().says(r#""passed": 1999"#).results();
    for number in (1000u32..3000).filter(|&number| number != 2000) {
        let said = number.is_multiple_of(173).then(|| format!("I am {number}"));
        assert_eq!(
            results[&format!("among_quick_ones::{number}")]["stdout"].as_str(),
            said.as_deref()
        );
    }
    let runs = (10..30).map(|file| sandbox.read(&format!("ran-{file}")).lines().count());
    assert_eq!(runs.sum::<usize>(), 2000);
}

#[test]
fn a_worker_that_dies_at_start_up_gives_one_error() {
    let run = Sandbox::default().run(HOSTILE, "start_up");
    run.failed().says("20 passed; 20 failed").says(
        "error: with DIE_AT_START=1, the worker process exited with code 127 while it started",
    );
    assert_eq!(run.stdout.matches("libbroken.so").count(), 1);
}

#[test]
fn a_workers_start_does_not_count_against_its_test() {
    Sandbox::default().run(HOSTILE, "slow_to_load").passed();
}

#[test]
fn a_crash_at_the_workers_exit_fails_the_run() {
    let run = Sandbox::default().run(HOSTILE, "crashes_at_exit");
    run.failed()
        .says("SIGABRT (signal 6) after its last test, crashes_at_exit")
        .says("7 bytes leaked");
}

#[test]
fn exit_0_fails_even_without_workers() {
    Sandbox::default()
        .run(HOSTILE, "--exact dies::exit --isolation none")
        .failed()
        .says("a test called `exit`");
}

#[test]
fn the_flag_beats_a_tests_own_limit() {
    for isolation in ["worker", "none"] {
        let words =
            format!("hang_and_ignore --timeout 100ms --timeout-scale 3 --isolation {isolation}");
        Sandbox::default().run(HOSTILE, &words).failed().says("timed out after 300ms");
    }
}
