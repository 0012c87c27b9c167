//! Runs the real CTest on the files that `--ctest-export` writes.

use super::*;

defaults! {
    #[requires("exe(ctest)")]
}

/// Exports two binaries, and then moves them and their export to a directory with an awkward name.
fn exported() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "[tiers.quick]\ninclude = ['put::1']");
    let scale = sandbox.install(env!("CARGO_BIN_EXE_scale"), "build/bin/scale");
    let cases = sandbox.install(env!("CARGO_BIN_EXE_cases"), "build/bin/cases");
    for _ in 0..2 {
        sandbox.run(&scale, "--ctest-export build/ctest --config c.toml").passed();
        sandbox.run(&cases, "--ctest-export build/ctest locks sees_the_export order").passed();
    }
    std::fs::rename(sandbox.path("build"), sandbox.path("moved ${X}")).unwrap();
    sandbox
}

fn ctest(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command("ctest", words);
    command.current_dir(sandbox.path("moved ${X}/ctest"));
    command
}

#[test]
fn runs_an_export_with_labels_skips_locks_and_fixtures() {
    let sandbox = exported();
    ctest(&sandbox, "-j 4 -E order")
        .run()
        .passed()
        .says("0 tests failed out of 56")
        .says("gpu::four (Skipped)")
        .says(r#"odd ; [ ]==] \ " ${X} <script> |"#);
    assert_eq!(sandbox.read("hooks"), "set-up\nteardown 127.0.0.1\n");
    ctest(&sandbox, "-L ^quick$").run().passed().says("out of 11");
    ctest(&sandbox, "-L ^GENERIC$ -LE slow").run().passed().says("out of 33");
    ctest(&sandbox, "-R order -j 4").run().exited(8).says("order::z::first::y (Failed)");
}

#[test]
fn binaries_of_any_harness_are_exported_together() {
    let sandbox = Sandbox::default();
    sandbox.install(env!("CARGO_BIN_EXE_locks"), "moved ${X}/suite");
    let mut export = sandbox.command(env!("CARGO_BIN_EXE_subcommand"), "run --binary suite");
    export.args("--binary /bin/false -- --ctest-export ctest --exact inner::a main".split(' '));
    export.current_dir(sandbox.path("moved ${X}")).run().passed();
    ctest(&sandbox, "")
        .run()
        .exited(8)
        .says("1 tests failed out of 2")
        .says("false::main (Failed)");
}

#[test]
fn the_harness_obeys_the_gpu_that_ctest_assigns() {
    let sandbox = exported();
    sandbox.machine("m.json", &["sm_90"; 3]);
    let resources = r#"{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "2"}]}]}"#;
    let mut command = ctest(&sandbox, "-V -j 2 -R matmul --resource-spec-file");
    command.arg(sandbox.write("resources.json", resources)).env("RUST_TEST_NOCAPTURE", "1");
    let run = command.env("HWTEST_MACHINE", sandbox.path("m.json")).run();
    assert_eq!(run.passed().stdout.matches("lease GPU-2").count(), 2, "{run}");
}

#[test]
fn a_report_counts_the_tests_that_ctest_has_not_started() {
    let sandbox = suites("");
    let all = sandbox.run(env!("CARGO_BIN_EXE_suites"), "--list").listed().len();
    ctest(&sandbox, "-R store")
        .env("HWTEST_REPORT_DIR", sandbox.path("out"))
        .run()
        .passed()
        .says("out of 8");
    let report = sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out");
    report.says(&format!("; {} not started by nextest or CTest", all - 8));
}

/// Exports the fixture `suites` to the directory in which [`ctest`] runs.
fn suites(words: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let built = sandbox.install(env!("CARGO_BIN_EXE_suites"), "built/suites");
    sandbox.command(built, words).args(["--ctest-export", "moved ${X}/ctest"]).run().passed();
    sandbox
}

#[test]
fn a_producer_runs_once_and_its_skip_or_failure_reaches_its_dependants() {
    let sandbox = suites("trace");
    ctest(&sandbox, "-j 4").run().passed().says("0 tests failed out of 8").lacks("Skipped");
    assert_eq!(sandbox.read("recorded").lines().count(), 2);
    let with = |recorder| ctest(&sandbox, "-j 4 -R checks::trace").env("RECORDER", recorder).run();
    with("skips").passed().says("checks::trace::eager (Skipped)");
    with("fails").exited(8).says("checks::trace::eager (Not Run)");
    ctest(&sandbox, "-R checks::trace -FA .*").run().passed().says("out of 2").lacks("Skipped");
    with("works").passed().says("out of 4").lacks("Skipped");
    assert_eq!(sandbox.read("recorded").lines().count(), 10);
}

#[test]
fn labels_are_tags_and_no_bare_numbers() {
    let labels = ctest(&suites(""), "--print-labels").run().stdout;
    let labels = Vec::from_iter(labels.lines().skip(2).map(str::trim)).join(" ");
    assert_eq!(
        labels,
        "ACCELERATOR CPU GENERIC String UNCLASSIFIED default eager gpu i64 mpi scratch trace u8"
    );
}

#[test]
fn the_limits_of_ctests_time_beat_the_exported_ones() {
    let sandbox = suites("naps --timeout 1s");
    let mut command = ctest(&sandbox, "-V");
    command.run().passed().says("napping").says("timeout computed to be: 31");
    command.env("NAP", "2").run().exited(8).says("timed out after 1s");
    for (variable, value) in [("HWTEST_TIMEOUT", "5m"), ("HWTEST_TIMEOUT_SCALE", "300")] {
        ctest(&sandbox, "-V")
            .env("NAP", "2")
            .env(variable, value)
            .run()
            .passed()
            .lacks("computed to be: 31");
    }
}

#[test]
fn an_export_can_be_for_an_installed_layout() {
    let sandbox = suites("store --ctest-bin-dir ../libexec");
    std::fs::rename(sandbox.path("built"), sandbox.path("moved ${X}/libexec")).unwrap();
    ctest(&sandbox, "").run().passed().says("0 tests failed out of 8");
}

#[test]
fn an_agreement_compares_what_the_entries_before_it_have_returned() {
    let sandbox = Sandbox::default();
    let suite = sandbox.install(NUMBERS, "moved ${X}/numbers");
    let mut export = sandbox.command(suite, "forms::cases::u8::2 alone --seed 5 --ctest-export");
    export.arg(sandbox.path("moved ${X}/ctest")).run().passed();
    ctest(&sandbox, "-j 4")
        .run()
        .passed()
        .says("0 tests failed out of 6")
        .says("alone::agreement (Skipped)");
    assert_eq!(sandbox.read("case seeds").lines().count(), 3, "no instance has run twice");
    let mut command = ctest(&sandbox, "-R 2::agreement --output-on-failure");
    command
        .env("ODD", "b")
        .run()
        .exited(8)
        .says("2::b differs from the 2 others")
        .says("(from --seed 5)");
}
