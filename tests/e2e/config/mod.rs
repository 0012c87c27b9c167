//! Configuring a run: `hwtest.toml`, its `[[override]]` entries and tiers, known failures, retries
//! and shards.

mod config_file;
mod entries;
mod known_failures;
mod retries;
mod shards;
mod tiers;

use std::process::Command;

use serde_json::json;
use support::{Run, Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_rules");

/// An entry that runs each test in `ops` once on each of the provider's adapters.
const ON_EACH_ADAPTER: &str =
    "[[override]]\nmatch = '^ops::'\ngpu = { from = 'adapters', each = true }\n";

/// Builds a command for the fixture `rules`, with `config` as its `hwtest.toml`. The machine has
/// two NVIDIA GPUs, or with `--machine mixed.json` one NVIDIA and one AMD GPU.
fn command(sandbox: &Sandbox, config: &str, words: &str) -> Command {
    sandbox.write("hwtest.toml", config);
    sandbox.machine("nvidia.json", &["sm_80", "sm_90"]);
    let devices = json!([{"vendor": "nvidia", "id": "GPU-0"}, {"vendor": "amd", "id": "0"}]);
    sandbox.write("mixed.json", json!({"version": 1, "devices": devices}).to_string());
    let mut command = sandbox.command(SUITE, &format!("--config hwtest.toml {words}"));
    command.env("HWTEST_MACHINE", "nvidia.json");
    command
}

fn run(config: &str, words: &str) -> Run {
    command(&Sandbox::default(), config, words).run()
}

/// Like [`run`], with JSON results that include each test's output.
fn results(config: &str, words: &str) -> Run {
    run(config, &format!("--format json --show-output {words}"))
}
