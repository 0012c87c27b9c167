//! Selecting tests by class, tag and variant, and how `--explain` and `--deny` treat the others.

use support::{Runnable, Sandbox};

const ATTRIBUTES_SUITE: &str = env!("CARGO_BIN_EXE_attributes");
const SUITES_SUITE: &str = env!("CARGO_BIN_EXE_suites");

#[test]
fn flags_select_and_are_anded() {
    let cases: [(&str, &[&str]); 8] = [
        ("--hw-classification GENERIC classes", &["classes::inherited", "classes::own_over_gpu"]),
        (
            "--hw-classification accelerator CUDA",
            &["classes::a_label_never_skips", "classes::gpu_over_inherited"],
        ),
        ("--hw-classification UNCLASSIFIED class", &["unclassified"]),
        ("--variant eager", &["environment::varied::variant_is_last::eager", "fails::eager"]),
        (
            "--variant default --tag outer --match last|inh",
            &["environment::inherits", "environment::varied::variant_is_last::default"],
        ),
        ("--tag outer --tag inner", &["environment::overrides"]),
        ("--exact fails environment", &["fails::eager"]),
        ("--hw-classification CPU --variant eager", &[]),
    ];
    for (words, expected) in cases {
        assert_eq!(
            Sandbox::default().run(ATTRIBUTES_SUITE, &format!("--list {words}")).listed(),
            expected,
            "{words}"
        );
    }
}

#[test]
fn a_variable_stands_for_its_flag_and_yields_to_it() {
    let with = |name, value, words| {
        Sandbox::default().command(ATTRIBUTES_SUITE, words).env(name, value).run()
    };
    assert_eq!(with("HWTEST_HW_CLASSIFICATION", "cpu, cuda", "--list").listed().len(), 2);
    assert_eq!(
        with("HWTEST_HW_CLASSIFICATION", "CPU", "--list --hw-classification CUDA").listed(),
        ["classes::a_label_never_skips"]
    );
    assert_eq!(with("HWTEST_TAG", "", "--list unclassified").listed(), ["unclassified"]);
    with("HWTEST_EXPLAIN", "1", "").passed().says("would run");
    with("HWTEST_TIMEOUT", "soon", "")
        .failed()
        .says("in the environment variable HWTEST_TIMEOUT: invalid value 'soon'");
}

#[test]
fn an_unknown_tag_or_variant_only_warns() {
    let run = Sandbox::default().run(ATTRIBUTES_SUITE, "--variant eagre --tag iner");
    run.passed()
        .says("variant `eagre`; did you mean `eager`?")
        .says("tag `iner`; did you mean `inner`?")
        .says("running 0 tests");
}

#[test]
fn what_is_left_out_or_skipped_is_counted_and_can_be_denied() {
    let sandbox = Sandbox::default();
    let words = "--hw-classification GENERIC class";
    sandbox
        .run(ATTRIBUTES_SUITE, words)
        .passed()
        .says("1 unclassified left out")
        .says("1 skipped: needs a GPU, found none");
    sandbox
        .run(ATTRIBUTES_SUITE, &format!("{words} --deny skipped"))
        .failed()
        .says("1 skipped test: classes::own_over_gpu");
    sandbox
        .run(ATTRIBUTES_SUITE, &format!("{words} --deny unclassified"))
        .failed()
        .says("1 unclassified test: unclassified");
    sandbox.run(ATTRIBUTES_SUITE, "made::ignored --deny skipped").passed();
    sandbox
        .run(ATTRIBUTES_SUITE, "own_over_gpu --include-ignored")
        .passed()
        .says("ignored, needs a GPU, found none");
}

#[test]
fn explain_gives_each_tests_reason_and_runs_nothing() {
    let sandbox = Sandbox::default();
    (sandbox.run(ATTRIBUTES_SUITE, "--explain --skip inherited").passed())
        .says("runs      fails::eager [UNCLASSIFIED]: with A='it'\\''s 1'\n")
        .says("skips     classes::own_over_gpu [GENERIC]: needs a GPU, found none\n")
        .says("left out  classes::inherited [GENERIC]: its name matches --skip\n");
    assert_eq!(sandbox.read("workers"), "");
}

#[test]
fn gpu_mpi_and_variants_are_tags() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.run(SUITES_SUITE, "--list --tag gpu --tag mpi").listed(), ["needs_much"]);
    assert_eq!(
        sandbox.run(SUITES_SUITE, "--list --tag eager records").listed(),
        ["trace::records::eager"]
    );
}

#[test]
fn likely_slips_get_a_word() {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "[tiers.quick]\nexclude-tags = ['^gpu$', 'eagre']");
    sandbox
        .run(SUITES_SUITE, "--list --tier quick --config c.toml")
        .says("tag `eagre` of the tier `quick`; did you mean `eager`?")
        .lacks("gpu");
    sandbox
        .run(SUITES_SUITE, "--hw-classification generic accelerator")
        .says("to select the class, write `ACCELERATOR`");
    sandbox.run(SUITES_SUITE, "--list cpu").lacks("warning");
    let with_eager = |words| sandbox.command(SUITES_SUITE, words).env("EAGER", "1").run();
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
            Sandbox::default().run(SUITES_SUITE, &format!("{action} --deny unclassified {filter}"))
        };
        run("").failed().says("2 unclassified tests: naps, runs_an_example");
        run("store").passed();
    }
}
