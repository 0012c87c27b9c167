//! What a test may assume about its process under libtest also holds under hwtest: its arguments,
//! starting its own binary, and its child processes.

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
