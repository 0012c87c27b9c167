//! `hwtest::command`: what passes, and what a failure shows.

use support::{Run, Runnable, Sandbox};

fn run(sandbox: &Sandbox, filter: &str) -> Run {
    sandbox.write("suite.toml", "[env]\nSUITE = 'suite'\nOVER = 'suite'");
    sandbox.machine("m.json", &["sm_90"]);
    let words = format!("{filter} --format json --config suite.toml --machine m.json");
    sandbox.command(env!("CARGO_BIN_EXE_commands"), &words).env("INHERITED", "inherited").run()
}

#[test]
fn right_expectations_pass() {
    assert_eq!(run(&Sandbox::default(), "pass::").passed().results().len(), 6);
}

#[test]
fn wrong_ones_fail_at_the_tests_line_and_say_why() {
    let run = run(&Sandbox::default(), "fail::");
    run.failed().has_results(&[
        ("fail::shown", "failed", "status: exited with code 2\n--- stdout ---\nit's $HOME\n\"x\"|a b;$x|\n--- stderr ---\noops"),
        ("fail::diff", "failed", " a\n-c\n+b\n"),
        ("fail::forbidden_in_the_middle", "failed", "should not match `^ERROR`, but has: ERROR 7\n"),
        ("fail::abort_message", "failed", "abort message"),
        ("fail::bad_pattern", "failed", "a(\n     ^\nerror: unclosed group"),
        ("fail::missing_program", "failed", "cannot find the program `no-such-program`"),
        ("fail::missing_file", "failed", "trace should exist; its directory has other"),
        ("fail::json", "failed", "should be 2, but is 1"),
        ("fail::validator", "failed", "r1 is empty"),
        ("fail::unexpected_success", "failed", "the command should fail"),
    ]);
    for result in run.results().values() {
        assert!(
            result["stdout"].as_str().unwrap().contains("panicked at tests/fixtures/commands.rs:"),
            "{result}"
        );
    }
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

#[test]
fn skips_come_on_request() {
    run(&Sandbox::default(), "skip::").passed().has_results(&[
        ("skip::missing_wrapper", "ignored", "needs the program `no-such-tool`, found none"),
        ("skip::on_failure", "ignored", "`sh` exited with code 4"),
        ("skip::no_device_code", "ignored", "needs code for sm_90 in `sh`, found none"),
    ]);
}
