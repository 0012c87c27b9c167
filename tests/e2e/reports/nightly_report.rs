//! The report of a synthetic nightly run: failures grouped by cause, baselines and suggested
//! quarantines. `UPDATE_EXPECT=1` rewrites the snapshots.

use expect_test::expect_file;
use support::night::{BAD, GOOD, Night};
use support::{Run, Sandbox};

fn report(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("report {words}"))
}

fn nights() -> Sandbox {
    let sandbox = Sandbox::default();
    BAD.write(&sandbox.path("bad"));
    GOOD.write(&sandbox.path("good"));
    sandbox
}

#[test]
fn failures_are_grouped_by_cause_with_what_they_share() {
    let sandbox = nights();
    expect_file!["../../snapshots/night.txt"].assert_eq(&report(&sandbox, "bad").exited(1).stdout);
    expect_file!["../../snapshots/night.md"]
        .assert_eq(&report(&sandbox, "bad --format markdown").stdout);
    report(&sandbox, "good").passed().lacks("Failures").lacks("with no result");
}

#[test]
fn a_test_that_ran_on_no_machine_is_put_down_to_its_lost_shard_and_not_to_a_skip_elsewhere() {
    let sandbox = Sandbox::default();
    sandbox.machine("gpu.json", &["sm_90"; 4]);
    let suite = env!("CARGO_BIN_EXE_scale");
    sandbox.run(suite, "gpu:: --report-dir out").passed();
    sandbox.run(suite, "gpu:: --report-dir out --machine gpu.json --shard 1/2").passed();
    report(&sandbox, "out").exited(1).says("× shard 2/2 is missing (on gpu)\n").lacks("found none");
}

#[test]
fn a_test_that_a_filter_may_have_left_out_is_not_said_to_be_in_the_missing_shard() {
    let (sandbox, suite) = (Sandbox::default(), env!("CARGO_BIN_EXE_scale"));
    sandbox.machine("gpu.json", &["sm_90"; 4]);
    sandbox.run(suite, "gpu:: put --report-dir out").passed();
    sandbox.run(suite, "gpu:: --report-dir out --machine gpu.json --shard 1/2").passed();
    report(&sandbox, "out").says("× shard 2/2 is missing, or a filter has left it out (on gpu)\n");
    assert!(report(&sandbox, "out --format html").stdout.contains(r#""devices":["nvidia GPU-0","#));
}

#[test]
fn junit_has_a_time_on_each_suite_and_a_plain_body_in_each_failure() {
    let xml = report(&nights(), "bad --format junit").stdout;
    let count = |pattern| regex::Regex::new(pattern).unwrap().find_iter(&xml).count();
    assert_eq!([count("<testsuite "), count(r#"<testsuite [^>]* time="[\d.]+""#)], [5, 5]);
    assert_eq!(
        [count("<failure [^>]*>[^<]+</failure>"), count("<error [^>]*>[^<]+</error>")],
        [57, 2]
    );
    assert_eq!([count(r#" time="1500.250""#), count(r"31m")], [2, 0]);
}

/// Returns the first cell of each row in the report's section with this title.
fn section(run: &Run, title: &str) -> Vec<String> {
    let Some((_, rest)) = run.stdout.split_once(&format!("{title}\n")) else { return Vec::new() };
    let rows = rest.lines().skip(1).take_while(|line| !line.is_empty());
    rows.map(|row| row.split_whitespace().next().unwrap().to_owned()).collect()
}

#[test]
fn a_baseline_shows_what_has_changed() {
    let sandbox = nights();
    let worse = report(&sandbox, "bad --baseline good");
    assert_eq!(
        ["Newly failing", "Fixed", "Gone"].map(|title| section(&worse, title).len()),
        [57, 0, 0]
    );
    assert_eq!(section(report(&sandbox, "good --baseline bad").passed(), "Fixed").len(), 57);

    Night { tests: 999, ..GOOD }.write(&sandbox.path("next"));
    let journal = sandbox.read("next/mi300-x2-ops-1.jsonl").replacen(
        r#""seconds":0.25"#,
        r#""seconds":9"#,
        1,
    );
    let (start, end) = journal.rsplit_once(r#""passed""#).unwrap();
    sandbox.write(
        "next/mi300-x2-ops-1.jsonl",
        [start, r#"{"skipped":{"cause":"unable","reason":"no"}}"#, end].concat(),
    );
    let run = report(&sandbox, "next --baseline good");
    assert_eq!(section(&run, "Much slower"), ["norm::batch::0"]);
    assert_eq!(section(&run, "Newly skipped"), ["reduce::sum::979"]);
    assert_eq!(
        section(&run, "Gone"),
        ["reduce::sum::999", "reduce::sum::999", "file::puts::999", "file::puts::999"]
    );
    report(&sandbox, "good --baseline root").exited(2).says("no journal in root");
}

#[test]
fn one_quarantine_entry_holds_a_module_that_crashes_on_one_kind_of_machine() {
    let sandbox = Sandbox::default();
    Night { tests: 15, ..BAD }.write(&sandbox.path("few"));
    let entries = report(&sandbox, "few --format quarantine").stdout;
    assert!(
        entries.starts_with(
            "[[quarantine]]\nmatch = \"^norm($|::)\"\nwhen = \"gpu(arch == gfx942)\"\n"
        ),
        "{entries}"
    );
    assert_eq!(entries.matches("[[").count(), 1);

    // If other instances of the function pass, the entries name only the ones that crash.
    BAD.write(&sandbox.path("all"));
    let run = report(&sandbox, "all --format quarantine");
    assert_eq!(run.says(r#"match = "^norm::batch::10$""#).stdout.matches("when = ").count(), 3);
}

#[test]
fn one_quarantine_entry_holds_a_variant_that_crashes() {
    let sandbox = Sandbox::default();
    Night { tests: 15, ..BAD }.write(&sandbox.path("few"));
    for name in ["few/mi300-x2-ops-1.jsonl", "few/mi210-x4-ops-1.jsonl"] {
        let crash = |line: &str| match line.contains(r#""variant":"eager""#) {
            true => line
                .replace(r#""passed""#, r#"{"failed":{"cause":"assert"}}"#)
                .replace("assert", "crash"),
            false => line.to_owned(),
        };
        sandbox.write(name, String::from_iter(sandbox.read(name).split_inclusive('\n').map(crash)));
    }
    report(&sandbox, "few --format quarantine")
        .says("match = \"^matmul($|::)\"\nwhen = \"variant == eager\"\n");
}
