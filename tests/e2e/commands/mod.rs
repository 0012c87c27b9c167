//! `hwtest::command`, with which a test runs a program and checks its output.

mod checks;
mod example_programs;
mod shown_output;

use support::{Run, Runnable, Sandbox};

/// Runs the tests of the fixture `commands` that match `filter`, with JSON output.
fn run(sandbox: &Sandbox, filter: &str) -> Run {
    sandbox.write("suite.toml", "[env]\nSUITE = 'suite'\nOVER = 'suite'");
    sandbox.machine("m.json", &["sm_90"]);
    let words = format!("{filter} --format json --config suite.toml --machine m.json");
    sandbox.command(env!("CARGO_BIN_EXE_commands"), &words).env("INHERITED", "inherited").run()
}
