//! The `cargo hwtest` command, which is also the supervisor of thin test binaries.

mod archive;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod harness;
mod init;
mod origin;
mod report;
mod run;
mod thin;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;

use self::run::{proxy, record};
use hwtest_engine::model::code::SUCCESS;
use hwtest_engine::run::reported;
use hwtest_engine::supervise::serve_drivers;
use hwtest_runtime::environment::variable;
use hwtest_runtime::protocol::host::ENGINE_FLAG;

/// Tools around the hwtest test harness
#[derive(Parser)]
#[command(name = "cargo-hwtest", bin_name = "cargo hwtest", version)]
enum Subcommand {
    /// Move a package's tests from libtest to hwtest; safe to repeat
    ///
    /// It adds two dev-dependencies, turns off debug information for hwtest's own crates, and for doctests adds a script
    /// around rustdoc. It changes no source. It builds the tests before and after, and puts the files back unless each
    /// target lists the same ones.
    Init(init::Options),
    /// Like `cargo test`, with one schedule, one pool of devices and one summary for all binaries
    ///
    /// Tests of libtest binaries, other harnesses and doctests run in that schedule too. For the arguments
    /// after `--`, see `cargo hwtest run -- --help`. The exit code is 0, 101, or that of a failed build.
    Run(run::Options),
    /// Build the tests, and put all that they need into a folder, for a machine without Rust or the sources
    ///
    /// There, `DIR/run [HWTEST_ARGUMENT]...` does what `cargo hwtest run` does here.
    Archive(archive::Options),
    /// Merge the journals that `--report-dir` wrote, to standard output
    ///
    /// The exit code is 1 if a test failed, a shard is missing or incomplete, the journals
    /// are not of one run, or there are no tests. It is 2 if the journals cannot be read.
    Report(report::Options),
    /// Say what has changed over many runs: newly failing, flaky, no longer running, slower
    ///
    /// It is no gate: the exit code is 0, or 2 if the journals cannot be read.
    History(report::history::Options),
}

/// The main function of `cargo-hwtest`.
pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    if let [flag, rest @ ..] = &*arguments
        && flag == ENGINE_FLAG
    {
        return reported(thin::main(rest).map_err(Into::into)).into();
    }
    let recorded = || variable(record::VARIABLE).map(|rustdoc| record::main(&rustdoc));
    match serve_drivers().or_else(proxy::main).or_else(recorded) {
        Some(helped) => reported(helped.map(|()| SUCCESS).map_err(Into::into)).into(),
        None => match archive::around_this_program() {
            Some(folder) => reported(archive::run(&folder, arguments)).into(),
            None => command(),
        },
    }
}

fn command() -> ExitCode {
    // Cargo repeats the subcommand's name as the first argument.
    let arguments =
        std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "hwtest");
    let mut arguments = arguments.map(|(_, word)| word);
    let ours = Vec::from_iter(arguments.by_ref().take_while(|word| word != "--"));
    let subcommand = match ours.get(1) {
        Some(name) if name == "run" => Subcommand::parse_from(ours),
        Some(name) if name == "archive" => Subcommand::parse_from(archive::output_first(ours)),
        _ => {
            Subcommand::parse_from(ours.into_iter().chain(["--".into()]).chain(arguments.by_ref()))
        }
    };
    let mut out = BufWriter::new(io::stdout());
    let result = match subcommand {
        Subcommand::Run(options) => {
            return reported(run::run(&options, arguments.collect())).into();
        }
        Subcommand::Archive(options) => {
            return reported(archive::make(&options, arguments.collect())).into();
        }
        Subcommand::Init(options) => init::init(&options, &mut out),
        Subcommand::Report(options) => report::report(&options, &mut out),
        Subcommand::History(options) => report::history::history(&options, &mut out).map(|()| true),
    };
    match result.and_then(|passed| Ok(out.flush().map(|()| passed)?)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
