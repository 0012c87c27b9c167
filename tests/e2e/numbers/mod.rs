//! Comparing numbers: `assert_close!`, `#[agree]`, seeds, and values in the merged report.

mod agreements;
mod assert_close;
mod reported_values;
mod seeds;

use std::process::Command;

use support::Sandbox;

/// Builds a command for the fixture `numbers`. The machine has an `sm_80` and an `sm_90`, unless
/// `words` has `--machine`. A word such as `ODD=a+b` sets an environment variable, with `+`
/// standing for a space.
fn command(sandbox: &Sandbox, words: &str) -> Command {
    sandbox.machine("two.json", &["sm_80", "sm_90"]);
    let (variables, flags): (Vec<_>, Vec<_>) =
        words.split(' ').partition(|it| it.contains('=') && !it.starts_with('-'));
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_numbers"), &flags.join(" "));
    command.env("HWTEST_MACHINE", "two.json");
    command.envs(
        variables
            .iter()
            .flat_map(|it| it.split_once('='))
            .map(|(name, value)| (name, value.replace('+', " "))),
    );
    command
}
