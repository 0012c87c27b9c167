//! The journals that `--report-dir` writes, also in a run that is killed, and each output format of
//! `cargo hwtest report`.

use support::{Run, Runnable, Sandbox, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

fn report(sandbox: &Sandbox, format: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("hwtest report out --format {format}"))
}

fn only_file(sandbox: &Sandbox, ending: &str) -> String {
    let names: Vec<_> =
        sandbox.list("out").into_iter().filter(|name| name.ends_with(ending)).collect();
    assert_eq!(names.len(), 1, "{names:?}");
    sandbox.read(&format!("out/{}", names[0]))
}

/// Returns the names of the test cases in a JUnit file. Panics unless it is well-formed XML 1.0.
fn junit_cases(xml: &str) -> Vec<String> {
    assert!(!xml.trim_end().contains(|c| c < ' ' || c == '\u{ffff}'));
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut names = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Eof => return names,
            quick_xml::events::Event::Start(tag) => {
                let name = tag
                    .try_get_attribute("name")
                    .unwrap()
                    .filter(|_| tag.name().as_ref() == "testcase");
                names.extend(
                    name.map(|name| quick_xml::escape::unescape(&name.value).unwrap().into_owned()),
                );
            }
            _ => {}
        }
    }
}

#[test]
fn shards_that_write_at_once_merge_and_a_lost_one_is_missing() {
    let sandbox = Sandbox::default();
    let shards = ["1/4", "2/4", "4/4"]
        .map(|shard| sandbox.command(SUITE, &format!("--report-dir out --shard {shard}")).start());
    for shard in shards {
        Run::of(shard).passed();
    }
    report(&sandbox, "text").exited(1).says("MISSING: hwtest-tests::scale shard 3/4");
    report(&sandbox, "junit").exited(1).says(r#"<error message="MISSING"#);

    sandbox.run(SUITE, "--report-dir out --shard 3/4 --skip put::1").passed();
    report(&sandbox, "text").exited(1).says("DISAGREE");
    let astray = |name: &String| sandbox.read(&format!("out/{name}")).contains("--skip put::1");
    for name in sandbox.list("out").into_iter().filter(astray) {
        std::fs::remove_file(sandbox.path("out").join(name)).unwrap();
    }

    sandbox.run(SUITE, "--report-dir out --shard 3/4").passed();
    report(&sandbox, "text")
        .passed()
        .says("Result: ok. 38 passed; 0 failed; 3 skipped")
        .says("By module");
    assert_eq!(junit_cases(&report(&sandbox, "junit").passed().stdout).len(), 41);

    sandbox.write("timings.json", &report(&sandbox, "timings").passed().stdout);
    let first =
        |words| sandbox.run(SUITE, &format!("--list --shard 1/4 {words}")).passed().stdout.clone();
    assert_ne!(first("--timings timings.json"), first(""));
}

#[test]
fn the_tests_that_ran_on_no_machine_are_listed() {
    let sandbox = Sandbox::default();
    sandbox.machine("one-gpu.json", &["sm_90"]);
    sandbox.run(SUITE, "gpu:: --report-dir out").passed();
    sandbox.run(SUITE, "gpu:: --report-dir out --machine one-gpu.json").passed();
    let run = report(&sandbox, "text");
    let section = run
        .passed()
        .stdout
        .split_once("Ran on no machine\n")
        .unwrap()
        .1
        .split_once("\n\n")
        .unwrap()
        .0;
    assert!(
        section.lines().count() == 3
            && section.starts_with(
                "  1 × needs 4 GPUs, found 1 (on one-gpu); needs 4 GPUs, found none (on linux-"
            )
            && section.contains("gpu::four"),
        "{section}"
    );
}

#[test]
fn users_text_stays_text_in_every_format() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    sandbox
        .command(SUITE, "trouble matmul --report-dir out --retries 2 --machine m.json")
        .env("TROUBLE", "1")
        .run()
        .failed();
    let xml = only_file(&sandbox, ".xml");
    assert!(junit_cases(&xml).contains(&r#"trouble::odd ; [ ]==] \ " ${X} <script> |"#.to_owned()));
    for part in [
        "<flakyFailure",
        "<rerunFailure",
        r#"name="gpu::matmul::eager variant" value="eager""#,
        r#"value="nvidia GPU-0""#,
        r#"group="ACCELERATOR""#,
    ] {
        assert!(xml.contains(part), "{part}");
    }
    assert!(
        !xml.split_once("<testcase").unwrap().1.contains("<properties"),
        "Jenkins refuses those"
    );
    let html = report(&sandbox, "html");
    assert_eq!(
        html.exited(1)
            .says(r"\u003cscript>alert(1)")
            .lacks("http")
            .stdout
            .matches("<script>")
            .count(),
        1
    );
    report(&sandbox, "markdown")
        .says(r#"| trouble::odd ; \[ \]==\] \\ " \${X} &lt;script&gt; \| |"#)
        .says(r"#### 1 × a\|b &lt;b&gt;");

    sandbox.write("q.toml", &report(&sandbox, "quarantine").stdout);
    sandbox
        .run(SUITE, "trouble --config q.toml")
        .passed()
        .says("1 skipped: quarantined: on m, the test's process was killed by SIGSEGV");
}

/// Sends `signal` to a run while one of its tests hangs, and returns the sandbox with its journal.
fn signalled(signal: i32) -> Sandbox {
    let sandbox = Sandbox::default();
    let runner = sandbox
        .command(SUITE, "trouble --report-dir out --test-threads 1")
        .env("TROUBLE", "hang")
        .start();
    wait_until(|| !sandbox.read("hanging").is_empty());
    sys::kill(runner.id(), signal);
    Run::of(runner);
    sandbox
}

#[test]
fn sigkill_loses_no_result_and_names_the_running_test() {
    report(&signalled(sys::SIGKILL), "text")
        .exited(1)
        .says("has 2 of 4 results; it ended while running trouble::hangs");
}

#[test]
fn sigterm_leaves_a_whole_junit_file() {
    let sandbox = signalled(sys::SIGTERM);
    assert_eq!(
        junit_cases(&only_file(&sandbox, ".xml")),
        ["trouble::crashes", "trouble::flaky", "trouble::hangs", "(the run)"]
    );
    report(&sandbox, "text")
        .exited(1)
        .says("INCOMPLETE")
        .says("interrupted by SIGTERM")
        .says("  interrupted  ");
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run_and_loses_no_result() {
    let sandbox = Sandbox::default();
    sandbox
        .run(SUITE, "put --report-dir /dev/null/out")
        .failed()
        .says("30 passed")
        .says("cannot write /dev/null/out");
    sandbox.run(SUITE, "put --logfile /dev/full").failed().says("30 passed").says("No space left");
    // A file size limit simulates a disk that fills up during the run.
    let script = format!("trap '' XFSZ; ulimit -f 4; exec {SUITE} put --report-dir out");
    sandbox
        .command("sh", "-c")
        .arg(script)
        .run()
        .failed()
        .says("30 passed")
        .says(".jsonl: File too large");
    report(&sandbox, "text").exited(1).says("INCOMPLETE");
}

#[test]
fn no_journals_are_a_failure_and_a_newer_one_is_refused() {
    let sandbox = Sandbox::default();
    report(&sandbox, "text").exited(2).says("cannot read out");
    sandbox.write("out/notes.txt", "");
    report(&sandbox, "text").exited(1).says("NO TESTS");
    sandbox.write("out/deep/new.jsonl", "{\"version\": 99}\n");
    report(&sandbox, "text")
        .exited(2)
        .says("new.jsonl: in line 1 of this journal, it has version 99");
}
