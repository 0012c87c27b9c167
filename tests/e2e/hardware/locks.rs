//! Locks within a run and between runs: tests never overlap, deadlock or wait forever.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use support::{Run, Runnable, Sandbox, wait_until};

const LOCKS_SUITE: &str = env!("CARGO_BIN_EXE_locks");
const CASES_SUITE: &str = env!("CARGO_BIN_EXE_cases");

/// Runs tests that each start their own suite again. If `cleared` is `1`, they remove
/// `HWTEST_HELD_LOCKS` from the nested run's environment.
fn nested(filter: &str, cleared: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    let words = format!("{filter} --machine m.json --test-threads 2 --timeout 60s");
    sandbox.command(LOCKS_SUITE, &words).env("CLEARED", cleared).run()
}

#[test]
fn nested_runs_neither_overlap_nor_wait_for_their_own_tests() {
    for (filter, cleared) in
        [("outer::plain", "0"), ("outer::shared", "0"), ("outer::same", "0"), ("outer::same", "1")]
    {
        nested(filter, cleared).passed().says("2 passed");
    }
}

#[test]
fn nested_runs_that_wait_for_each_other_end_with_an_error() {
    let run = nested("outer::cross", "0");
    run.failed()
        .says("1 passed; 1 failed")
        .says("deadlock")
        .says("waits for lock a")
        .says("waits for lock b");
}

#[test]
fn a_run_that_keeps_the_machine_lets_a_waiter_in() {
    let sandbox = Sandbox::default();
    let holder = sandbox.command(LOCKS_SUITE, "keeps_the_machine").start();
    wait_until(|| sandbox.path("holding").exists());
    sandbox.run(LOCKS_SUITE, "gets_in").passed().says("waiting for an exclusive test to end");
    Run::of(holder).passed().says("6000 passed");
}

/// Starts a run, and returns once its test holds the lock.
fn start_holder(command: &mut Command, sandbox: &Sandbox) -> Child {
    let holder = command.start();
    wait_until(|| sandbox.path("busy").exists());
    holder
}

/// Starts a run, and returns once it says that it is waiting for a lock, or has ended.
fn start_waiter(command: &mut Command, sandbox: &Sandbox) -> Child {
    let errors = File::create(sandbox.path("errors")).unwrap();
    let mut waiter = command.stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
    wait_until(|| {
        sandbox.read("errors").contains("waiting for") || waiter.try_wait().unwrap().is_some()
    });
    waiter
}

fn let_both_end(runs: [Child; 2], sandbox: &Sandbox) {
    sandbox.write("go", "");
    for run in runs {
        Run::of(run).passed().says("1 passed");
    }
}

#[test]
fn a_run_that_waits_for_a_slow_test_holds_up_no_other() {
    let sandbox = Sandbox::default();
    let slow = start_holder(&mut sandbox.command(LOCKS_SUITE, "holds"), &sandbox);
    let alone = start_waiter(&mut sandbox.command(LOCKS_SUITE, "inner::alone"), &sandbox);
    // The slow test ends only after `gets_in` has run, so this would hang if it were held up.
    sandbox.run(LOCKS_SUITE, "gets_in").passed().says("1 passed");
    let_both_end([slow, alone], &sandbox);
}

#[test]
fn a_run_publishes_its_lock_again_after_the_directory_is_removed() {
    let sandbox = Sandbox::default();
    let holder = start_holder(&mut sandbox.command(LOCKS_SUITE, "holds"), &sandbox);
    fs::remove_dir_all(sandbox.path("hwtest-locks")).unwrap();
    let has_lease = || sandbox.list("hwtest-locks").iter().any(|name| name.ends_with(".lease"));
    wait_until(|| sandbox.path("hwtest-locks").exists() && has_lease());
    let waiter = start_waiter(&mut sandbox.command(LOCKS_SUITE, "holds"), &sandbox);
    wait_until(|| sandbox.list("hwtest-locks").iter().any(|name| name.ends_with(".wait")));
    let_both_end([holder, waiter], &sandbox);
}

#[test]
fn any_user_can_use_the_locks_whatever_the_umask() {
    let sandbox = Sandbox::default();
    let holder = start_holder(
        sandbox.command("sh", "-c").args(["umask 077; exec $0 holds", LOCKS_SUITE]),
        &sandbox,
    );
    let waiter = start_waiter(&mut sandbox.command(LOCKS_SUITE, "holds"), &sandbox);
    let mode = |name: &str| {
        sandbox.path("hwtest-locks").join(name).metadata().unwrap().permissions().mode() & 0o7777
    };
    assert_eq!(mode(""), 0o1777);
    assert_eq!(
        Vec::from_iter(sandbox.list("hwtest-locks").iter().map(|name| mode(name))),
        [0o666; 3]
    );
    let_both_end([holder, waiter], &sandbox);
    assert_eq!(sandbox.list("hwtest-locks"), ["turn"]);
}

#[test]
fn locks_hold_between_runs_without_workers() {
    let sandbox = Sandbox::default();
    let start = |_| sandbox.command(CASES_SUITE, "locks::named --isolation none").start();
    for run in (0..3).map(start).collect::<Vec<_>>() {
        Run::of(run).passed().says("4 passed");
    }
}

#[test]
fn locks_hold_within_a_run_and_between_runs() {
    let sandbox = Sandbox::default();
    let runs: Vec<_> =
        (0..3).map(|_| sandbox.command(CASES_SUITE, "locks --test-threads 4").start()).collect();
    for run in runs {
        Run::of(run).passed().says("12 passed");
    }
}
