//! How a command and its output appear in the test's output, with secrets masked.

use support::{Runnable, Sandbox};

use super::run;

#[test]
fn every_command_is_a_part_of_its_tests_output() {
    let run = run(&Sandbox::default(), "shows:: --show-output");
    run.lacks("hunter2").says("environment (call): API_KEY=***").has_results(&[
        (
            "shows::at_a_plain_assertion",
            "failed",
            "--- stdout ---\nfirst 2\nstatus: exited with code 0\ncommand: ",
        ),
        ("shows::at_its_time_limit", "failed", "100000\nstuck in 2\n"),
        ("shows::on_request", "ok", "--- stderr ---\npassed 2\n"),
    ]);
    assert!(run.says("bytes of output cut").stdout.len() < 100_000);
}

#[test]
fn the_shown_command_can_be_pasted_and_keeps_secrets() {
    let sandbox = Sandbox::default();
    let results = run(&sandbox, "fail::shown").lacks("hunter2").results();
    let shown = results["fail::shown"]["stdout"].as_str().unwrap();
    let (command, layers) =
        shown.split_once("command: ").unwrap().1.split_once("\nenvironment").unwrap();
    let expected = " (suite): OVER=suite SUITE=suite\nenvironment (test): TEST=test\nenvironment (call): API_KEY=*** ODD='a b;$x'\n";
    assert!(layers.starts_with(expected), "{layers}");
    assert_eq!(
        sandbox.command("sh", "-c").arg(command).run().exited(2).stdout,
        "it's $HOME\n\"x\"|a b;$x|"
    );
}
