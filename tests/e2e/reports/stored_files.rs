//! Files that users stored with an earlier release can still be read in full. Each folder of
//! `tests/stored` has the files as one release wrote them.

use serde_json::Value;
use support::{Run, Sandbox};

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stored/version-1");

/// The files of a later release, which added fields but kept format version 1.
const WITH_MORE_FIELDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stored/version-1-4568ce9");

fn stored(release: &str, name: &str) -> String {
    std::fs::read_to_string(format!("{release}/{name}")).unwrap()
}

fn run(release: &str, program: &str, words: &str) -> Run {
    let sandbox = Sandbox::default();
    for name in ["hwtest.toml", "journal.jsonl", "machine.json", "timings.json"] {
        sandbox.write(name, stored(release, name));
    }
    sandbox.run(program, words)
}

fn report(release: &str, format: &str) -> Run {
    let words = format!("report journal.jsonl --format {format}");
    run(release, env!("CARGO_BIN_EXE_subcommand"), &words)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_journal_keeps_its_results_causes_and_times() {
    report(VERSION_1, "text")
        .exited(1)
        .says("12 passed; 2 failed; 3 skipped; 0 xfailed; 1 flaky")
        .says("killed by SIGSEGV")
        .says("quarantined: a fault in the driver")
        .lacks("INCOMPLETE");
    for release in [VERSION_1, WITH_MORE_FIELDS] {
        let timings = json(&stored(release, "timings.json"));
        assert_eq!(json(&report(release, "timings").stdout), timings);
    }
}

#[test]
fn a_journal_keeps_the_fields_that_were_added() {
    report(WITH_MORE_FIELDS, "text")
        .exited(1)
        .says("7 passed; 2 failed; 1 skipped; 0 xfailed; 1 flaky")
        .says("1-2/2 gpu:: tied trouble::")
        .says("attempt 1")
        .says("rerun: ./scale-0123456789abcdef --config /srv/hwtest.toml")
        .lacks("Problems");
    report(WITH_MORE_FIELDS, "html").says("builder");
}

#[test]
fn timings_still_balance_the_shards() {
    let timings = json(&stored(VERSION_1, "timings.json"));
    let timings = timings["binaries"]["hwtest-tests::scale"].as_object().unwrap();
    let mut known = Vec::from_iter(timings.values().filter_map(Value::as_f64));
    known.sort_by(f64::total_cmp);
    let median = known[known.len() / 2];
    let seconds = |name: &str| timings.get(name).and_then(Value::as_f64).unwrap_or(median);
    // How much longer the slowest shard takes than the quickest.
    let spread = |words: &str| {
        let mut loads = [1, 2, 3].map(|shard| {
            let words = format!("--list --shard {shard}/3 {words}");
            let run = run(VERSION_1, env!("CARGO_BIN_EXE_scale"), &words);
            run.listed().into_iter().map(seconds).sum::<f64>()
        });
        loads.sort_by(f64::total_cmp);
        loads[2] - loads[0]
    };
    let (with, without) = (spread("--timings timings.json"), spread(""));
    assert!(with <= median && without > 5.0 * median, "{with} and {without} for {median}");
}

#[test]
fn a_machine_file_keeps_every_device_and_fact() {
    let words = "--machine machine.json --show-config --format json";
    for release in [VERSION_1, WITH_MORE_FIELDS] {
        let mut written =
            json(&run(release, env!("CARGO_BIN_EXE_hardware"), words).passed().stdout);
        // A fact that is newer than the file is probed.
        written["facts"].as_object_mut().unwrap().remove("ptrace_children").unwrap();
        assert_eq!(written, json(&stored(release, "machine.json")));
    }
}

#[test]
fn a_config_keeps_the_settings_that_were_added() {
    let words = "--config hwtest.toml --machine machine.json trouble:: matmul --show-output";
    // An entry's `when` tests the leased device, and `trouble::flaky` leases none.
    run(WITH_MORE_FIELDS, env!("CARGO_BIN_EXE_scale"), words)
        .failed()
        .says("4 passed; 2 failed")
        .lacks("1 flaky");

    // After the edit that the changelog prescribes, the `when` tests the machine.
    let sandbox = Sandbox::default();
    sandbox.write("machine.json", stored(WITH_MORE_FIELDS, "machine.json"));
    sandbox.write(
        "hwtest.toml",
        stored(WITH_MORE_FIELDS, "hwtest.toml").replace("nvidia", "gpu(nvidia)"),
    );
    sandbox
        .run(env!("CARGO_BIN_EXE_scale"), words)
        .failed()
        .says("4 passed; 2 failed")
        .says("1 flaky (passed on a retry): trouble::flaky");
}

#[test]
fn a_config_keeps_every_setting() {
    let run = |words| {
        let files = "--config hwtest.toml --machine machine.json";
        run(VERSION_1, env!("CARGO_BIN_EXE_scale"), &format!("{files} {words}"))
    };
    let shown = run("--show-config").passed().stdout.split_whitespace().collect::<String>();
    for setting in
        ["isolationprocess", "timeout7m30s", "retries2", "keep-outputnever", "envTROUBLE=1"]
    {
        assert!(shown.contains(setting), "{setting} in {shown}");
    }
    assert_eq!(run("--list --tier quick --tag smoke").listed().len(), 17);
    run("hangs").passed().says("ignored, quarantined: a fault in the driver");
}
