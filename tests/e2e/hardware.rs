//! Conditions and leases, on machine files.

use support::{Run, Runnable, Sandbox, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_hardware");

fn with(archs: &[&str]) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", archs);
    sandbox
}

#[test]
fn conditions_decide_and_say_why() {
    let sandbox = with(&["sm_80", "sm_90"]);
    let run = sandbox.run(SUITE, "conditions --machine m.json --format json --show-output");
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
        .run(SUITE, "xfail_crashes --machine m.json")
        .passed()
        .says("ok (xfail: old)")
        .says("1 failed as expected");
    sandbox.run(SUITE, "environment --show-output").passed().says("ON_GPU is unset");
    with(&["sm_80"])
        .run(SUITE, "picks --machine m.json")
        .says("with compute >= 9.0 and memory >= 40GiB, found compute 8.0");
}

#[test]
fn nothing_is_probed_that_no_selected_test_needs() {
    let sandbox = Sandbox::default();
    for words in ["--exact plain", "--list", "--ctest-export out"] {
        sandbox.command(SUITE, words).env("HWTEST_SYSROOT", "/no/such/root").run().passed();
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
        let mut command = sandbox
            .command(SUITE, &format!("plain needs_a_probe --format json --timeout-scale {scale}"));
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
    let sandbox = with(&["sm_80"]);
    let require = |text| sandbox.command(SUITE, "plain --machine m.json --require").arg(text).run();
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
    sandbox.run(SUITE, "--machine m.json").failed().says("m.json: missing field `id` on line 2");
    sandbox.run(SUITE, "--machine /dev/zero").failed().says("over the limit of 16 MiB");
}

#[test]
fn eight_gpus_run_eight_tests_at_once_beside_cpu_tests() {
    with(&["sm_90"; 8])
        .run(SUITE, "together --machine m.json --test-threads 10")
        .passed()
        .says("10 passed");
}

#[test]
fn shared_tests_have_one_device_at_once() {
    with(&["sm_90"])
        .run(SUITE, "shares --machine m.json --test-threads 3")
        .passed()
        .says("3 passed");
}

#[test]
fn leases_never_overlap_within_a_run_or_between_runs() {
    let sandbox = with(&["sm_90"; 3]);
    let runs: Vec<_> = (0..3)
        .map(|_| sandbox.command(SUITE, "leases --machine m.json --test-threads 4").start())
        .collect();
    for run in runs {
        Run::of(run).passed().says("16 passed");
    }
}

#[test]
fn a_wait_for_another_process_says_so_and_ends_when_that_one_is_killed() {
    let sandbox = with(&["sm_90"]);
    let mut holder = sandbox.command(SUITE, "holds --machine m.json").start();
    wait_until(|| !sandbox.read("holding").is_empty());
    let errors = std::fs::File::create(sandbox.path("errors")).unwrap();
    let mut waiter = sandbox.command(SUITE, "shows_masks --machine m.json");
    let waiter = waiter.stdout(std::process::Stdio::piped()).stderr(errors).spawn().unwrap();
    wait_until(|| sandbox.read("errors").contains("waiting for device nvidia GPU-0"));
    holder.kill().unwrap();
    holder.wait().unwrap();
    Run::of(waiter).passed().says("1 passed");
}

#[test]
fn a_nested_suite_uses_its_tests_lease_and_not_its_selection() {
    let sandbox = with(&["sm_90"; 2]);
    let mut command = sandbox.command(SUITE, "nests --machine m.json --timeout 60s");
    command
        .envs([("HWTEST_HW_CLASSIFICATION", "CUDA"), ("CUDA_VISIBLE_DEVICES", "1")])
        .run()
        .passed()
        .says("1 passed");
}

#[test]
fn a_lock_that_cannot_be_taken_is_an_error_only_where_one_is_needed() {
    let sandbox = with(&["sm_90"]);
    let mut command = sandbox.command(SUITE, "plain shows_masks --machine m.json");
    let run = command.env("HWTEST_LOCK_DIR", "/dev/null/locks").run();
    run.failed().says("1 passed; 1 failed").says("cannot take a lock in /dev/null/locks");
}
