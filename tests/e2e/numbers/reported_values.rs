//! How `cargo hwtest report` compares the values in journals, between machines and with a baseline,
//! and how it rates tolerances.

use std::fs;

use support::{Run, Runnable, Sandbox};

use super::command;

/// Runs the default variant of `softmax` on a machine with one GPU of architecture `arch`.
fn run_on(sandbox: &Sandbox, arch: &str, words: &str) -> Run {
    sandbox.machine(&format!("{arch}.json"), &[arch]);
    let selection = "softmax --variant default --hw-classification ACCELERATOR";
    let folder = if words.contains("--report-dir") { "" } else { "--report-dir out" };
    command(sandbox, &format!("{selection} --machine {arch}.json {folder} {words}")).run()
}

fn report(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("report {words}"))
}

fn files_of_values(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let folders = sandbox.list(folder).into_iter().filter(|it| it.ends_with(".values"));
    let files = |name| {
        Vec::from_iter(
            sandbox
                .list(&format!("{folder}/{name}"))
                .iter()
                .map(|file| format!("{folder}/{name}/{file}")),
        )
    };
    folders.flat_map(files).collect()
}

#[test]
fn machines_that_never_met_are_held_to_each_other() {
    let sandbox = Sandbox::default();
    run_on(&sandbox, "sm_80", "").passed().says("found 1");
    report(&sandbox, "out")
        .passed()
        .says("needs two results to compare")
        .lacks("Agreed between machines")
        .lacks("Differences");
    run_on(&sandbox, "sm_86", "").passed().says("found 1");
    report(&sandbox, "out")
        .passed()
        .says("softmax  hwtest-tests::numbers  sm_80, sm_86")
        .lacks("needs two results to compare")
        .lacks("Differences");
    run_on(&sandbox, "sm_90", "ODD=sm_90").passed();
    fs::rename(sandbox.path("out"), sandbox.path("moved")).unwrap();
    let line = "softmax::default::sm_90 on sm_90 differs from the 2 others: 1 of 4096 values; worst at [0, 17]";
    report(&sandbox, "moved")
        .exited(1)
        .says(&format!("DIFFERENT: hwtest-tests::numbers {line}"))
        .says("only the odd ones have: arch == sm_90, machine sm_90")
        .lacks("Agreed between machines");
    report(&sandbox, "moved --format junit").exited(1).says(line);
    report(&sandbox, "moved --format markdown").exited(1).says("### Differences");
}

#[test]
fn a_machine_gets_room_from_a_scale_and_is_let_off_by_a_quarantine() {
    for entry in [
        "[[override]]\ntolerance-scale = 42",
        "[[quarantine]]\nmatch = 'agreement'\nreason = 'it is off'",
    ] {
        let sandbox = Sandbox::default();
        sandbox.write("c.toml", format!("{entry}\nwhen = 'gpu(arch == sm_90)'"));
        for arch in ["sm_80", "sm_90"] {
            run_on(&sandbox, arch, "ODD=sm_90 --config c.toml").passed();
        }
        report(&sandbox, "out").passed();
    }
    let sandbox = Sandbox::default();
    sandbox.write("c.toml", "[[xfail]]\nmatch = 'softmax::agreement'");
    command(&sandbox, "softmax ODD=eager --config c.toml --report-dir out").run().passed();
    report(&sandbox, "out").passed();
}

#[test]
fn a_failed_agreement_is_not_put_down_to_the_default_variant() {
    let sandbox = Sandbox::default();
    for arch in ["sm_80", "sm_90"] {
        sandbox.machine(&format!("{arch}.json"), &[arch]);
        command(&sandbox, &format!("forms::cases ODD=c --machine {arch}.json --report-dir out"))
            .run()
            .failed();
    }
    report(&sandbox, "out").exited(1).says("2 × forms::cases").lacks("only variant");
}

#[test]
fn a_difference_stands_until_a_rerun_with_its_seed_and_is_then_flaky() {
    let sandbox = Sandbox::default();
    run_on(&sandbox, "sm_80", "").passed();
    run_on(&sandbox, "sm_90", "ODD=sm_90").passed();
    run_on(&sandbox, "sm_90", "ODD=sm_90 --seed 7").passed();
    report(&sandbox, "out")
        .exited(1)
        .says("on sm_90 in another run on host")
        .says("it has --seed 7")
        .lacks("it has --seed 0");
    run_on(&sandbox, "sm_90", "").passed();
    report(&sandbox, "out")
        .passed()
        .says("Flaky values")
        .says("on sm_90 in an earlier run differs");
    report(&sandbox, "out --deny flaky").exited(1).says("the values of softmax");
}

#[test]
fn two_jobs_on_one_kind_of_machine_are_held_to_each_other() {
    let sandbox = Sandbox::default();
    run_on(&sandbox, "sm_90", "ODD=sm_90").passed();
    // Make the first run seem to have lasted a day, so that the second overlaps it and is no rerun.
    let first = sandbox.list("out").into_iter().find(|it| it.ends_with(".jsonl")).unwrap();
    let journal = sandbox.read(&format!("out/{first}"));
    let (start, _) = journal.rsplit_once(r#"{"ended":"#).unwrap();
    sandbox.write(
        &format!("out/{first}"),
        format!("{start}{}\n", r#"{"ended":{"seconds":86400,"errors":[]}}"#),
    );
    run_on(&sandbox, "sm_90", "").passed();
    report(&sandbox, "out").exited(1).says("DIFFERENT").says("in another run on host");
}

#[test]
fn values_of_different_seeds_are_listed_and_not_compared() {
    let sandbox = Sandbox::default();
    run_on(&sandbox, "sm_80", "--seed 1").passed();
    run_on(&sandbox, "sm_90", "--seed 2").passed();
    report(&sandbox, "out")
        .passed()
        .says("Values not compared")
        .says("it has --seed 2, and the other machines");
    run_on(&sandbox, "sm_90", "--seed 3 --report-dir old").passed();
    report(&sandbox, "out --baseline old")
        .passed()
        .says("it has --seed 2, and the baseline has --seed 3")
        .lacks("Moved");
}

#[test]
fn a_rerun_that_leaves_the_odd_one_out_mends_nothing() {
    let sandbox = Sandbox::default();
    command(&sandbox, "softmax ODD=sm_90 --report-dir out").run().failed();
    for words in ["--skip sm_90", "SKIP=sm_90"] {
        command(&sandbox, &format!("softmax ODD=sm_90 --report-dir out {words}")).run().passed();
        report(&sandbox, "out")
            .exited(1)
            .says("6 passed; 1 failed")
            .says("Differences")
            .lacks("DIFFERENT");
    }
    command(&sandbox, "softmax --failed-in out --report-dir out").run().passed().says("7 passed");
    report(&sandbox, "out").passed().says("1 flaky");
    // An instance that is rerun alone is also compared with its siblings' earlier values.
    command(&sandbox, "softmax::eager::cpu ODD=cpu --report-dir out").run().passed();
    report(&sandbox, "out").exited(1).says("softmax::eager::cpu differs from the 5 others");
}

#[test]
fn a_missing_or_cut_file_is_a_problem() {
    let sandbox = Sandbox::default();
    for folder in ["out", "old"] {
        run_on(&sandbox, "sm_80", &format!("--report-dir {folder}")).passed();
    }
    let [file] = &files_of_values(&sandbox, "old")[..] else { panic!() };
    assert_eq!(fs::read(sandbox.path(file)).unwrap()[68..72], 0.25f32.to_le_bytes());
    sandbox.write(file, [0; 100]);
    report(&sandbox, "old")
        .exited(1)
        .says("NO VALUES: ")
        .says("the file has 100 bytes, and should have 16384");
    fs::remove_file(sandbox.path(file)).unwrap();
    report(&sandbox, "old").exited(1).says("NO VALUES: ").says("No such file");
    report(&sandbox, "out --baseline old").exited(1).says("on sm_80 in the baseline: cannot read");
    command(&sandbox, "bad::nothing --skip agreement --report-dir none").run().passed();
    report(&sandbox, "none").exited(1).says("has returned no values");
}

#[test]
fn a_baseline_shows_which_results_have_moved() {
    let sandbox = Sandbox::default();
    run_on(&sandbox, "sm_80", "--report-dir old").passed();
    for (folder, words) in [("same", ""), ("near", "ODD=sm_80 ULPS=2"), ("far", "ODD=sm_80")] {
        run_on(&sandbox, "sm_80", &format!("--report-dir {folder} {words}")).passed();
    }
    report(&sandbox, "same --baseline old").passed().lacks("Moved");
    report(&sandbox, "near --baseline old")
        .passed()
        .says("Moved within the tolerance")
        .says("25%   1 of 4096 values; worst at [0, 17]: 0.25000006 against 0.25");
    report(&sandbox, "far --baseline old")
        .passed()
        .says("Moved beyond the tolerance\n  softmax::default::sm_80 has moved: 1 of 4096 values;");
}

#[test]
fn tolerances_that_are_nearly_used_up_or_far_too_loose_are_listed() {
    let sandbox = Sandbox::default();
    command(&sandbox, "close softmax ODD=sm_90 ULPS=7 --report-dir out").run().failed();
    let text = report(&sandbox, "out").stdout;
    let section = |title: &str| {
        let rows = text.split_once(title).unwrap().1.split("\n\n").next().unwrap().lines().skip(2);
        let cells = |row: &str| {
            Vec::from_iter(
                row.split("  ").map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned),
            )
        };
        Vec::from_iter(rows.map(cells).map(|it| format!("{}: {}: {}", it[0], it[4], it[5])))
    };
    assert_eq!(
        section("Tolerances nearly used up"),
        ["close::tight: rtol = 1e-7, atol = 0.1: 90%", "softmax::default::sm_90: ulps = 8: 87.5%"]
    );
    assert_eq!(section("Loose tolerances"), ["close::loose: rtol = 1e-7, atol = 50: 50000 times"]);
}
