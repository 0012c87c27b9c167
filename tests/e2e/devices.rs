//! Providers, an instance for each device, budgets, and a sick device.

use std::collections::BTreeMap;

use support::{Run, Runnable, Sandbox};

use crate::package::{CHECKOUT, Package};

const SUITE: &str = env!("CARGO_BIN_EXE_devices");

fn with_boards(mode: &str, words: &str) -> Run {
    Sandbox::default().command(SUITE, words).env("BOARDS", mode).run()
}

const PROVIDED: [(&str, &str, &str); 7] = [
    ("provided::everywhere::Big_One", "ok", "a rounding error"),
    ("provided::everywhere::cpu", "ok", "unset unset unset unset|"),
    ("provided::everywhere::small_api_1.10", "ok", "b v1 unset unset|"),
    ("provided::everywhere::small_no_api", "ok", "c v1 unset unset|"),
    ("provided::half", "ok", "a v1 pci-0000_02_00_0 unset|"),
    ("provided::pair", "ok", "b,c v1 unset unset|"),
    ("provided::too_new", "ignored", "needs a device from boards with api >= 1.11, found 1.10"),
];

#[test]
fn a_providers_devices_bring_their_facts_and_variables() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(SUITE, "provided --format json --show-output");
    assert_eq!(
        run.passed().has_results(&PROVIDED).results()["provided::pair"]["devices"][1],
        "boards c"
    );
    assert_eq!(sandbox.read("asked"), "boards\n");
    sandbox
        .run(SUITE, "--explain --exact provided::pair")
        .says("leases 2 of 2 suitable devices from boards");
    sandbox
        .run(SUITE, "--show-config")
        .passed()
        .says("0000:02:00.0  cache=4MiB f16=true BOARD=a KIT=v1");
}

#[test]
fn a_machine_file_stands_in_for_a_provider() {
    let sandbox = Sandbox::default();
    sandbox.write("m.json", &sandbox.run(SUITE, "--show-config --format json").passed().stdout);
    let mut command =
        sandbox.command(SUITE, "provided --machine m.json --format json --show-output");
    command.env("BOARDS", "crashes").run().passed().has_results(&PROVIDED);
}

#[test]
fn a_provider_is_not_asked_where_no_test_needs_it() {
    let sandbox = Sandbox::default();
    for words in ["--hw-classification GENERIC CPU", "--exact generic", "--ctest-export out"] {
        sandbox.run(SUITE, words).passed();
    }
    assert_eq!(sandbox.read("asked"), "");
}

#[test]
fn a_broken_provider_fails_its_tests_and_an_empty_one_skips_them() {
    for (mode, cause) in [
        ("errs", "no bus"),
        ("crashes", "its process was killed by SIGABRT"),
        ("hangs", "it did not finish within 4s 500ms"),
        ("twins", "two boards devices have the id `a`"),
    ] {
        let scale = if mode == "hangs" { 0.05 } else { 1.0 };
        let run = with_boards(mode, &format!("provided --timeout-scale {scale}"));
        run.failed()
            .says("1 passed; 4 failed")
            .says("the provider `boards` at tests/fixtures/devices.rs:")
            .says(cause);
    }
    // As nextest would ask, having listed the tests while the provider worked.
    with_boards("errs", "--exact provided::everywhere::small").failed().says("no bus");
    with_boards("none", "provided")
        .passed()
        .says("4 ignored")
        .says("needs a device from boards, found none");
}

#[test]
fn a_fact_that_no_device_has_is_a_mistake() {
    with_boards("plain", "--exact provided::half")
        .failed()
        .says("error: tests/fixtures/devices.rs:")
        .says("unknown fact `f16`; did you mean `f16c`?");
}

#[test]
fn a_provider_may_stand_in_a_library_and_an_unknown_one_is_named() {
    let provider = "#[hwtest::provider] pub fn adapters() -> Vec<hwtest::Device> { vec![hwtest::Device::new(\"0\")] }";
    let tests = "#![deny(warnings)] use provides::adapters;
        #[hwtest::gpu(from = adapters)] fn imported() {}
        mod inner { #[hwtest::gpu(from = provides::adapters)] fn by_path() {} }";
    let files = [
        ("src/lib.rs", provider),
        ("tests/good.rs", tests),
        ("tests/bad.rs", "use provides as _;\n#[hwtest::gpu(from = adaptors)] fn t() {}"),
    ];
    let manifest = format!("[dependencies]\nhwtest.path = '{CHECKOUT}/harness'");
    let package = Package::on_stand_in("provides", "2024", &manifest, &files);
    package.shell("cargo test --test good").passed().says("2 passed");
    package
        .shell("cargo test --test bad")
        .failed()
        .says("tests/bad.rs:2:22: `adaptors` is not a `#[provider]`; did you mean `adapters`?");
}

#[test]
fn one_card_is_never_leased_twice_whoever_found_it() {
    let sandbox = Sandbox::default();
    sandbox.write("m.json", r#"{"version": 1, "devices": [{"vendor": "nvidia", "id": "GPU-0", "pci": "00000000:02:00.0"}]}"#);
    let start = |filter| {
        sandbox
            .command(SUITE, &format!("{filter} --machine m.json --test-threads 4 --show-output"))
            .start()
    };
    let [both, boards, gpus] = ["one_card", "as_a_board", "as_a_gpu"].map(start).map(Run::of);
    both.passed().says("10 passed");
    boards.passed();
    gpus.passed().says("unset unset pci-0000_02_00_0 GPU-0|");
}

/// For each device, the most tests and the most GiB that were on it at once.
fn peaks(sandbox: &Sandbox) -> Vec<[i64; 2]> {
    let mut devices = BTreeMap::<String, [[i64; 2]; 2]>::new();
    for line in sandbox.read("stays").lines() {
        let words = Vec::from_iter(line.split(' '));
        let [now, peak] = devices.entry(words[0].into()).or_default();
        for kind in 0..2 {
            now[kind] += words[kind + 1].parse::<i64>().unwrap();
            peak[kind] = peak[kind].max(now[kind]);
        }
    }
    devices.into_values().map(|[_, peak]| peak).collect()
}

/// Starts a run for each of `filters` at once.
fn together(
    gpus: usize,
    meeting: usize,
    config: &str,
    filters: &[String],
) -> (Vec<Run>, Vec<[i64; 2]>) {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &vec!["sm_90"; gpus]);
    sandbox.write("c.toml", config);
    let start = |filter| {
        let words = format!("{filter} --machine m.json --config c.toml --test-threads 8");
        sandbox.command(SUITE, &words).env("TOGETHER", meeting.to_string()).start()
    };
    let runs = Vec::from_iter(Vec::from_iter(filters.iter().map(start)).into_iter().map(Run::of));
    runs.iter().for_each(|run| _ = run.passed());
    (runs, peaks(&sandbox))
}

#[test]
fn budgets_fill_a_device_and_never_exceed_it_within_a_run_or_between_runs() {
    assert_eq!(together(1, 4, "", &["budget::small".into()]).1, [[4, 80]]);
    let (runs, peaks) = together(1, 1, "", &["budget".into(), "budget".into(), "budget".into()]);
    assert!(matches!(peaks[..], [[..=4, 70..=80]]), "{peaks:?}");
    runs[0].says("13 passed").says("needs a GPU with 100GiB of memory, found at most 80GiB");
}

#[test]
fn processes_that_share_spread_over_the_devices_and_keep_to_the_cap() {
    let as_nextest = Vec::from_iter((0..8).map(|round| format!("--exact shares::{round}")));
    assert_eq!(together(8, 8, "", &as_nextest).1, [[1, 0]; 8]);
    assert_eq!(together(2, 6, "tests-per-device = 3", &as_nextest).1, [[3, 0]; 2]);
}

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

#[test]
fn failed_in_selects_a_lost_shard_though_another_run_left_it_out() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "--hw-classification GENERIC --report-dir out").passed();
    assert_eq!(sandbox.run(SUITE, "shares --list --failed-in out").listed(), [""; 0]);
    sandbox.run(SUITE, "shares --shard 1/2 --report-dir out").passed();
    let lost = sandbox.run(SUITE, "shares --list --shard 2/2");
    assert_eq!(sandbox.run(SUITE, "shares --list --failed-in out").listed(), lost.listed());
    assert!(!lost.listed().is_empty());
}

#[test]
fn a_test_that_ran_on_some_model_is_not_reported_as_never_run() {
    let sandbox = Sandbox::default();
    for mode in ["none", "usual"] {
        sandbox.command(SUITE, "everywhere --report-dir out").env("BOARDS", mode).run().passed();
    }
    sandbox
        .run(env!("CARGO_BIN_EXE_subcommand"), "report out")
        .passed()
        .says("1x small no api")
        .lacks("Ran on no machine");
}

#[test]
fn conditions_and_lists_see_the_instance() {
    let sandbox = Sandbox::default();
    sandbox
        .command(SUITE, "conditions --format json --show-output")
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
        .run(SUITE, "--exact conditions::errs --nocapture")
        .passed()
        .says("Error: \"unsupported\"");
    let mut in_process = sandbox.command(SUITE, "grow --isolation none --show-output");
    let run = in_process.env("OUTER", "theirs").run();
    assert_eq!(run.passed().stdout.matches(" theirs:ours only|").count(), 2, "{run}");
}
