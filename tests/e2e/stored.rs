//! What users stored with a release still opens whole. Each folder of `tests/stored` is one version,
//! as the release that introduced it wrote the files.

use serde_json::Value;
use support::{Run, Sandbox};

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stored/version-1");

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("{VERSION_1}/{name}")).unwrap()
}

fn run(program: &str, words: &str) -> Run {
    let sandbox = Sandbox::default();
    for name in ["hwtest.toml", "journal.jsonl", "machine.json", "timings.json"] {
        sandbox.write(name, stored(name));
    }
    sandbox.run(program, words)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_journal_keeps_its_results_causes_and_times() {
    let report = |format| {
        run(env!("CARGO_BIN_EXE_subcommand"), &format!("report journal.jsonl --format {format}"))
    };
    report("text")
        .exited(1)
        .says("12 passed; 2 failed; 3 skipped; 0 xfailed; 1 flaky")
        .says("killed by SIGSEGV")
        .says("quarantined: a fault in the driver")
        .lacks("INCOMPLETE");
    assert_eq!(json(&report("timings").stdout), json(&stored("timings.json")));
}

#[test]
fn timings_still_balance_the_shards() {
    let shard = |words| run(env!("CARGO_BIN_EXE_scale"), &format!("--list --shard 2/3 {words}"));
    assert_ne!(shard("--timings timings.json").listed(), shard("").listed());
}

#[test]
fn a_machine_file_keeps_every_device_and_fact() {
    let words = "--machine machine.json --show-config --format json";
    let written = json(&run(env!("CARGO_BIN_EXE_hardware"), words).passed().stdout);
    assert_eq!(written, json(&stored("machine.json")));
}

#[test]
fn a_config_keeps_every_setting() {
    let run = |words| {
        let files = "--config hwtest.toml --machine machine.json";
        run(env!("CARGO_BIN_EXE_scale"), &format!("{files} {words}"))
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
