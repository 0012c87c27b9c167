//! `#[provider]` functions, with which a suite lists its own devices.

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
    // nextest would ask for this name, if the provider still worked when it listed the tests.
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
