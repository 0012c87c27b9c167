//! `--bisect`, which finds the test that makes another test fail.

use support::{Run, Runnable, Sandbox};

const WARM_SUITE: &str = env!("CARGO_BIN_EXE_warm");
const CAUSES_SUITE: &str = env!("CARGO_BIN_EXE_causes");

#[test]
fn bisect_names_the_test_that_ran_at_the_same_time() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(WARM_SUITE, "binds --test-threads 2 --bisect");
    run.failed().says("passes alone, and clashes with binds::").says("`[static-locks]`");

    sandbox.write("cure.toml", "static-locks.files = ['tests/fixtures/warm.rs']");
    let run = sandbox.run(WARM_SUITE, "binds --test-threads 2 --config cure.toml");
    run.passed().says("note: 2 tests take turns in one worker, as `[static-locks]`");
}

/// Runs `--bisect`. `culprits` lists the `order::earlier` tests that together make `order::victim`
/// fail.
fn bisect(culprits: &str, words: &str) -> (Sandbox, Run) {
    let sandbox = Sandbox::default();
    let run = sandbox
        .command(CAUSES_SUITE, &format!("--bisect --test-threads 1 {words}"))
        .env("CULPRITS", culprits)
        .run();
    (sandbox, run)
}

/// Runs the command that `--bisect` printed below the line that contains `line`.
fn run_suggested_command(sandbox: &Sandbox, run: &Run, line: &str, culprits: &str) -> Run {
    let command = run.says(line).stdout.split_once(line).unwrap().1.lines().nth(1).unwrap();
    sandbox.command("sh", "-c").arg(command).env("CULPRITS", culprits).run()
}

#[test]
fn bisect_gives_the_shortest_command_that_shows_the_fault() {
    let (sandbox, run) = bisect("17", "order");
    run.failed()
        .says("order::wrong fails alone")
        .says("order::x_unlucky fails at random")
        .says("64 passed; 3 failed");
    assert_eq!(sandbox.list("").iter().filter(|name| name.contains("earlier")).count(), 64);
    run_suggested_command(
        &sandbox,
        &run,
        "victim passes alone, and fails after order::earlier::17 (11 runs)",
        "17",
    )
    .failed()
    .says("1 passed; 1 failed");

    let (sandbox, run) = bisect("5,40", "earlier victim --retries 1");
    run_suggested_command(
        &sandbox,
        run.passed(),
        "after order::earlier::40, order::earlier::5 (",
        "5,40",
    )
    .says("2 passed; 1 failed");
}

#[test]
fn the_command_fails_although_the_suite_has_retries_and_keeps_the_choice_of_devices() {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "retries = 1");
    let words =
        "earlier victim --bisect --test-threads 1 --config c.toml --vendors amd --lease-by-index";
    let run = sandbox.command(CAUSES_SUITE, words).env("CULPRITS", "17").run();
    run.passed().says(" --vendors amd --lease-by-index ");
    run_suggested_command(&sandbox, &run, "passes alone", "17").failed();
}

#[test]
fn the_command_keeps_an_order_that_the_names_would_not_give() {
    let shuffled = |seed| bisect("5,40", &format!("earlier victim --shuffle-seed {seed}"));
    let (sandbox, run) = (0..)
        .map(shuffled)
        .find(|(_, run)| run.stdout.contains("after order::earlier::5,"))
        .unwrap();
    let again =
        run_suggested_command(&sandbox, run.says(" --shuffle-seed "), "passes alone", "5,40");
    again.says("earlier::5 ... ok\ntest order::earlier::40 ... ok\ntest order::victim ... FAILED");
}
