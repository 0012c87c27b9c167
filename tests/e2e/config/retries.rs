//! Running a test again: `--retries`, `--repeat` and `--rerun-failed`.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

#[test]
fn a_retry_has_a_fresh_process_and_a_later_pass_is_flaky() {
    let flaky = |words: &str| {
        let sandbox = Sandbox::default();
        (
            sandbox.command(SUITE, &format!("flaky put {words}")).env("TROUBLE", "1").run(),
            sandbox.read("attempts"),
        )
    };
    let (run, attempts) = flaky("--retries 5");
    run.passed().says("ok (flaky: attempt 3)").says("1 flaky (passed on a retry): trouble::flaky");
    assert_eq!(attempts.lines().collect::<std::collections::BTreeSet<_>>().len(), 3);
    flaky("--retries 1").0.failed().says("[attempt 2]").says("30 passed; 1 failed");
    flaky("--retries 2 --deny flaky").0.failed().says("1 flaky test: trouble::flaky");
}

#[test]
fn without_workers_a_retry_is_not_lost_to_a_change_of_environment() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    let words = "flaky matmul --isolation none --retries 2 --machine m.json";
    sandbox
        .command(SUITE, words)
        .env("TROUBLE", "1")
        .run()
        .passed()
        .says("3 passed")
        .says("flaky: attempt 3");
}

#[test]
fn repeat_runs_each_test_until_it_fails() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "flaky --repeat 2").passed().says("1 passed");
    assert_eq!(sandbox.read("attempts").lines().count(), 2);
    sandbox
        .command(SUITE, "flaky --repeat 9")
        .env("TROUBLE", "1")
        .run()
        .failed()
        .says("failed on run 2 of 9");
}

#[test]
fn rerun_failed_runs_what_has_not_passed_since() {
    let sandbox = Sandbox::default();
    let binary = sandbox.install(SUITE, "copy");
    sandbox.command(&binary, "--skip odd").env("TROUBLE", "1").run().failed();
    assert_eq!(
        sandbox.run(&binary, "--list --rerun-failed").listed(),
        ["trouble::crashes", "trouble::flaky"]
    );
    sandbox.run(&binary, "crashes").passed();
    sandbox.run(&binary, "--rerun-failed").passed().says("1 passed");
    sandbox.run(&binary, "--rerun-failed").passed().says("running 0 tests");
}
