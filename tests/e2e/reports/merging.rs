//! Merging the journals of several runs and reruns: no failure is lost, and no test counts twice.

use support::{Run, Runnable, Sandbox, sys};

const SCALE_SUITE: &str = env!("CARGO_BIN_EXE_scale");
const DEVICES_SUITE: &str = env!("CARGO_BIN_EXE_devices");

fn run(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(SCALE_SUITE, &format!("--report-dir out {words}"))
}

/// Like [`run`], but the tests in `trouble` fail.
fn crash(sandbox: &Sandbox, words: &str) {
    sandbox
        .command(SCALE_SUITE, &format!("--report-dir out {words}"))
        .env("TROUBLE", "1")
        .run()
        .failed();
}

fn report(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &format!("report out {words}"))
}

#[test]
fn the_shards_of_two_selections_all_count() {
    let sandbox = Sandbox::default();
    for shard in ["1/2", "2/2"] {
        sandbox
            .command(SCALE_SUITE, &format!("--report-dir out --shard {shard} crashes hangs"))
            .env("TROUBLE", "1")
            .run();
        run(&sandbox, &format!("--shard {shard} put --hw-classification GENERIC")).passed();
    }
    report(&sandbox, "")
        .exited(1)
        .says("31 passed; 1 failed")
        .says("from 4 journals\n")
        .lacks("Problems");
}

#[test]
fn a_later_pass_makes_a_failure_flaky_also_from_another_folder() {
    let sandbox = Sandbox::default();
    crash(&sandbox, "crashes put");
    sandbox.run(SCALE_SUITE, "put crashes --report-dir again").passed();
    report(&sandbox, "again").passed().says("31 passed; 0 failed; 0 skipped; 0 xfailed; 1 flaky");
}

#[test]
fn the_red_nights_of_a_week_stay_in_its_report() {
    let sandbox = Sandbox::default();
    for night in 1..=7 {
        match night {
            2 | 5 => crash(&sandbox, "crashes put"),
            _ => _ = run(&sandbox, "crashes put").passed(),
        }
    }
    let week = report(&sandbox, "");
    week.passed().says("31 passed; 0 failed; 0 skipped; 0 xfailed; 1 flaky");
    let flaky = week.stdout.split_once("Flaky\n").unwrap().1.lines().nth(1).unwrap();
    let row = Vec::from_iter(flaky.split_whitespace());
    assert_eq!((row[0], row[3]), ("trouble::crashes", "3"), "two failures and a pass");
    report(&sandbox, "--deny flaky").exited(1).says("Result: FAILED");
    crash(&sandbox, "crashes put");
    report(&sandbox, "").exited(1).says("30 passed; 1 failed");
}

#[test]
fn a_pass_under_a_wrapper_mends_no_failure_without_it() {
    let sandbox = Sandbox::default();
    crash(&sandbox, "crashes put");
    run(&sandbox, "crashes put --wrap env").passed();
    report(&sandbox, "").exited(1).says("61 passed; 1 failed").says("--wrap env");
    run(&sandbox, "crashes put --failed-in out").passed().says("1 passed");
    run(&sandbox, "crashes put --failed-in out").passed().says("0 passed");
    report(&sandbox, "").passed().says("62 passed; 0 failed");
}

#[test]
fn a_pass_mends_no_failure_under_a_tier_with_other_variables() {
    let sandbox = Sandbox::default();
    let tiers = |trouble: &str| {
        sandbox.write("tiers.toml", format!("[tiers]\nodd.env.{trouble} = '1'\nplain = {{}}"));
    };
    let run_tier =
        |tier: &str| run(&sandbox, &format!("crashes --config tiers.toml --tier {tier}"));
    tiers("TROUBLE");
    run_tier("odd").failed();
    run_tier("plain").passed();
    report(&sandbox, "").exited(1).says("1 passed; 1 failed").says("--tier=odd");
    tiers("HARMLESS");
    run_tier("odd").passed();
    report(&sandbox, "").passed().says("2 passed").says("1 flaky");
}

#[test]
fn a_rerun_does_not_trust_a_record_that_it_cannot_write() {
    let sandbox = Sandbox::default();
    let suite = sandbox.install(SCALE_SUITE, "deps/suite");
    sandbox.run(&suite, "crashes put").passed();
    let run = |words: &str| {
        let mut command = sandbox.command(&suite, &format!("crashes put {words}"));
        sys::obey_permissions(&mut command);
        command.env("TROUBLE", "1").run()
    };
    sandbox.run("chmod", "-R a-w deps").passed();
    let (first, rerun) = (run(""), run("--rerun-failed"));
    sandbox.run("chmod", "-R u+w deps").passed();
    first.failed().says("30 passed; 1 failed");
    rerun.failed().says("may be out of date, as this user cannot update it");
}

#[test]
fn a_test_counts_once_however_its_runs_were_sharded() {
    let sandbox = Sandbox::default();
    for shard in ["1-2/4", "3-4/4", "1-3/6", "4-6/6"] {
        run(&sandbox, &format!("put --shard {shard}")).passed();
    }
    report(&sandbox, "").passed().says("30 passed");
}

#[test]
fn journals_with_an_older_run_id_are_named_and_fill_no_gap() {
    let sandbox = Sandbox::default();
    for words in ["1/2 --run-id monday", "2/2", "1/2 --run-id tuesday"] {
        run(&sandbox, &format!("put --shard {words}")).passed();
    }
    report(&sandbox, "")
        .exited(1)
        .says("MIXED: there are journals of the run `monday`")
        .says("of a run without an id")
        .says("MISSING: hwtest-tests::scale shard 2/2");
}

#[test]
fn missing_shards_are_counted_unless_they_were_not_expected() {
    let sandbox = Sandbox::default();
    let others = sandbox.run(SCALE_SUITE, "put --list --shard 3-5/5").listed().len();
    run(&sandbox, "put --shard 1-2/5").passed();
    report(&sandbox, "").exited(1).says(&format!("; {others} with no result"));
    report(&sandbox, "--expect 1-2/5").passed().lacks("with no result");
    report(&sandbox, "--expect 1-3/5").exited(1).says("shard 3/5");
    report(&sandbox, "--expect 3-1/5").exited(2).says("expected K/N");
}

#[test]
fn a_shard_that_could_not_begin_has_a_row_that_says_why() {
    let sandbox = Sandbox::default();
    run(&sandbox, "put --require gpu").failed();
    report(&sandbox, "")
        .exited(1)
        .says("--require not met")
        .says("needs a GPU")
        .says("30 with no result");
    let mut hooks =
        sandbox.command(env!("CARGO_BIN_EXE_cases"), "sees_the_export --report-dir out");
    hooks.env("TROUBLE", "set-up").run().failed();
    report(&sandbox, "").says("set-up failed  ");
}

#[test]
fn a_failure_stays_where_the_pass_was_another_job() {
    let sandbox = Sandbox::default();
    sandbox.write("other.toml", "");
    crash(&sandbox, "crashes");
    run(&sandbox, "crashes --config other.toml").passed();
    report(&sandbox, "").exited(1).says("1 passed; 1 failed");

    // Make the failed run seem to last 900 seconds, so that the next run overlaps it and is no
    // rerun.
    let name = sandbox
        .list("out")
        .into_iter()
        .map(|name| format!("out/{name}"))
        .find(|it| it.ends_with(".jsonl") && sandbox.read(it).contains("SIGSEGV"));
    let name = name.unwrap();
    sandbox.write(
        &name,
        sandbox.read(&name).replace(r#""ended":{"seconds":"#, r#""ended":{"seconds":900,"was":"#),
    );
    run(&sandbox, "crashes").passed();
    report(&sandbox, "").exited(1).says("1 passed; 1 failed");
}

#[test]
fn a_wider_run_hides_neither_a_failure_nor_a_missing_shard() {
    let sandbox = Sandbox::default();
    let shard = ["1/2", "2/2"].into_iter().find(|it| {
        sandbox.run(SCALE_SUITE, &format!("crashes --list --shard {it}")).listed().len() == 1
    });
    crash(&sandbox, &format!("crashes --shard {}", shard.unwrap()));
    ["1/2", "2/2"].iter().for_each(|shard| _ = run(&sandbox, &format!("--shard {shard}")).passed());
    report(&sandbox, "").exited(1).says("1 flaky").says("MISSING");
}

#[test]
fn a_copy_from_before_the_end_changes_nothing_and_a_rerun_is_counted() {
    let sandbox = Sandbox::default();
    run(&sandbox, "put --shard 1/2").passed();
    let journal = sandbox.list("out").into_iter().find(|name| name.ends_with(".jsonl")).unwrap();
    sandbox.write(
        "out/a.jsonl",
        String::from_iter(sandbox.read(&format!("out/{journal}")).split_inclusive('\n').take(4)),
    );
    report(&sandbox, "--expect 1/2").passed().says("from 1 journal");
    run(&sandbox, "put --failed-in out").passed();
    report(&sandbox, "").exited(1).says("30 passed").says("MISSING").lacks("with no result");
}

#[test]
fn a_fit_machine_makes_up_for_one_that_failed_require() {
    for words in ["put --require gpu", "put --config tiers.toml --tier gate"] {
        let sandbox = Sandbox::default();
        sandbox.write("tiers.toml", "tiers.gate.require = 'gpu'");
        run(&sandbox, words).failed();
        sandbox.write("root/dev/davinci0", "");
        run(&sandbox, words).passed();
        report(&sandbox, "").passed().says("30 passed").says("Errors that did not recur");
    }
}

#[test]
fn another_builds_pass_mends_no_failure() {
    let sandbox = Sandbox::default();
    let [debug, release] = ["debug/ops-0123456789abcdef", "release/ops-fedcba9876543210"]
        .map(|name| sandbox.install(SCALE_SUITE, name));
    let words = "crashes --report-dir out";
    sandbox.command(&debug, words).env("TROUBLE", "1").run().failed();
    sandbox.run(&release, words).passed();
    report(&sandbox, "").exited(1).says("1 passed; 1 failed");
    sandbox.run(&debug, words).passed();
    sandbox.run(&release, words).passed();
    report(&sandbox, "").passed().says("2 passed").says("1 flaky");
}

#[test]
fn a_shard_that_one_kind_of_machine_has_lost_is_rerun_there() {
    let sandbox = Sandbox::default();
    sandbox.machine("cpu.json", &[]);
    sandbox.machine("gpu.json", &["sm_90"]);
    for (machine, shard) in [("cpu", 1), ("cpu", 2), ("gpu", 1)] {
        run(&sandbox, &format!("put --machine {machine}.json --shard {shard}/2")).passed();
    }
    let lost = sandbox.run(SCALE_SUITE, "put --list --shard 2/2");
    assert_eq!(sandbox.run(SCALE_SUITE, "put --list --failed-in out").listed(), lost.listed());
    run(&sandbox, "put --failed-in out --machine cpu.json").passed();
    report(&sandbox, "").exited(1).says(&format!("; {} with no result", lost.listed().len()));
    run(&sandbox, "put --failed-in out --machine gpu.json").passed();
    report(&sandbox, "").says("60 passed").lacks("with no result");
    run(&sandbox, "put --failed-in out").passed().says("0 passed");
}

#[test]
fn a_quarantine_entry_spares_a_test_of_the_same_name_in_another_binary() {
    let sandbox = Sandbox::default();
    let run = |words: &str| {
        let words = format!("run --binary suite --binary suite -- crashes {words}");
        sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &words)
    };
    sandbox.install(SCALE_SUITE, "suite");
    sandbox.write("trouble.toml", "[[override]]\nbinary = '/bin$'\nenv.TROUBLE = '1'");
    run("--config trouble.toml --report-dir out").failed().says("1 passed; 1 failed");
    let entries = report(&sandbox, "--format quarantine").stdout;
    sandbox.write("held.toml", sandbox.read("trouble.toml") + "\n" + &entries);
    run("--config held.toml").passed().says("1 passed; 0 failed; 1 ignored");
}

#[test]
fn failed_in_selects_a_lost_shard_though_another_run_left_it_out() {
    let sandbox = Sandbox::default();
    sandbox.run(DEVICES_SUITE, "--hw-classification GENERIC --report-dir out").passed();
    assert_eq!(sandbox.run(DEVICES_SUITE, "shares --list --failed-in out").listed(), [""; 0]);
    sandbox.run(DEVICES_SUITE, "shares --shard 1/2 --report-dir out").passed();
    let lost = sandbox.run(DEVICES_SUITE, "shares --list --shard 2/2");
    assert_eq!(sandbox.run(DEVICES_SUITE, "shares --list --failed-in out").listed(), lost.listed());
    assert!(!lost.listed().is_empty());
}
