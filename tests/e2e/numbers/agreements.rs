//! `#[agree]` within one run, and `tolerance-scale`.

use support::{Run, Runnable, Sandbox};

use super::command;

fn run(words: &str) -> Run {
    with_config("", words)
}

/// Runs the suite with `config`, and checks that it leaves no temporary file of values behind.
fn with_config(config: &str, words: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", config);
    let run = command(&sandbox, &format!("--config c.toml {words}")).run();
    let left =
        sandbox.list("").into_iter().filter(|it| it.starts_with("hwtest-") && it != "hwtest-locks");
    assert_eq!(Vec::from_iter(left), [""; 0], "{run}");
    run
}

#[test]
fn all_devices_and_variants_are_compared_after_they_have_run() {
    run("softmax ODD=sm_90 ULPS=8 --test-threads 1")
        .passed()
        .says("test softmax::agreement ... ok\n\ntest result: ok. 7 passed");
    run("softmax ODD=sm_90")
        .failed()
        .says("6 passed; 1 failed")
        .says(
            "softmax::default::sm_90, softmax::eager::sm_90 differ from the 4 others: 1 of 4096 values; \
             worst at [0, 17]: 0.25001 against 0.25 (336 ulps; 8 allowed)\nonly the odd ones have: arch == sm_90\n",
        )
        .says("--exact softmax::agreement");
    run("softmax ODD=eager").failed().says("only the odd ones have: variant eager\n");
    run("softmax ODD=sm_80+sm_90").failed().says("only the odd ones have: no device\n");
}

#[test]
fn each_case_has_its_own_agreement() {
    let run = run("forms ODD=c --format json");
    let agreements = run.results().into_iter().filter(|(name, _)| name.ends_with("::agreement"));
    let expected = [
        ("forms::cases::f64::0", "ok"),
        ("forms::cases::f64::2", "failed"),
        ("forms::cases::u8::0", "ok"),
        ("forms::cases::u8::2", "failed"),
        ("forms::scalar", "ok"),
    ];
    assert_eq!(
        Vec::from_iter(agreements.map(|(name, result)| (name, result["event"].clone()))),
        expected.map(|(case, event)| (format!("{case}::agreement"), event.into()))
    );
    run.says("forms::cases::u8::2::c differs from the 2 others: 2 of 2 values; worst at [0]: 1 against 0 (off by 1)");
}

#[test]
fn it_never_passes_on_one_result_or_beside_a_failure() {
    run("alone")
        .passed()
        .says("alone::agreement ... ignored, needs two results to compare, found 1");
    run("alone --repeat 3").passed().says("found 1");
    run("softmax SKIP=default+sm_80+sm_90").passed().says("found 1");
    run("softmax SKIP=sm_80").passed().says("softmax::agreement ... ok");
    run("softmax PANIC=sm_80")
        .failed()
        .says("agreement ... ignored, needs softmax::default::sm_80, which failed");
    let known = "[[xfail]]\nmatch = '^softmax'\nwhen = 'arch == sm_80'";
    with_config(known, "softmax PANIC=sm_80")
        .passed()
        .says("softmax::agreement ... ignored, needs");
    // A known failure hides no difference between the others.
    with_config(known, "softmax PANIC=sm_80 ODD=sm_90")
        .failed()
        .says("softmax::agreement ... FAILED");
}

#[test]
fn its_name_brings_the_others_and_other_filters_narrow_them() {
    let listed =
        |words: &str| run(&format!("--list {words}")).listed().join(" ").replace("softmax::", "");
    let all =
        "agreement default::cpu default::sm_80 default::sm_90 eager::cpu eager::sm_80 eager::sm_90";
    assert_eq!(listed("--exact softmax::agreement"), all);
    assert_eq!(listed("softmax --variant eager"), "agreement eager::cpu eager::sm_80 eager::sm_90");
    assert_eq!(listed("softmax --hw-classification CPU"), "agreement default::cpu eager::cpu");
    assert_eq!(listed("softmax --hw-classification CPU --variant default"), "default::cpu");
    assert_eq!(listed("softmax::eager::cpu"), "eager::cpu");
    assert_eq!(listed("softmax --skip agreement"), all.replace("agreement ", ""));
    with_config("tiers.quick.exclude = ['::agreement$']", "softmax ODD=eager --tier quick")
        .passed();
    run("softmax ODD=sm_90 --skip sm_90").passed().says("softmax::agreement ... ok");
    let shards = Vec::from_iter((1..=3).map(|shard| listed(&format!("softmax --shard {shard}/3"))));
    assert_eq!(shards.concat(), all);
}

#[test]
fn under_repeat_it_finds_a_result_that_changes() {
    run("drifts --repeat 2").passed().says("3 passed");
    run("drifts --repeat 9")
        .failed()
        .says("drifts::a changes from run to run, as in run 3 against run 1: 1 of 2 values; worst at [1]: 3 against 2")
        .says("2 passed; 1 failed")
        .lacks("run 4");
}

#[test]
fn bad_values_are_clear_errors_that_no_xfail_excuses() {
    let shape = "the shape [2, 2] is for 4 values, and there are 3";
    run("bad --format json").failed().has_results(&[
        ("bad::lengths::a", "ok", ""),
        ("bad::lengths::b", "ok", ""),
        (
            "bad::lengths::agreement",
            "failed",
            "b differs from bad::lengths::a: the lengths differ: 3 values against 2",
        ),
        ("bad::shape::a", "failed", shape),
        ("bad::shape::b", "failed", shape),
        ("bad::shape::agreement", "ignored", "which failed"),
        ("bad::huge::a", "ok", ""),
        ("bad::huge::b", "failed", "its 268435472 bytes are over the limit of 256 MiB"),
        ("bad::huge::agreement", "ignored", "needs bad::huge::b, which failed"),
        ("bad::error::a", "ok", ""),
        ("bad::error::b", "failed", "Error: \"no kernel\""),
        ("bad::error::agreement", "ignored", "which failed"),
        ("bad::nothing::a", "ok", ""),
        ("bad::nothing::b", "ok", ""),
        (
            "bad::nothing::agreement",
            "failed",
            "bad::nothing::a has passed, and has returned no values",
        ),
    ]);
}

#[test]
fn entries_scale_tolerances_and_give_an_agreement_no_needs() {
    let scale =
        |when: &str, factor| format!("[[override]]\nwhen = '{when}'\ntolerance-scale = {factor}\n");
    with_config(&scale("arch == sm_90", "42"), "softmax ODD=sm_90").passed();
    with_config(&scale("arch == sm_90", "41"), "softmax ODD=sm_90")
        .failed()
        .says("336 ulps; 328 allowed");
    with_config(&scale("arch == sm_80", "42"), "softmax ODD=sm_90").failed();
    with_config(&scale("arch == sm_80", "4"), "close::off")
        .failed()
        .says("off::sm_80 ... ok")
        .says("assert_close! failed: 1 of 2 values differs (rtol = 0.1, atol = 1e-7): in step 3\n")
        .says("panicked at tests/fixtures/numbers.rs:");
    with_config(&scale("gpu", "2"), "close::off")
        .says("rtol = 0.2, atol = 2e-7, after tolerance-scale = 2")
        .says("rtol = 0.15");
    for bad in ["0", "-1", "nan"] {
        with_config(&scale("gpu", bad), "")
            .failed()
            .says("c.toml:3:")
            .says("expected a number above zero");
    }
    let needs = "[[override]]\nmatch = '^softmax'\nrequires = 'nvidia'\nretries = 2";
    with_config(needs, "softmax ODD=sm_90")
        .failed()
        .says("softmax::agreement ... FAILED")
        .lacks("[attempt");
    with_config("[[override]]\nmatch = 'agreement'\ntolerance-scale = 2", "--list --deny stale")
        .failed()
        .says("no test matches");
    let known = "[[xfail]]\nmatch = '^softmax::agreement$'\nmatches = 'arch == sm_90'";
    with_config(known, "softmax ODD=sm_90").passed().says("1 failed as expected");
    with_config(known, "softmax ODD=eager").failed();
}

#[test]
fn it_works_without_workers() {
    run("forms --isolation none").passed().says("20 passed");
    run("forms ODD=a --isolation process").failed().says("18 passed; 2 failed");
}
