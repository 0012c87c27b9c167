//! Whole suites: values for a module, producers and their dependants, tags, and likely slips.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_suites");

#[test]
fn a_modules_types_and_values_reach_the_tests_that_take_them() {
    let sandbox = Sandbox::default();
    let expected = "both::String::1 both::String::2 both::u8::1 both::u8::2 inner::nearest::String::7 inner::nearest::u8::7 neither own::i64";
    assert_eq!(
        sandbox
            .run(SUITE, "--list --hw-classification GENERIC")
            .listed()
            .join(" ")
            .replace("store::", ""),
        expected
    );
    sandbox.run(SUITE, "store").passed().says("8 passed");
}

#[test]
fn a_producers_directory_lives_for_its_dependants_and_a_rerun_replaces_what_is_preserved() {
    let sandbox = Sandbox::default();
    let directories = || {
        Vec::from_iter(sandbox.list("").into_iter().filter(|name| name.starts_with("hwtest-trace")))
    };
    let runs = ["--test-threads 4", "--repeat 2", "--isolation process"].map(|words| {
        let run = sandbox.run(SUITE, &format!("trace {words}"));
        run.passed().says("8 passed").says(&directories()[0]);
        directories()
    });
    assert!(runs[0].len() == 2 && runs.iter().all(|run| *run == runs[0]), "{runs:?}");
    assert_eq!(sandbox.list(&runs[0][0]), ["trace"]);
}

#[test]
fn a_directory_is_never_that_of_a_namesake() {
    Sandbox::default().run(SUITE, "namesakes").passed().says("3 passed");
}

#[test]
fn an_example_is_found_from_the_tests_binary() {
    let sandbox = Sandbox::default();
    sandbox.install("/bin/echo", "target/debug/examples/my-demo");
    sandbox
        .run(sandbox.install(SUITE, "target/debug/deps/suites"), "--ignored")
        .passed()
        .says("1 passed");
    sandbox
        .run(sandbox.install(SUITE, "target/release/deps/suites"), "--ignored")
        .failed()
        .says("cargo build --release --example my-demo");
}

#[test]
fn gpu_mpi_and_variants_are_tags() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.run(SUITE, "--list --tag gpu --tag mpi").listed(), ["needs_much"]);
    assert_eq!(
        sandbox.run(SUITE, "--list --tag eager records").listed(),
        ["trace::records::eager"]
    );
}

#[test]
fn likely_slips_get_a_word() {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "[tiers.quick]\nexclude-tags = ['^gpu$', 'eagre']");
    sandbox
        .run(SUITE, "--list --tier quick --config c.toml")
        .says("tag `eagre` of the tier `quick`; did you mean `eager`?")
        .lacks("gpu");
    sandbox
        .run(SUITE, "--hw-classification generic accelerator")
        .says("for the class, write `ACCELERATOR`");
    sandbox.run(SUITE, "--list cpu").lacks("warning");
    let with_eager = |words| sandbox.command(SUITE, words).env("EAGER", "1").run();
    assert_eq!(
        with_eager("trace").stderr.matches("note: EAGER, which the variant `eager` sets").count(),
        1
    );
    with_eager("records --variant eager").lacks("note:");
}

#[test]
fn a_listing_can_deny_unclassified_tests() {
    for action in ["--list", "--explain"] {
        let run = |filter| {
            Sandbox::default().run(SUITE, &format!("{action} --deny unclassified {filter}"))
        };
        run("").failed().says("2 unclassified tests: naps, runs_an_example");
        run("store").passed();
    }
}

#[test]
fn the_facts_that_tests_ask_for_are_shown_with_their_programs() {
    let sandbox = Sandbox::default();
    let run = |words| sandbox.command(SUITE, words).env("API_KEY", "hunter2").run();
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
