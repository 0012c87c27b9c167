//! Tiers in `hwtest.toml`: their settings, and the hardware that they require.

use support::{Runnable, Sandbox};

use super::{ON_EACH_ADAPTER, command, results, run};

#[test]
fn a_lost_adapter_fails_a_run_that_requires_it_by_flag_or_tier() {
    let config = format!(
        "{ON_EACH_ADAPTER}[tiers.nightly]\nrequire = ['adapters', 'adapters(backend == vulkan)']"
    );
    let with = |adapters, words: &str| {
        command(&Sandbox::default(), &config, words).env("ADAPTERS", adapters).run()
    };
    with("gl", "add").passed();
    with("unset", "add --tier nightly").passed();
    with("gl", "add --tier nightly")
        .failed()
        .says("does not meet `require` at hwtest.toml:5:11: the run needs adapters(backend == vulkan), found gl");
    with("none", "add --tier nightly").failed().says("needs adapters, found 0");
    with("gl", "add --require adapters>=2").failed().says("needs adapters >= 2, found 1");
    with("gl", "add --tier nightly --require adapters").passed();
}

#[test]
fn a_tiers_settings_hold_only_when_it_is_chosen_and_a_flag_beats_them() {
    let config = "retries = 1\n[tiers.nightly]\nretries = 2\ndeny = ['skipped']\nenv.X = 'night'";
    run(config, "explained").passed().says("needs cpus == 0, found ").says(": plug one in");
    run(config, "explained --tier nightly").failed().says("`--deny skipped` is given");
    run(config, "explained --tier nightly --deny flaky").passed();
    results(config, "parser --tier nightly").has_results(&[("parser", "ok", "night on")]);
    for (words, attempts) in [("", 2), ("--tier nightly", 3), ("--tier nightly --retries 0", 1)] {
        let run = run(&format!("{config}\n{ON_EACH_ADAPTER}"), &format!("tanh {words}"));
        assert_eq!(run.failed().stdout.matches("panicked at").count(), attempts);
        assert_eq!(run.stdout.contains("--tier nightly --"), !words.is_empty(), "{run}");
    }
}

#[test]
fn an_include_of_a_file_that_has_slipped_into_a_tier_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.write("known.toml", "[[xfail]]\nmatch = 'tanh'");
    sandbox.write("data.toml", "size = 1");
    let run = |name: &str| {
        sandbox.write("hwtest.toml", format!("[tiers.ci]\ninclude = ['{name}']"));
        sandbox.run(env!("CARGO_BIN_EXE_rules"), "--config hwtest.toml --tier ci")
    };
    run("known.toml").failed().says("hwtest.toml:2:11").says("above the first table");
    // A test may be named after its data file.
    run("data.toml").passed();
}
