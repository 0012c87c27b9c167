//! Tests made at run time: `hwtest::subtest`, and libtest-mimic's trials under `#[trials]`.

use support::Sandbox;

const ATTRIBUTES_SUITE: &str = env!("CARGO_BIN_EXE_attributes");
const CASES_SUITE: &str = env!("CARGO_BIN_EXE_cases");

#[test]
fn trials_keep_their_names_and_are_isolated() {
    Sandbox::default().run(ATTRIBUTES_SUITE, "made --format json").failed().has_results(&[
        ("made::passes", "ok", ""),
        ("made::fails", "failed", "as planned"),
        ("made::[ui] crashes", "failed", "SIGABRT"),
        ("made::ignored", "ignored", ""),
        ("made::skips", "ignored", "not today"),
    ]);
}

#[test]
fn subtests_go_on_and_are_each_reported() {
    let sandbox = Sandbox::default();
    let lines = "    subtest passes ... ok\n    subtest panics ... FAILED\n    subtest errs ... FAILED\n    \
                 subtest outer/skips ... ignored, not here\n    subtest outer ... ok\n";
    sandbox
        .run(CASES_SUITE, "subtests")
        .failed()
        .says(lines)
        .says("2 of 5 subtests failed: panics, errs");
    assert_eq!(
        sandbox.run(CASES_SUITE, "subtests --format json").results()["subtests"]["subtests"][3]["event"],
        "ignored"
    );
    sandbox.run(CASES_SUITE, "subtests --format junit").says(r#"name="subtests [errs]""#);
}
