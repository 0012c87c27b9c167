//! One test cannot take the run down, whatever it does.

use std::io::{BufRead, BufReader};

use support::{Run, Runnable, Sandbox, is_alive, sys, wait_until};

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
fn live_output_does_not_corrupt_json() {
    let run = Sandbox::default().run(HOSTILE, "lookalike --format json --nocapture");
    run.passed().has_results(&[("disturbs::lookalike", "ok", "")]);
    assert!(run.stderr.ends_with("no newline"), "{run}");
}

#[test]
fn output_from_every_source_lands_on_its_test() {
    for isolation in ["worker", "process", "none"] {
        let words = format!(
            "every_source --format json --show-output --test-threads 3 --isolation {isolation}"
        );
        let results = Sandbox::default().run(HOSTILE, &words).passed().results();
        for n in 0..8 {
            let expected = format!("rust {n}, c {n}, thread {n}, child {n}, unflushed {n}");
            assert_eq!(
                results[&format!("capture::every_source::{n}")]["stdout"],
                expected,
                "{isolation}"
            );
        }
    }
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
fn children_left_behind_are_killed_and_reach_no_other_test() {
    let sandbox = Sandbox::default();
    let results = sandbox
        .run(HOSTILE, "leaves:: --test-threads 1 --format json --show-output")
        .passed()
        .results();
    assert_eq!(results["leaves::children_then"].get("stdout"), None);
    assert_eq!(sandbox.pids().into_iter().map(is_alive).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn half_a_gigabyte_of_output_is_cut_and_fills_no_process() {
    let run = Sandbox::default().run(HOSTILE, "floods --test-threads 1 --show-output");
    run.passed()
        .says("2 passed")
        .says("the head\nxxx")
        .says("xxxthe tail")
        .says("[... 498951442 bytes of output cut ...]");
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
fn without_workers_a_child_neither_holds_the_run_up_nor_outlives_it() {
    let sandbox = Sandbox::default();
    sandbox.run(HOSTILE, "leaves_a_fork --isolation none").passed().says("2 passed");
    assert_eq!(sandbox.pids().into_iter().map(is_alive).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn the_orphans_of_a_process_from_before_the_run_are_not_ours_to_kill() {
    let sandbox = Sandbox::default();
    let service =
        "until [ -s worker.pid ]; do sleep 0.01; done; sh -c 'sleep 60 & echo $! >other'; touch go";
    let script =
        format!("({service}) >/dev/null 2>&1 & exec {HOSTILE} waits_for_a_file --timeout 60s");
    sandbox.command("sh", "-c").arg(script).run().passed();
    let other = sandbox.read("other").trim().parse().unwrap();
    assert!(is_alive(other));
    sys::kill(other as u32, sys::SIGKILL);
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

fn signalled_while_stuck(signal: i32) -> (Run, Sandbox) {
    let sandbox = Sandbox::default();
    let runner = sandbox.command(HOSTILE, "stuck --test-threads 1").start();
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
fn nocapture_streams_while_the_test_runs() {
    let sandbox = Sandbox::default();
    let mut runner = sandbox.command(HOSTILE, "waits_for_a_file --nocapture --timeout 60s").start();
    let mut lines = BufReader::new(runner.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with("waiting")));
    sandbox.write("go", "");
    assert!(lines.any(|line| line.starts_with("test result: ok")));
    Run::of(runner).passed();
}

#[test]
fn ctrl_z_stops_the_workers_and_their_clocks() {
    let sandbox = Sandbox::default();
    let runner = sandbox.command(HOSTILE, "waits_for_a_file").start();
    wait_until(|| sandbox.pids().len() == 1);
    sys::kill(runner.id(), sys::SIGTSTP);
    let is_stopped =
        |pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    wait_until(|| is_stopped(sandbox.pids()[0]) && is_stopped(runner.id() as i32));
    // Longer than the test's limit.
    std::thread::sleep(std::time::Duration::from_millis(2200));
    sandbox.write("go", "");
    sys::kill(runner.id(), sys::SIGCONT);
    Run::of(runner).passed();
}
