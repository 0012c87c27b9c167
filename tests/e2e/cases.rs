//! Parameters, order, locks, directories, subtests and hooks.

use support::{Run, Runnable, Sandbox, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_cases");

#[test]
fn an_instance_is_named_by_type_values_and_variant() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "params --format json --show-output").failed().has_results(&[
        ("params::named::u8::Fast::a_b_c::v", "ok", "1 Fast a b/c"),
        ("params::named::Vec_u8::Fast::a_b_c::v", "ok", "24 Fast a b/c"),
        ("params::some_missing::3.11", "ok", ""),
        ("params::some_missing::3.8", "ignored", "no Python 3.8"),
        ("params::empty", "ignored", "no values for `_value`"),
        ("params::unstable::same", "failed", "differ between planning and the worker"),
        ("params::unstable::unset", "failed", "here they are: same, changed"),
        ("params::unlistable", "failed", "cannot list"),
    ]);
    assert_eq!(sandbox.run(SUITE, "--list --tag 3.11").listed(), ["params::some_missing::3.11"]);
    assert_eq!(sandbox.run(SUITE, "--list --exact params::named::u8").listed().len(), 1);
}

#[test]
fn a_filter_does_not_hide_a_list_that_failed() {
    let sandbox = Sandbox::default();
    for words in ["--exact params::unlistable::1", "a_value sees_the_export", "--match ::a_value$"]
    {
        sandbox.run(SUITE, words).failed().says("test params::unlistable ... FAILED");
    }
    sandbox.run(SUITE, "sees_the_export").passed().says("cases of `params::unlistable` could not");
    sandbox.run(SUITE, "a_value --skip unlistable").passed();
}

#[test]
fn a_long_list_is_not_made_for_each_instance_and_no_value_is_used_twice() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "long_lists --test-threads 1").passed().says("300 passed");
    let used = sandbox.read("used");
    assert_eq!(std::collections::BTreeSet::from_iter(used.lines()).len(), 200);
    assert!(sandbox.read("lists").lines().count() < 10, "{}", sandbox.read("lists"));
}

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

#[test]
fn locks_hold_between_runs_without_workers() {
    let sandbox = Sandbox::default();
    let start = |_| sandbox.command(SUITE, "locks::named --isolation none").start();
    for run in (0..3).map(start).collect::<Vec<_>>() {
        Run::of(run).passed().says("4 passed");
    }
}

#[test]
fn locks_hold_within_a_run_and_between_runs() {
    let sandbox = Sandbox::default();
    let runs: Vec<_> =
        (0..3).map(|_| sandbox.command(SUITE, "locks --test-threads 4").start()).collect();
    for run in runs {
        Run::of(run).passed().says("12 passed");
    }
}

/// The files in the test directories that are left.
fn kept(words: &str) -> Vec<Vec<String>> {
    let sandbox = Sandbox::default();
    sandbox.write("outside/precious", "");
    let run = sandbox.run(SUITE, words);
    assert_eq!(sandbox.list("outside"), ["precious"]);
    let names = sandbox.list("").into_iter().filter(|name| name.starts_with("hwtest-directories"));
    let files = |name: String| {
        run.says(&name);
        [sandbox.list(&name), sandbox.list(&format!("{name}/logs"))].concat()
    };
    names.map(files).collect()
}

#[test]
fn a_directory_is_kept_on_failure_or_on_request() {
    let all = ["link", "logs", "trace.json", "0.bin", "0.txt"];
    assert!(kept("directories::passes").is_empty());
    assert_eq!(kept("directories::passes --keep-output always"), [all]);
    assert_eq!(kept("directories::crashes"), [all, all]);
    assert!(kept("directories::crashes --keep-output never").is_empty());
    assert_eq!(kept("directories::preserves"), [["logs", "trace.json", "0.txt"]]);
}

#[test]
fn subtests_go_on_and_are_each_reported() {
    let sandbox = Sandbox::default();
    let lines = "    subtest passes ... ok\n    subtest panics ... FAILED\n    subtest errs ... FAILED\n    \
                 subtest outer/skips ... ignored, not here\n    subtest outer ... ok\n";
    sandbox
        .run(SUITE, "subtests")
        .failed()
        .says(lines)
        .says("2 of 5 subtests failed: panics, errs");
    assert_eq!(
        sandbox.run(SUITE, "subtests --format json").results()["subtests"]["subtests"][3]["event"],
        "ignored"
    );
    sandbox.run(SUITE, "subtests --format junit").says(r#"name="subtests [errs]""#);
}

const BOTH_HOOKS: &str = "set-up\nteardown 127.0.0.1\n";

#[test]
fn hooks_run_once_and_only_if_a_test_does() {
    for isolation in ["worker", "none"] {
        let sandbox = Sandbox::default();
        sandbox.run(SUITE, "--list").passed();
        sandbox.run(SUITE, "params::empty").passed();
        sandbox.run(SUITE, &format!("reaches --isolation {isolation}")).passed().says("2 passed");
        assert_eq!(sandbox.read("hooks"), BOTH_HOOKS, "{isolation}");
    }
}

#[test]
fn teardown_runs_after_a_failed_set_up_and_after_ctrl_c() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(SUITE, "reaches").env("TROUBLE", "set-up").run();
    run.failed()
        .says("set-up `serve` at tests/fixtures/cases.rs:")
        .says("no port")
        .says("0 passed; 2 failed");
    assert_eq!(sandbox.read("hooks"), "set-up\nteardown unset\n");

    let sandbox = Sandbox::default();
    let runner = sandbox.command(SUITE, "hangs").start();
    wait_until(|| !sandbox.read("hanging").is_empty());
    sys::kill(runner.id(), sys::SIGINT);
    Run::of(runner).failed();
    assert_eq!(sandbox.read("hooks"), BOTH_HOOKS);
}

#[test]
fn a_teardown_that_panics_fails_the_run_with_its_message() {
    let run = Sandbox::default().command(SUITE, "reaches").env("TROUBLE", "teardown").run();
    run.failed().says("2 passed").says("teardown `stop`").says("it panicked: cannot stop");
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
