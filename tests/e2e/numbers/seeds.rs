//! `hwtest::seed()` and `--seed`. Every way to rerun a failure must use that failure's seed.

use std::collections::BTreeSet;

use support::{Run, Runnable, Sandbox};

use super::command;

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    sandbox.read(file).lines().map(Into::into).collect()
}

fn distinct(sandbox: &Sandbox, file: &str) -> usize {
    BTreeSet::from_iter(lines(sandbox, file)).len()
}

fn report(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("report out {words}"))
}

#[test]
fn it_follows_from_the_flag_and_the_case_and_not_from_variant_or_device() {
    let sandbox = Sandbox::default();
    for (words, count) in [
        ("", 1),
        ("--seed 0", 1),
        ("--seed 7", 2),
        ("HWTEST_SEED=7", 2),
        ("--seed random", 3),
        ("--seed random", 4),
    ] {
        command(&sandbox, &format!("softmax {words}")).run().passed();
        assert_eq!(distinct(&sandbox, "seeds"), count, "{words}");
    }
    assert_eq!(lines(&sandbox, "seeds")[0], "18287349673100659347");
    for id in ["a", "a", "b"] {
        command(&sandbox, &format!("softmax --seed random --run-id {id}")).run().passed();
    }
    assert_eq!(distinct(&sandbox, "seeds"), 6);
    command(&sandbox, "forms::cases").run().passed();
    assert_eq!(distinct(&sandbox, "case seeds"), 4);
    command(&sandbox, "--seed=-1").run().failed().says("expected a whole number from 0 to");
}

#[test]
fn a_failure_shows_it_if_the_test_has_asked() {
    let sandbox = Sandbox::default();
    let run = command(&sandbox, "seeded::fails::0 --seed 7").run();
    let seed = &lines(&sandbox, "seeds of 0")[0];
    run.failed()
        .says(&format!("seed: {seed} (from --seed 7)\n"))
        .says("--seed 7 --exact seeded::fails::0");
    assert_eq!(
        command(&sandbox, "seeded::fails::0 --seed 7 --format json").run().results()["seeded::fails::0"]
            ["seed"],
        **seed
    );
    command(&sandbox, "seeded::crashes").run().failed().says("(from --seed 0)");
    command(&sandbox, "seeded::has_not_asked").run().failed().lacks("seed:").lacks("--seed");
    command(&sandbox, "softmax ODD=eager --seed 3").run().failed().says("(from --seed 3)");
}

#[test]
fn each_way_to_rerun_brings_back_the_seed_that_its_shard_has_drawn() {
    let sandbox = Sandbox::default();
    let suite = sandbox.install(env!("CARGO_BIN_EXE_numbers"), "suite");
    let run =
        |words: &str| sandbox.command(&suite, &format!("seeded::fails seeded::consumes {words}"));
    let shards = (1..=3).map(|shard| {
        run(&format!("--shard {shard}/3 --seed random --report-dir out")).run().stdout
    });
    let (shown, page) = (String::from_iter(shards), report(&sandbox, "--format html").stdout);
    let commands = Vec::from_iter(shown.lines().filter_map(|line| line.strip_prefix("rerun: ")));
    assert!(
        BTreeSet::from_iter(commands.iter().map(|it| it.split(' ').nth(2))).len() > 1,
        "{shown}"
    );
    for line in commands {
        assert!(page.contains(line), "{line}");
        sandbox.command("sh", "-c").arg(line).run().failed();
    }
    run("--rerun-failed --seed 1").run().failed();
    run("--failed-in out --seed random --report-dir out").env("MENDED", "1").run().passed();
    for file in ["seeds of 0", "seeds of 1", "seeds of 2", "seeds of 3", "consumed"] {
        assert_eq!((lines(&sandbox, file).len(), distinct(&sandbox, file)), (4, 1), "{file}");
    }
    report(&sandbox, "").passed().says("5 flaky");
}

#[test]
fn a_pass_with_another_seed_mends_no_failure() {
    let sandbox = Sandbox::default();
    let suite = sandbox.install(env!("CARGO_BIN_EXE_numbers"), "suite");
    let run = |words: &str| {
        sandbox.command(&suite, &format!("seeded::fails::0 --report-dir out {words}"))
    };
    run("--seed 7").run().failed();
    run("--seed 8").run().failed();
    run("--seed 8").env("MENDED", "1").run().passed();
    report(&sandbox, "").exited(1).says("--seed 7 --exact");
    run("--rerun-failed").run().failed().says("(from --seed 7)");
    run("--seed 7").env("MENDED", "1").run().passed();
    report(&sandbox, "").passed();
    run("--rerun-failed").run().passed().says("running 0 tests");
}
