//! What a test may count on in libtest's process, and wrappers around ours.

use std::collections::BTreeSet;

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_processes");

#[test]
fn a_test_sees_none_of_our_flags() {
    for isolation in ["worker", "none"] {
        let words =
            format!("sees_libtests --isolation {isolation} --hw-classification UNCLASSIFIED");
        Sandbox::default().run(SUITE, &words).passed().says("1 passed");
    }
}

#[test]
fn a_test_that_starts_its_own_binary_gets_that_processs_own_end() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "own_binary").passed().says("6 passed");
    assert_eq!(sandbox.read("set-ups"), "\n");
}

#[test]
fn a_stopped_daemon_goes_away_and_other_children_keep_their_status() {
    Sandbox::default().run(SUITE, "daemons").passed().says("4 passed");
}

#[test]
fn while_snapshots_are_rewritten_all_tests_share_one_process() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(SUITE, "rewriting --test-threads 3").env("UPDATE_EXPECT", "1").run();
    run.failed()
        .says("2 passed; 1 failed; 1 ignored")
        .says("a run with UPDATE_EXPECT gets one environment");
    assert_eq!(BTreeSet::from_iter(sandbox.read("processes").lines()).len(), 1);
}

#[test]
fn values_and_types_that_differ_only_in_symbols_are_spelled_out() {
    let names = ["a_b", "a_slash_b", "a_space_b", "empty", "plus", "star", "x_y"];
    let mut expected =
        Vec::from_iter(["__"].iter().chain(&names).map(|name| format!("symbols::ref_u8::{name}")));
    expected.sort();
    assert_eq!(Sandbox::default().run(SUITE, "--list --exact symbols::ref_u8").listed(), expected);
}

#[test]
fn a_wrapper_has_one_test_and_its_exit_is_that_tests() {
    let sandbox = Sandbox::default();
    let words = "--exact checked::wrapped checked::clean --format json --show-output";
    sandbox
        .run(SUITE, words)
        .passed()
        .has_results(&[("checked::wrapped", "ok", "its own"), ("checked::clean", "ok", "")]);

    let wrapped = |command: &str| sandbox.command(SUITE, words).args(["--wrap", command]).run();
    wrapped(r#"sh -c '"$0"; echo a report; exit 9'"#).failed().says("--wrap").has_results(&[
        (
            "checked::wrapped",
            "failed",
            "unset\na report\nnote: the test's process exited with code 9",
        ),
        ("checked::clean", "failed", "a report"),
    ]);
    wrapped("true").failed().says("exited with code 0 while it started");
    wrapped("no-such-tool").failed().says("no-such-tool: No such file");
    wrapped("'open").failed().says("with its quotes closed");
}

#[test]
fn without_isolation_the_process_replaces_itself_once_for_all_environments() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_devices"), "grow errs --isolation none");
    // The loader then logs each start of a program, under its process id.
    let process = command.env("LD_DEBUG", "libs").start();
    let start = format!("{}:\ttransferring control", process.id());
    let run = support::Run::of(process);
    assert_eq!(run.passed().says("3 passed").stderr.matches(&start).count(), 2);
}
