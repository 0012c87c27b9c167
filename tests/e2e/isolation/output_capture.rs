//! Capturing a test's output: each byte goes to the right test, and the run's own output stays
//! clean.

use std::io::{BufRead, BufReader};

use support::{Run, Runnable, Sandbox};

const HOSTILE: &str = env!("CARGO_BIN_EXE_hostile");

#[test]
fn live_output_does_not_corrupt_json() {
    let run = Sandbox::default().run(HOSTILE, "lookalike --format json --nocapture");
    run.passed().has_results(&[("disturbs::lookalike", "ok", "")]);
    assert!(run.stderr.ends_with("no newline"), "{run}");
}

#[test]
fn output_from_every_source_lands_on_its_test() {
    for isolation in ["worker", "process", "none"] {
        let words = format!(
            "every_source --format json --show-output --test-threads 3 --isolation {isolation}"
        );
        let results = Sandbox::default().run(HOSTILE, &words).passed().results();
        for n in 0..8 {
            let expected = format!("rust {n}, c {n}, thread {n}, child {n}, unflushed {n}");
            assert_eq!(
                results[&format!("capture::every_source::{n}")]["stdout"],
                expected,
                "{isolation}"
            );
        }
    }
}

#[test]
fn half_a_gigabyte_of_output_is_cut_and_fills_no_process() {
    let run = Sandbox::default().run(HOSTILE, "floods --test-threads 1 --show-output");
    run.passed()
        .says("2 passed")
        .says("the head\nxxx")
        .says("xxxthe tail")
        .says("[... 498951442 bytes of output cut ...]");
}

#[test]
fn nocapture_streams_while_the_test_runs() {
    let sandbox = Sandbox::default();
    let mut runner = sandbox.command(HOSTILE, "waits_for_a_file --nocapture --timeout 60s").start();
    let mut lines = BufReader::new(runner.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with("waiting")));
    sandbox.write("go", "");
    assert!(lines.any(|line| line.starts_with("test result: ok")));
    Run::of(runner).passed();
}

#[test]
fn a_pipe_gets_no_status_line() {
    Sandbox::default()
        .run(env!("CARGO_BIN_EXE_hostile"), "hang_and --timeout 200ms")
        .failed()
        .lacks("\r")
        .lacks("\x1b");
}
