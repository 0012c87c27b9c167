//! Conditions (`#[requires]`, `when` and `--require`), and the facts, probes and machine files that
//! they are evaluated on.

use support::{Runnable, Sandbox};

use super::sandbox_with_gpus;

const HARDWARE_SUITE: &str = env!("CARGO_BIN_EXE_hardware");
const DEVICES_SUITE: &str = env!("CARGO_BIN_EXE_devices");
const SUITES_SUITE: &str = env!("CARGO_BIN_EXE_suites");

#[test]
fn conditions_decide_and_say_why() {
    let sandbox = sandbox_with_gpus(&["sm_80", "sm_90"]);
    let run =
        sandbox.run(HARDWARE_SUITE, "conditions --machine m.json --format json --show-output");
    run.failed().says(r#""xfailed": 1"#).has_results(&[
        ("conditions::met", "ok", ""),
        ("conditions::unmet", "ignored", "needs papi >= 7.10, found 7.1"),
        ("conditions::environment", "ok", "ON_GPU is 1"),
        ("conditions::picks_a_device", "ok", "on sm_90"),
        ("conditions::three", "ignored", "needs 3 GPUs, found 2"),
        ("conditions::of_a_vendor", "ignored", "needs a GPU from amd, found none"),
        ("conditions::xfail_crashes", "ok", "old"),
        ("conditions::xfail_elsewhere", "ok", ""),
        ("conditions::xfail_passes", "failed", "passed, but `#[xfail]` expects a failure: a bug"),
    ]);
    assert_eq!(sandbox.read("probes"), "papi\n");
    sandbox
        .run(HARDWARE_SUITE, "xfail_crashes --machine m.json")
        .passed()
        .says("ok (xfail: old)")
        .says("1 failed as expected");
    sandbox.run(HARDWARE_SUITE, "environment --show-output").passed().says("ON_GPU is unset");
    sandbox_with_gpus(&["sm_80"])
        .run(HARDWARE_SUITE, "picks --machine m.json")
        .says("with compute >= 9.0 and memory >= 40GiB, found compute 8.0");
}

#[test]
fn nothing_is_probed_that_no_selected_test_needs() {
    let sandbox = Sandbox::default();
    for words in ["--exact plain", "--list", "--ctest-export out"] {
        sandbox
            .command(HARDWARE_SUITE, words)
            .env("HWTEST_SYSROOT", "/no/such/root")
            .run()
            .passed();
    }
    assert_eq!(sandbox.read("probes"), "");
}

#[test]
fn a_probe_in_trouble_fails_the_tests_that_need_it() {
    for (trouble, scale, cause) in [
        ("error", 1.0, "no counters"),
        ("crash", 1.0, "its process was killed by SIGABRT"),
        ("hang", 0.02, "it did not finish within 300ms"),
    ] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.command(
            HARDWARE_SUITE,
            &format!("plain needs_a_probe --format json --timeout-scale {scale}"),
        );
        let note = format!("the probe `troubled` failed: {cause}");
        command
            .env("TROUBLE", trouble)
            .run()
            .failed()
            .has_results(&[("plain", "ok", ""), ("needs_a_probe", "failed", &note)]);
    }
}

#[test]
fn require_fails_at_once() {
    let sandbox = sandbox_with_gpus(&["sm_80"]);
    let require =
        |text| sandbox.command(HARDWARE_SUITE, "plain --machine m.json --require").arg(text).run();
    require("gpus >= 1").passed();
    require("gpus >= 2").failed().says("needs gpus >= 2, found 1").lacks("running");
    require("gpu and pappi")
        .failed()
        .says("did you mean `papi`?\n    gpu and pappi\n            ^");
}

#[test]
fn a_bad_machine_file_is_refused_with_its_place() {
    let sandbox = Sandbox::default();
    sandbox.write("m.json", "\u{feff}{\"version\": 1,\r\n\"devices\": [{\"vendor\": \"amd\"}]}");
    sandbox
        .run(HARDWARE_SUITE, "--machine m.json")
        .failed()
        .says("m.json: missing field `id` on line 2");
    sandbox.run(HARDWARE_SUITE, "--machine /dev/zero").failed().says("over the limit of 16 MiB");
}

#[test]
fn an_mpi_test_without_mpi_skips_or_runs_once() {
    let sandbox = Sandbox::default();
    let mut command =
        sandbox.command(env!("CARGO_BIN_EXE_mpi"), "passes optional --format json --show-output");
    command.env("PATH", "/no/such/place").run().passed().has_results(&[
        ("passes", "ignored", "needs mpi, found none"),
        ("optional", "ok", "ran as 0"),
    ]);
}

#[test]
fn conditions_and_lists_see_the_instance() {
    let sandbox = Sandbox::default();
    sandbox
        .command(DEVICES_SUITE, "conditions --format json --show-output")
        .env("OUTER", "theirs")
        .run()
        .failed()
        .has_results(&[
            ("conditions::crashes_instead", "failed", "expects a failure that matches `rounding`"),
            ("conditions::errs", "ok", "unsupported"),
            ("conditions::generic::f32::1", "ok", ""),
            ("conditions::generic::f32::2", "ok", "assertion failed"),
            ("conditions::generic::u8::1", "ok", ""),
            ("conditions::generic::u8::2", "ok", ""),
            ("conditions::lists::grow::default", "ok", "first:module:last theirs:ours only|"),
            ("conditions::lists::grow::more", "ok", "variant:first:module:last theirs:ours only|"),
            ("conditions::may_pass", "ok", ""),
            ("conditions::on_no_board", "ignored", "needs env(BOARD) != a, found a"),
            ("conditions::on_the_board_with_the_variable", "ok", ""),
            ("conditions::over_mesas_variable", "ok", ""),
            ("conditions::overflows_under_its_name", "failed", "has overflowed its stack"),
            ("conditions::only_masked::default", "ignored", "needs env(X), found none"),
            ("conditions::only_masked::masked", "ok", ""),
        ]);
    sandbox
        .run(DEVICES_SUITE, "--exact conditions::errs --nocapture")
        .passed()
        .says("Error: \"unsupported\"");
    let mut in_process = sandbox.command(DEVICES_SUITE, "grow --isolation none --show-output");
    let run = in_process.env("OUTER", "theirs").run();
    assert_eq!(run.passed().stdout.matches(" theirs:ours only|").count(), 2, "{run}");
}

#[test]
fn the_facts_that_tests_ask_for_are_shown_with_their_programs() {
    let sandbox = Sandbox::default();
    let run = |words| sandbox.command(SUITES_SUITE, words).env("API_KEY", "hunter2").run();
    let shown = run("--show-config")
        .passed()
        .lacks("hunter2")
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        shown.contains("env(API_KEY) *** exe(no-such) false exe(sh) true /")
            && shown.contains("bin/sh mpi "),
        "{shown}"
    );
    sandbox.write(
        "m.json",
        &run("--show-config --format json").says(r#""exe(sh)": true"#).lacks("API_KEY").stdout,
    );
    run("--show-config --machine m.json").passed();
}
