//! Retries on another device, and giving up a sick device: one on which tests fail that pass
//! elsewhere.

use support::Sandbox;

const SUITE: &str = env!("CARGO_BIN_EXE_devices");

#[test]
fn a_sick_device_is_given_up_and_the_report_says_so() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"; 2]);
    let run = sandbox.run(SUITE, "sick --machine m.json --test-threads 1 --report-dir out");
    run.failed()
        .says("12 passed; 1 failed")
        .says("stopped using nvidia GPU-0: sick::anywhere::")
        .says("it needs a device that the run has stopped using");
    assert_eq!(sandbox.read("used").lines().filter(|&device| device == "GPU-0").count(), 3);
    sandbox
        .run(env!("CARGO_BIN_EXE_subcommand"), "report out")
        .says("Sick devices")
        .says("nvidia GPU-0");
}

#[test]
fn flaky_tests_make_no_device_sick() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"; 8]);
    let run = sandbox.run(SUITE, "cold:: --machine m.json --test-threads 8");
    run.passed().says("61 passed").lacks("stopped using");
}

#[test]
fn a_retry_does_not_move_to_where_the_failure_is_expected() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90", "sm_80"]);
    let run = sandbox.run(SUITE, "regressed --machine m.json --format json");
    assert_eq!(run.failed().results()["regressed"]["devices"][0], "nvidia GPU-0");
}
