//! A failure says where it happened, and `--bisect` finds the test that caused it.

use support::{Run, Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_causes");

#[test]
fn a_crash_shows_the_stack_of_its_thread() {
    let run = Sandbox::default().run(SUITE, "crashes --format json");
    run.failed().has_results(&[
        ("crashes::segfault", "failed", "tests/fixtures/causes.rs:17\n"),
        ("crashes::on_another_thread", "failed", "stack of thread 'stream':"),
        (
            "crashes::unseen_by_the_test",
            "failed",
            "killed by SIGSEGV (signal 11) before the test ended",
        ),
        ("crashes::in_the_allocator", "failed", "causes::crashes::in_the_allocator"),
        ("crashes::with_a_smashed_stack", "failed", "killed by SIGABRT"),
        ("crashes::overflow", "failed", "has overflowed its stack"),
    ]);
    let results = run.lacks("on_own_signal").says("killed by SIGSEGV").results();
    assert_eq!(results["crashes::segfault"]["frame"]["function"], "support::sys::segfault");
    assert_eq!(results["crashes::overflow"]["frame"]["function"], "causes::crashes::descend");
}

#[test]
fn watching_for_crashes_changes_no_verdict() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "signals:: --format json").failed().has_results(&[
        ("signals::handled::5", "ok", ""),
        ("signals::handled::6", "ok", ""),
        (
            "signals::crash_beside_the_exit",
            "failed",
            "SIGSEGV (signal 11) after the test had ended",
        ),
    ]);

    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/crash_logger.c");
    sandbox.command("cc", "-shared -fPIC -o logger.so").arg(source).run().passed();
    let run = sandbox
        .command(SUITE, "crashes::segfault")
        .env("LD_PRELOAD", sandbox.path("logger.so"))
        .run();
    assert_eq!(run.failed().says("killed by SIGSEGV").stdout.matches("logged a crash").count(), 1);
}

#[test]
fn a_time_out_shows_all_threads_and_ends_whatever_they_do() {
    let run = Sandbox::default().run(SUITE, "hangs --format json --test-threads 4");
    run.failed().lacks("thread 'causes'").has_results(&[
        ("hangs::deadlock", "failed", "stack of threads 'left', 'right':"),
        ("hangs::allocating", "failed", "causes::hangs::allocating"),
        ("hangs::spinning", "failed", "0: causes::hangs::spinning"),
        ("hangs::without_signals", "failed", "unknown, as it takes no signal"),
        ("hangs::stopped", "failed", "timed out after 500ms"),
    ]);
    run.says("causes::hangs::wait_for_lock");
}

#[test]
fn the_panic_that_failed_a_test_is_in_every_report() {
    let sandbox = Sandbox::default();
    let results =
        sandbox.run(SUITE, "panics --format json --nocapture --report-dir out").failed().results();
    assert_eq!(results["panics::after_a_caught_one"]["panic"]["message"], "off by <3>");
    assert_eq!(results["panics::on_another_thread"]["panic"]["message"], "lost stream");
    let place = results["panics::after_a_caught_one"]["panic"]["place"].as_str().unwrap();
    let line: usize = place.split(':').nth(1).unwrap().parse().unwrap();
    assert!(
        include_str!("../fixtures/causes.rs").lines().nth(line - 1).unwrap().contains("off by")
    );
    let report = sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out --format junit");
    report.says(&format!(r#"<failure message="panicked at {place}: off by &lt;3&gt;""#));
}

fn bisect(culprits: &str, words: &str) -> (Sandbox, Run) {
    let sandbox = Sandbox::default();
    let run = sandbox
        .command(SUITE, &format!("--bisect --test-threads 1 {words}"))
        .env("CULPRITS", culprits)
        .run();
    (sandbox, run)
}

/// Runs the command that follows this line.
fn follow(sandbox: &Sandbox, run: &Run, line: &str, culprits: &str) -> Run {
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
    follow(
        &sandbox,
        &run,
        "victim passes alone, and fails after order::earlier::17 (11 runs)",
        "17",
    )
    .failed()
    .says("1 passed; 1 failed");

    let (sandbox, run) = bisect("5,40", "earlier victim --retries 1");
    follow(&sandbox, run.passed(), "after order::earlier::40, order::earlier::5 (", "5,40")
        .says("2 passed; 1 failed");
}

#[test]
fn the_command_fails_although_the_suite_has_retries_and_keeps_the_choice_of_devices() {
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "retries = 1");
    let words =
        "earlier victim --bisect --test-threads 1 --config c.toml --vendors amd --lease-by-index";
    let run = sandbox.command(SUITE, words).env("CULPRITS", "17").run();
    run.passed().says(" --vendors amd --lease-by-index ");
    follow(&sandbox, &run, "passes alone", "17").failed();
}

#[test]
fn the_command_keeps_an_order_that_the_names_would_not_give() {
    let shuffled = |seed| bisect("5,40", &format!("earlier victim --shuffle-seed {seed}"));
    let (sandbox, run) = (0..)
        .map(shuffled)
        .find(|(_, run)| run.stdout.contains("after order::earlier::5,"))
        .unwrap();
    let again = follow(&sandbox, run.says(" --shuffle-seed "), "passes alone", "5,40");
    again.says("earlier::5 ... ok\ntest order::earlier::40 ... ok\ntest order::victim ... FAILED");
}
