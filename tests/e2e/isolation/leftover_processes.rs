//! Child processes that a test leaves behind are killed, and no other process is.

use support::{Runnable, Sandbox, is_alive, sys};

const HOSTILE_SUITE: &str = env!("CARGO_BIN_EXE_hostile");
const VERDICTS_SUITE: &str = env!("CARGO_BIN_EXE_verdicts");

#[test]
fn children_left_behind_are_killed_and_reach_no_other_test() {
    let sandbox = Sandbox::default();
    let results = sandbox
        .run(HOSTILE_SUITE, "leaves:: --test-threads 1 --format json --show-output")
        .passed()
        .results();
    assert_eq!(results["leaves::children_then"].get("stdout"), None);
    assert_eq!(sandbox.pids().into_iter().map(is_alive).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn without_workers_a_child_neither_holds_the_run_up_nor_outlives_it() {
    let sandbox = Sandbox::default();
    sandbox.run(HOSTILE_SUITE, "leaves_a_fork --isolation none").passed().says("2 passed");
    assert_eq!(sandbox.pids().into_iter().map(is_alive).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn the_orphans_of_a_process_from_before_the_run_are_not_ours_to_kill() {
    let sandbox = Sandbox::default();
    let service =
        "until [ -s worker.pid ]; do sleep 0.01; done; sh -c 'sleep 60 & echo $! >other'; touch go";
    let script = format!(
        "({service}) >/dev/null 2>&1 & exec {HOSTILE_SUITE} waits_for_a_file --timeout 60s"
    );
    sandbox.command("sh", "-c").arg(script).run().passed();
    let other = sandbox.read("other").trim().parse().unwrap();
    assert!(is_alive(other));
    sys::kill(other as u32, sys::SIGKILL);
}

#[test]
fn no_server_outlives_the_run() {
    // In the first script the run inherits a child process from the shell, as it does after
    // `> >(cat)`.
    for script in [
        "sleep 1 >/dev/null 2>&1 & exec $0 servers::crashes",
        "TROUBLE=list exec $0 servers::listed",
    ] {
        let sandbox = Sandbox::default();
        sandbox.command("sh", "-c").args([script, VERDICTS_SUITE]).run().failed();
        assert_eq!(Vec::from_iter(sandbox.pids().into_iter().map(is_alive)), [false], "{script}");
    }
}
