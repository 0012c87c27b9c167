//! `#[run_setup]` and `#[run_teardown]`, which run once before and after all tests.

use support::{Run, Runnable, Sandbox, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_cases");

const BOTH_HOOKS: &str = "set-up\nteardown 127.0.0.1\n";

#[test]
fn hooks_run_once_and_only_if_a_test_does() {
    for isolation in ["worker", "none"] {
        let sandbox = Sandbox::default();
        sandbox.run(SUITE, "--list").passed();
        sandbox.run(SUITE, "params::empty").passed();
        sandbox.run(SUITE, &format!("reaches --isolation {isolation}")).passed().says("2 passed");
        assert_eq!(sandbox.read("hooks"), BOTH_HOOKS, "{isolation}");
    }
}

#[test]
fn teardown_runs_after_a_failed_set_up_and_after_ctrl_c() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(SUITE, "reaches").env("TROUBLE", "set-up").run();
    run.failed()
        .says("set-up `serve` at tests/fixtures/cases.rs:")
        .says("no port")
        .says("0 passed; 2 failed");
    assert_eq!(sandbox.read("hooks"), "set-up\nteardown unset\n");

    let sandbox = Sandbox::default();
    let runner = sandbox.command(SUITE, "hangs").start();
    wait_until(|| !sandbox.read("hanging").is_empty());
    sys::kill(runner.id(), sys::SIGINT);
    Run::of(runner).failed();
    assert_eq!(sandbox.read("hooks"), BOTH_HOOKS);
}

#[test]
fn a_teardown_that_panics_fails_the_run_with_its_message() {
    let run = Sandbox::default().command(SUITE, "reaches").env("TROUBLE", "teardown").run();
    run.failed().says("2 passed").says("teardown `stop`").says("it panicked: cannot stop");
}
