//! `#[depends_on]`: the order of tests, and what happens when a dependency fails or is filtered
//! out.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_cases");

#[test]
fn a_test_runs_after_its_dependencies_of_the_same_variant() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "order::third --format json --shuffle-seed 1").failed().has_results(&[
        ("order::z::first::x", "ok", ""),
        ("order::z::first::y", "failed", ""),
        ("order::a_second::x", "ok", ""),
        ("order::a_second::y", "ignored", "needs order::z::first::y, which failed"),
        ("order::third", "ignored", "needs order::a_second::y, which was skipped"),
    ]);
    assert!(sandbox.read("order").split_once("first x").unwrap().1.contains("second x"));
}

#[test]
fn a_tag_filter_is_not_overridden_for_a_dependency() {
    let run =
        Sandbox::default().command(SUITE, "a_second::x --format json --tag").arg("not slow").run();
    run.passed().has_results(&[(
        "order::a_second::x",
        "ignored",
        "left out: its tags do not meet --tag",
    )]);
}
