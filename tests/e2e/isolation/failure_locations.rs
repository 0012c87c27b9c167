//! A failure says where it happened: stack traces for crashes and timeouts, and a panic's location.

use support::{Runnable, Sandbox};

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
        include_str!("../../fixtures/causes.rs").lines().nth(line - 1).unwrap().contains("off by")
    );
    let report = sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out --format junit");
    report.says(&format!(r#"<failure message="panicked at {place}: off by &lt;3&gt;""#));
}
