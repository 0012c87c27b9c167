//! `cargo hwtest run --binary`: one schedule for binaries that are already built, without cargo.

use std::fs::File;
use std::process::Command;

use support::{Run, Runnable, Sandbox, is_alive, sys, wait_until};

const LOCKS: &str = env!("CARGO_BIN_EXE_locks");

/// Builds a `cargo hwtest run --binary` command. `binaries` are names of files in the sandbox.
fn command(sandbox: &Sandbox, binaries: &[&str], words: &str) -> Command {
    let binaries = String::from_iter(binaries.iter().map(|name| format!("--binary {name} ")));
    let mut command =
        sandbox.command(env!("CARGO_BIN_EXE_subcommand"), &format!("run {binaries} -- {words}"));
    command.env("CARGO", "/no/cargo");
    command
}

fn with_suite(suite: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.install(suite, "suite");
    sandbox
}

/// Writes a script that contains libtest's help text, by which hwtest recognizes a harness that can
/// list its tests.
fn harness(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.script(name, &format!("# List all tests and benchmarks\n{text}"));
}

#[test]
fn locks_and_devices_hold_across_binaries() {
    let sandbox = with_suite(LOCKS);
    sandbox.machine("m.json", &["sm_90"]);
    let run = command(&sandbox, &["suite"; 3], "inner:: --machine m.json --test-threads 6").run();
    run.passed().says("12 passed").lacks("in another process");
}

#[test]
fn a_binary_that_cannot_describe_itself_is_named_and_the_others_run() {
    let sandbox = with_suite(LOCKS);
    harness(&sandbox, "crashes", "echo last words; kill -SEGV $$");
    harness(&sandbox, "hangs", "echo $$ > hangs.pid; exec sleep 600");
    // These bytes start the first reply of an older version of hwtest.
    harness(&sandbox, "older", r"printf '\367hy' > /dev/fd/${HWTEST_WORKER#*,}");
    let binaries = ["crashes", "hangs", "older", "absent", "suite"];
    command(&sandbox, &binaries, "--exact inner::a --timeout-scale 0.05 --report-dir out")
        .run()
        .failed()
        .says("crashes: it was killed by SIGSEGV")
        .says("last words")
        .says("hangs: it did not describe itself within 3s")
        .says("older: it uses a version of hwtest")
        .says("absent: it cannot be started")
        .says("1 passed");
    assert!(!is_alive(sandbox.pids()[0]));
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out").exited(1).says("MISSING: crashes");
    command(&sandbox, &["crashes", "suite"], "--list").run().failed().says("inner::a: test");
    command(&sandbox, &["crashes"], "").run().failed().says("SIGSEGV");
}

#[test]
fn a_harness_that_cannot_list_is_one_job() {
    let sandbox = Sandbox::default();
    sandbox.script("refuses", "[ $# = 0 ] || exit 2");
    sandbox.script("fails", "echo its own words; exit 3");
    command(&sandbox, &["refuses", "fails"], "--format json")
        .run()
        .failed()
        .has_results(&[("fails main", "failed", "its own words"), ("refuses main", "ok", "")]);
}

#[test]
fn an_interrupt_gives_the_summary_so_far() {
    let sandbox = with_suite(LOCKS);
    sandbox.script("waits", "echo $$ > waits.pid; exec sleep 600");
    let runner =
        command(&sandbox, &["suite", "waits"], "--exact inner::a main --test-threads 1").start();
    wait_until(|| !sandbox.pids().is_empty());
    sys::kill(runner.id(), sys::SIGINT);
    Run::of(runner).failed().says("interrupted by SIGINT").says("test result: FAILED. 1 passed");
    assert!(!is_alive(sandbox.pids()[0]));
}

#[test]
fn a_signal_while_a_harness_lists_leaves_no_process_and_no_file() {
    let sandbox = Sandbox::default();
    harness(&sandbox, "lists", "sleep 600 & echo $! > server.pid; echo $$ > lists.pid; wait");
    let runner = command(&sandbox, &["lists"], "").start();
    wait_until(|| sandbox.pids().len() == 2);
    sys::kill(runner.id(), sys::SIGTERM);
    Run::of(runner).failed().says("interrupted by SIGTERM");
    wait_until(|| !sandbox.pids().into_iter().any(|pid| sandbox.has_process(pid)));
    assert_eq!(sandbox.list(""), ["lists", "lists.pid", "root", "server.pid", "source"]);
}

#[test]
fn a_rerun_with_no_record_takes_all_tests_and_says_so() {
    command(&with_suite(LOCKS), &["suite"], "--exact inner::a inner::b --rerun-failed")
        .run()
        .passed()
        .says("so it selects all its tests")
        .says("2 passed");
}

#[test]
fn the_binary_that_took_longest_starts_first_the_next_time() {
    let sandbox = Sandbox::default();
    for (name, seconds) in [("a", 0), ("b", 0), ("c", 2)] {
        let pause = format!("[ -e again ] || sleep {seconds}");
        // The first two to start wait for each other.
        let meet = "echo ${0##*/} >> order; until [ $(wc -l < order) -ge 2 ]; do sleep 0.01; done";
        sandbox.script(name, &format!("{meet}; {pause}"));
    }
    let last = || {
        sandbox.write("order", "");
        command(&sandbox, &["a", "b", "c"], "--test-threads 2").run().passed();
        sandbox.write("again", "");
        sandbox.read("order").lines().last().unwrap().to_owned()
    };
    assert_eq!(last(), "c");
    assert_ne!(last(), "c");
}

#[test]
fn overrides_apply_by_name_binary_and_machine_and_the_last_wins() {
    let sandbox = Sandbox::default();
    for name in ["a", "b"] {
        let body = "echo ${0##*/} $SET $WRAPPED >> log; [ $(grep -c ^${0##*/} log) = 2 ]";
        sandbox.script(name, body);
    }
    let config = "[[override]]\nmatch = '^main$'\nenv.SET = 'first'\n\
        [[override]]\nbinary = '^b$'\nretries = 1\nwrap = 'env WRAPPED=yes'\nenv.SET = 'second'\n\
        [[override]]\nwhen = 'gpus > 0'\nenv.SET = 'on a GPU'\n\
        [[override]]\ntag = 'slow'\nenv.SET = 'tagged'";
    sandbox.write("c.toml", config);
    let run = command(&sandbox, &["a", "b"], "--config c.toml --test-threads 1").run();
    run.failed().says("1 passed; 1 failed");
    assert_eq!(sandbox.read("log"), "a first\nb second yes\nb second yes\n");
}

#[test]
fn a_harness_that_exits_before_its_counts_has_not_passed() {
    let sandbox = Sandbox::default();
    harness(
        &sandbox,
        "mimic",
        "case $1 in --list) echo 'exits: test';; *) echo running 1 test;; esac",
    );
    command(&sandbox, &["mimic"], "")
        .run()
        .failed()
        .says("exited with code 0 before the test ended");
}

#[test]
fn skip_takes_out_a_whole_job_only_by_its_full_name() {
    let sandbox = Sandbox::default();
    sandbox.script("opaque", "true");
    command(&sandbox, &["opaque"], "--skip ai").run().passed().says("1 passed");
    command(&sandbox, &["opaque"], "--skip main").run().passed().says("0 passed");
}

#[test]
fn a_test_can_start_its_own_binary_though_that_was_given_through_a_link() {
    let sandbox = with_suite(env!("CARGO_BIN_EXE_processes"));
    std::os::unix::fs::symlink(".", sandbox.path("link")).unwrap();
    command(&sandbox, &["link/suite"], "own_binary").run().passed().says("6 passed");
}

#[test]
fn a_benchmark_that_exits_before_criterion_says_success_has_not_passed() {
    let sandbox = Sandbox::default();
    let list = "printf 'ends: benchmark\\nexits: benchmark\\n'";
    let cases = format!(
        "case $* in --list*) {list};; *ends) echo Testing ends; echo Success;; *) echo Testing exits;; esac"
    );
    harness(&sandbox, "bench", &cases);
    command(&sandbox, &["bench"], "--format json").run().failed().has_results(&[
        ("bench ends", "ok", ""),
        ("bench exits", "failed", "exited with code 0 before the test ended"),
    ]);
}

#[test]
fn ignored_selects_from_a_harness_whose_tests_are_all_ignored() {
    let sandbox = Sandbox::default();
    let counts = "echo 'test result: ok. 0 passed; 0 failed; 1 ignored;'";
    let cases =
        format!("case $* in --list*) echo 'only: test';; *-ignored*) exit 1;; *) {counts};; esac");
    harness(&sandbox, "mimic", &cases);
    command(&sandbox, &["mimic"], "").run().passed().says("0 failed; 1 ignored");
    command(&sandbox, &["mimic"], "--ignored").run().failed().says("1 failed");
}

#[test]
fn the_pass_of_a_part_does_not_mend_a_whole_job() {
    let sandbox = Sandbox::default();
    sandbox.script("opaque", "[ \"$1\" = good -o -e mended ]");
    let run =
        |words: &str| command(&sandbox, &["opaque"], &format!("--report-dir out {words}")).run();
    let report = || sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out");
    run("").failed();
    run("good --failed-in out").passed().says("1 passed");
    report().exited(1).says("0 passed; 1 failed");
    run("--rerun-failed").failed();
    sandbox.write("mended", "");
    run("--failed-in out").passed().says("1 passed");
    report().passed();
    run("--rerun-failed").passed().says("0 passed");
}

#[test]
fn each_binary_has_its_own_set_up_and_teardown() {
    let sandbox = with_suite(env!("CARGO_BIN_EXE_cases"));
    command(&sandbox, &["suite"; 2], "reaches_the_server").run().passed().says("4 passed");
    assert_eq!(sandbox.read("hooks"), "set-up\nset-up\nteardown 127.0.0.1\nteardown 127.0.0.1\n");
}

#[test]
fn a_driver_is_asked_once_for_all_binaries() {
    let sandbox = with_suite(LOCKS);
    let mut command = command(&sandbox, &["suite"; 3], "inner::gpu");
    command.env("CUDA_VISIBLE_DEVICES", "0");
    let run = command.env("LD_LIBRARY_PATH", &*crate::hardware::NVML).env("NVML", "counted").run();
    run.passed().says("3 passed");
    assert_eq!(sandbox.read("nvml-calls"), "init\n");
}

#[test]
fn a_failure_is_shown_while_the_run_goes_on() {
    let sandbox = Sandbox::default();
    sandbox.script("fails", "echo its own words; exit 3");
    sandbox.script("waits", "until grep -q 'its own words' shown; do sleep 0.01; done");
    let mut command = command(&sandbox, &["fails", "waits"], "--test-threads 2 --timeout 60s");
    let status = command.stdout(File::create(sandbox.path("shown")).unwrap()).status().unwrap();
    assert!(!status.success() && sandbox.read("shown").contains("1 passed; 1 failed"));
}

#[test]
fn flags_that_judge_or_stop_a_run_span_the_binaries() {
    let sandbox = with_suite(LOCKS);
    sandbox.install(env!("CARGO_BIN_EXE_causes"), "causes");
    sandbox.script("fails", "exit 3");
    sandbox.script("wrapped", "[ $# = 0 -a \"$WRAPPED\" = yes ]");
    let run =
        |binaries: &[&str], words| command(&sandbox, binaries, words).env("CULPRITS", "17").run();
    run(&["suite"; 2], "inner::gpu --deny skipped").failed().says("has 2 skipped tests");
    run(&["suite"; 2], "inner::a --require gpu").failed().says("does not meet --require");
    run(&["suite", "causes"], "--show-config").passed().says("Devices");
    run(&["fails"; 2], "--fail-fast --test-threads 1").failed().says("0 passed; 1 failed");
    run(&["suite", "causes"], "earlier victim --bisect --test-threads 1")
        .failed()
        .says("fails after order::earlier::17");
    let mut wrapped = command(&sandbox, &["wrapped", "suite"], "--exact main inner::a --wrap");
    wrapped.arg("env WRAPPED=yes").run().passed().says("2 passed");
}

#[test]
fn a_flag_of_ours_among_cargos_is_named() {
    let run = Sandbox::default().run(env!("CARGO_BIN_EXE_subcommand"), "run --report-dir=out");
    run.failed().says("`--report-dir` is a flag of hwtest, not of cargo; put it after `--`");
}
