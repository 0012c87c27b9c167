//! What the attributes mean, and how the flags select by them.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_attributes");

#[test]
fn environments_merge_from_the_outside_in() {
    for isolation in ["worker", "process", "none"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.command(
            SUITE,
            &format!("environment --format json --show-output --isolation {isolation}"),
        );
        let run = command.env("C", "inherited").run();
        run.passed().has_results(&[
            ("environment::inherits", "ok", "[A=module B=module C=inherited]"),
            ("environment::overrides", "ok", "[A=x=y:z B=module]"),
            (
                "environment::varied::nearest_wins::only",
                "ok",
                "[A=module B=module C=inherited D=1]",
            ),
            ("environment::varied::variant_is_last::default", "ok", "[A=own B=module C=inherited]"),
            ("environment::varied::variant_is_last::eager", "ok", "[A=eager C=inherited]"),
        ]);
        assert_eq!(run.says(r#""passed": 5"#).stdout.matches("test_count").count(), 1);
        assert_eq!(sandbox.list(""), ["hwtest-locks", "root"]);
    }
}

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
            Sandbox::default().run(SUITE, &format!("--list {words}")).listed(),
            expected,
            "{words}"
        );
    }
}

#[test]
fn a_variable_stands_for_its_flag_and_yields_to_it() {
    let with = |name, value, words| Sandbox::default().command(SUITE, words).env(name, value).run();
    assert_eq!(with("HWTEST_HW_CLASSIFICATION", "cpu, cuda", "--list").listed().len(), 2);
    assert_eq!(
        with("HWTEST_HW_CLASSIFICATION", "CPU", "--list --hw-classification CUDA").listed(),
        ["classes::a_label_never_skips"]
    );
    assert_eq!(with("HWTEST_TAG", "", "--list unclassified").listed(), ["unclassified"]);
    with("HWTEST_EXPLAIN", "1", "").passed().says("would run");
    with("HWTEST_TIMEOUT", "soon", "")
        .failed()
        .says("in the variable HWTEST_TIMEOUT: invalid value 'soon'");
}

#[test]
fn an_unknown_tag_or_variant_only_warns() {
    let run = Sandbox::default().run(SUITE, "--variant eagre --tag iner");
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
        .run(SUITE, words)
        .passed()
        .says("1 unclassified left out")
        .says("1 skipped: needs a GPU, found none");
    sandbox
        .run(SUITE, &format!("{words} --deny skipped"))
        .failed()
        .says("1 skipped test: classes::own_over_gpu");
    sandbox
        .run(SUITE, &format!("{words} --deny unclassified"))
        .failed()
        .says("1 unclassified test: unclassified");
    sandbox.run(SUITE, "made::ignored --deny skipped").passed();
    sandbox
        .run(SUITE, "own_over_gpu --include-ignored")
        .passed()
        .says("ignored, needs a GPU, found none");
}

#[test]
fn explain_gives_each_tests_reason_and_runs_nothing() {
    let sandbox = Sandbox::default();
    (sandbox.run(SUITE, "--explain --skip inherited").passed())
        .says("runs      fails::eager [UNCLASSIFIED]: with A='it'\\''s 1'\n")
        .says("skips     classes::own_over_gpu [GENERIC]: needs a GPU, found none\n")
        .says("left out  classes::inherited [GENERIC]: its name matches --skip\n");
    assert_eq!(sandbox.read("workers"), "");
}

#[test]
fn a_skip_cannot_be_turned_into_anything_else() {
    Sandbox::default().run(SUITE, "skips:: --format json").failed().has_results(&[
        ("skips::plain", "ignored", "no queues"),
        ("skips::caught", "ignored", "caught"),
        ("skips::joined", "ignored", "in a thread"),
        ("skips::under_should_panic", "ignored", "not a panic"),
        ("skips::after_a_handled_panic", "ignored", "handled"),
        ("skips::after_a_failure", "failed", "first"),
    ]);
}

#[test]
fn a_worker_stays_warm_until_a_test_fails() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "workers --test-threads 1").failed();
    let log = sandbox.read("workers");
    let (pids, threads): (Vec<_>, Vec<_>) =
        log.lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(
        pids.windows(2).map(|pair| pair[0] == pair[1]).collect::<Vec<_>>(),
        [true, true, false, false, false]
    );
    assert_eq!([threads[0], threads[5]], [r#"Some("workers::a")"#, r#"Some("main")"#]);
}

#[test]
fn trials_keep_their_names_and_are_isolated() {
    Sandbox::default().run(SUITE, "made --format json").failed().has_results(&[
        ("made::passes", "ok", ""),
        ("made::fails", "failed", "as planned"),
        ("made::[ui] crashes", "failed", "SIGABRT"),
        ("made::ignored", "ignored", ""),
        ("made::skips", "ignored", "not today"),
    ]);
}

#[test]
fn a_failure_shows_its_environment_and_a_command_that_reruns_just_it() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(SUITE, "fails made");
    run.failed().says("environment: A='it'\\''s 1'\n");
    let commands: Vec<_> =
        run.stdout.lines().filter_map(|line| line.strip_prefix("rerun: ")).collect();
    assert_eq!(commands.len(), 4);
    for command in commands {
        sandbox.command("sh", "-c").arg(command).run().failed().says("0 passed; 1 failed");
    }
}

#[test]
fn a_pipe_gets_no_status_line() {
    Sandbox::default()
        .run(env!("CARGO_BIN_EXE_hostile"), "hang_and --timeout 200ms")
        .failed()
        .lacks("\r")
        .lacks("\x1b");
}
