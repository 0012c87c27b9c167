//! `cargo hwtest history`, which compares many runs. `UPDATE_EXPECT=1` rewrites the snapshots.

use std::fs;

use expect_test::expect_file;
use support::night::{BAD, GOOD, Night};
use support::{Run, Sandbox, month};

fn history(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("history {words}"))
}

#[test]
fn each_kind_of_change_has_its_section_whatever_the_order_of_the_folders() {
    let sandbox = Sandbox::default();
    let mut nights = month::write(&sandbox.path(""));
    let text = history(&sandbox, &nights.join(" ")).passed().stdout.clone();
    expect_file!["../../snapshots/month.txt"].assert_eq(&text);
    let markdown = history(&sandbox, &format!("{} --format markdown", nights.join(" ")));
    expect_file!["../../snapshots/month.md"].assert_eq(&markdown.stdout);

    fastrand::Rng::with_seed(1).shuffle(&mut nights);
    assert_eq!(history(&sandbox, &format!("{} ./night-20", nights.join(" "))).stdout, text);
}

#[test]
fn a_missing_shard_and_a_missing_machine_are_not_removed_tests() {
    let sandbox = Sandbox::default();
    GOOD.write(&sandbox.path("first"));
    Night { has_failures: false, ..BAD }.write(&sandbox.path("second"));
    (1..=4).for_each(|it| {
        fs::remove_file(sandbox.path(&format!("second/mi300-x2-ops-{it}.jsonl"))).unwrap()
    });
    history(&sandbox, "first second")
        .says("240 × shard 3/4 is missing\n")
        .says("1 × it was running when its shard died\n")
        .says("6 × its shard did not get to it\n")
        .says("1000 × the run has no journal of its binary on this kind of machine\n")
        .says("0 newly failing; 0 failing from the first run; 0 flaky; 1247 no longer running")
        .lacks("removed");
}

#[test]
fn a_release_builds_results_are_a_series_of_their_own_also_in_a_run_without_another_build() {
    let sandbox = Sandbox::default();
    Night { tests: 5, ..GOOD }.write(&sandbox.path("first"));
    Night { tests: 5, has_gaps: false, ..BAD }.write(&sandbox.path("second"));
    for name in sandbox.list("second").iter().map(|name| format!("second/{name}")) {
        sandbox
            .write(&name, sandbox.read(&name).replacen(r#""test","#, r#""test","--release","#, 1));
    }
    history(&sandbox, "first second")
        .says("on mi300-x2 --release\n")
        .says("0 newly failing; 5 failing from");
}

#[test]
fn the_journals_of_real_runs_tell_since_when_a_test_fails() {
    let sandbox = Sandbox::default();
    for (night, is_wrong) in [("c", false), ("b", true), ("a", true)] {
        sandbox.machine("m.json", &["sm_90"]);
        let words = format!("softmax --machine m.json --report-dir {night}");
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_numbers"), &words);
        command.envs(is_wrong.then_some(("ODD", "eager"))).output().unwrap();
    }
    history(&sandbox, "a b c")
        .passed()
        .says("since b of ")
        .says("  .FF\n")
        .says("History: 1 newly failing");
}

#[test]
fn a_folder_without_journals_is_named_and_one_that_cannot_be_read_is_an_error() {
    let sandbox = Sandbox::default();
    month::write(&sandbox.path("all"));
    sandbox.write("dead/log.txt", "");
    history(&sandbox, "all/night-1 all/night-2 dead")
        .passed()
        .says("EMPTY: dead has no journal")
        .says("from 2 runs");
    history(&sandbox, "all").passed().says("ONE RUN: all of all counts as one run");
    history(&sandbox, "dead").exited(2).says("there is no journal in dead");
    history(&sandbox, "all/night-1 absent").exited(2).says("cannot read absent");
    sandbox.write(
        "all/night-2/h100.jsonl",
        sandbox.read("all/night-2/h100.jsonl").replacen("finished", "x", 1),
    );
    history(&sandbox, "all/night-1 all/night-2").exited(2).says("h100.jsonl: in line 2 ");
}

#[test]
fn an_error_of_the_newest_run_is_among_the_problems() {
    let sandbox = Sandbox::default();
    GOOD.write(&sandbox.path("first"));
    Night { started: BAD.started, ..GOOD }.write(&sandbox.path("second"));
    history(&sandbox, "first second").says("of which the newest is ok").lacks("Problems");
    let name = "second/mi300-x2-ops-1.jsonl";
    sandbox
        .write(name, sandbox.read(name).replace(r#""errors":[]"#, r#""errors":["the teardown"]"#));
    history(&sandbox, "first second")
        .says("Problems\n  in second: ERROR: ")
        .says("the newest has FAILED");
}

#[test]
fn builds_that_only_their_hashes_tell_apart_are_one_series_with_the_worse_result() {
    let sandbox = Sandbox::default();
    for night in 0..3 {
        for build in 0..=night.min(1) {
            let started = BAD.started + f64::from(86_400 * night - 9000 * build);
            let folder = format!("{night}/{build}");
            Night { tests: 5, has_failures: build == 1, started, ..GOOD }
                .write(&sandbox.path(&folder));
            for name in sandbox.list(&folder).iter().map(|name| format!("{folder}/{name}")) {
                let hash = format!(r#""build":"{:016x}","digest""#, 10 * night + build);
                sandbox.write(&name, sandbox.read(&name).replacen(r#""digest""#, &hash, 1));
            }
        }
    }
    history(&sandbox, "0 1 2")
        .says("5 newly failing; 0 failing from the first run; 0 flaky; 0 no longer running");
}
