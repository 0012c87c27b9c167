//! When a worker process is reused and when it is replaced, and that the harness does not disturb
//! the runtimes, profilers and coverage tools in it.

use std::collections::BTreeSet;
use std::process::Command;

use support::{Run, Runnable, Sandbox, sys};

const WARM_SUITE: &str = env!("CARGO_BIN_EXE_warm");
const ATTRIBUTES_SUITE: &str = env!("CARGO_BIN_EXE_attributes");

/// Runs the suite with one worker at a time. Returns the run, and the process id of each attempt.
fn run(words: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> (Run, Vec<String>) {
    let sandbox = Sandbox::default();
    let run = prepare(&mut sandbox.command(WARM_SUITE, &format!("{words} --test-threads 1"))).run();
    (run, sandbox.read("processes").lines().map(Into::into).collect())
}

fn distinct(processes: &[String]) -> usize {
    BTreeSet::from_iter(processes).len()
}

#[test]
fn a_skip_costs_no_worker() {
    let (run, processes) = run("--exact skips", |it| it);
    run.passed().says("3 passed; 0 failed; 3 ignored");
    assert_eq!(distinct(&processes), 1);
}

#[test]
fn what_a_skip_has_poisoned_decides_no_other_verdict() {
    for (words, profile) in
        [("poison", "%p"), ("poison --nocapture --skip 3_errs", "%p"), ("poison", "one")]
    {
        run(words, |it| it.env("LLVM_PROFILE_FILE", profile))
            .0
            .failed()
            .says("1 failed; 7 ignored")
            .says("test did not panic as expected")
            .says("workers replaced after a test met a lock that `skip!` had poisoned");
    }
}

#[test]
fn poison_is_known_on_a_pools_thread_and_not_by_the_word_alone() {
    run("pooled", |it| it).0.passed().says("1 passed; 0 failed; 1 ignored");
    run("worded", |it| it).0.failed().lacks("replaced");
}

#[test]
fn a_runtime_that_takes_signals_and_raises_a_limit_costs_no_worker() {
    let sandbox = Sandbox::default();
    let line = format!("ulimit -S -n 200 && exec '{WARM_SUITE}' runtime::starts --test-threads 1");
    sandbox.command("sh", "-c").arg(line).run().passed().says("6 passed");
    assert_eq!(BTreeSet::from_iter(sandbox.read("processes").lines()).len(), 1);
}

#[test]
fn taking_the_stacks_leaves_a_runtimes_signal_to_it() {
    let (run, _) = run("runtime::hangs", |it| it);
    assert_eq!(
        run.failed().says("runtime::hangs").stdout.matches("handler has run").count(),
        1,
        "{run}"
    );
}

#[test]
fn a_profilers_timer_keeps_running() {
    let (run, _) = run("has_a_profilers_timer --isolation none", |command| {
        sys::start_under_a_timer(command);
        command
    });
    run.passed().says("3 passed");
}

#[test]
fn the_summary_says_how_often_workers_were_replaced_and_why() {
    for (what, why) in [
        ("variable", "changed the variable MODEL_LOG (changes::0, "),
        ("child", "left a child process"),
        ("alarm", "left an alarm set"),
        ("limit", "lowered a resource limit"),
        ("signal", "ignored or reset SIGPIPE"),
        ("descriptor", "changed standard input, output or error"),
    ] {
        let (run, processes) = run("changes", |it| it.env("WHAT", what));
        run.passed().says(&format!("4 workers replaced after a test {why}"));
        assert_eq!(distinct(&processes), 4);
    }
    let (cured, processes) = run("changes", |it| it.env("WHAT", "variable").env("MODEL_LOG", "1"));
    cured.passed().lacks("replaced");
    assert_eq!(distinct(&processes), 1);
}

#[test]
fn the_harness_allocates_nothing_while_a_body_runs() {
    let sandbox = Sandbox::default();
    sandbox.run(WARM_SUITE, "counts_allocations --test-threads 2").passed();
    assert_eq!(sandbox.read("allocations"), "0\n".repeat(300));
}

#[test]
fn a_crash_that_may_be_excused_shares_no_process_whose_coverage_it_would_erase() {
    let (run, processes) = run("covered", |it| it.env("LLVM_PROFILE_FILE", "%p.profraw"));
    run.passed().lacks("warning");
    assert_eq!((distinct(&processes), &processes[0]), (2, &processes[1]));
}

#[test]
fn under_a_coverage_tool_that_sees_one_process_the_tests_run_in_that() {
    let sandbox = Sandbox::default();
    let mut one_file = sandbox.command(WARM_SUITE, "covered");
    one_file.env("LLVM_PROFILE_FILE", "all.profraw");
    let mut tarpaulin = sandbox.command(sandbox.install("/bin/sh", "cargo-tarpaulin"), "-c");
    tarpaulin.arg(format!("'{WARM_SUITE}' covered & echo $! >host; wait $!"));
    let with_workers = sandbox
        .command(WARM_SUITE, "covered --isolation worker")
        .env("LLVM_PROFILE_FILE", "all")
        .run();
    with_workers.passed().says("put `%m` or `%p` in LLVM_PROFILE_FILE");
    for mut command in [one_file, tarpaulin] {
        sandbox.write("processes", "");
        let child = command.start();
        let started = child.id();
        Run::of(child).passed().says("3 passed").says("warning: tests have run in a worker");
        let host = sandbox.read("host").trim().parse().unwrap_or(started).to_string();
        assert_eq!(sandbox.read("processes").lines().filter(|it| *it == host).count(), 2);
    }
}

#[test]
fn a_worker_stays_warm_until_a_test_fails() {
    let sandbox = Sandbox::default();
    sandbox.run(ATTRIBUTES_SUITE, "workers --test-threads 1").failed();
    let log = sandbox.read("workers");
    let (pids, threads): (Vec<_>, Vec<_>) =
        log.lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(
        pids.windows(2).map(|pair| pair[0] == pair[1]).collect::<Vec<_>>(),
        [true, true, false, false, false]
    );
    assert_eq!([threads[0], threads[5]], [r#"Some("workers::a")"#, r#"Some("main")"#]);
}
