//! The checks on a command's result: which pass, which fail and why, and which skip the test.

use support::Sandbox;

use super::run;

#[test]
fn right_expectations_pass() {
    let run = run(&Sandbox::default(), "pass:: --show-output");
    assert_eq!(run.passed().results().len(), 11);
    run.says("tool lacks TOOL_KEY, which looks secret")
        .says("set lacks TOOL_LINES")
        .says("env lacks MY_TOKEN");
}

#[test]
fn wrong_ones_fail_at_the_tests_line_and_say_why() {
    let run = run(&Sandbox::default(), "fail::");
    run.failed().has_results(&[
        ("fail::shown", "failed", "--- stdout ---\nit's $HOME\n\"x\"|a b;$x|\n--- stderr ---\noops\nstatus: exited with code 2\n"),
        ("fail::one_of_many_files", "failed", "d/b.log should not match `dropped`, but has: dropped 3"),
        ("fail::no_file_lacks_nothing", "failed", "out/*.log should exist"),
        ("fail::rewrite_step", "failed", "but has: ERROR: nothing instrumented"),
        ("fail::validators_output", "failed", "the output should match `enter`"),
        ("fail::after_a_skipping_check", "failed", "the output should match `b`"),
        ("fail::unbuilt_example", "failed", "run `cargo build --example transpose`"),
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
fn skips_come_on_request() {
    run(&Sandbox::default(), "skip::").passed().has_results(&[
        ("skip::missing_wrapper", "ignored", "needs the program `no-such-tool`, found none"),
        ("skip::on_a_check", "ignored", "should not match `no counters`"),
        ("skip::on_the_output_of_a_step", "ignored", "should not match `ERROR`"),
        ("skip::on_failure", "ignored", "`sh` exited with code 4"),
        ("skip::no_device_code", "ignored", "needs code for sm_90 in `sh`, found none"),
    ]);
}

#[test]
fn an_amd_device_needs_the_code_of_the_architecture_that_it_is_told_to_be() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "m.json",
        r#"{"version": 1, "devices": [{"vendor": "amd", "id": "0", "arch": "gfx1032"}]}"#,
    );
    let run = sandbox.run(env!("CARGO_BIN_EXE_commands"), "no_device_code --machine m.json");
    run.passed().says("needs code for gfx1030 in `sh`");
}
