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
use hwtest_engine::run::into_exit_code;
use hwtest_engine::supervise::serve_drivers;
use hwtest_runtime::environment::variable;
use hwtest_runtime::protocol::host::ENGINE_FLAG;

/// Tools for hwtest, the test harness for hardware-dependent Rust code
#[derive(Parser)]
#[command(name = "cargo-hwtest", bin_name = "cargo hwtest", version)]
enum Subcommand {
    /// Move a package's tests from libtest to hwtest
    ///
    /// Adds hwtest and hwtest-libtest as dev-dependencies, and turns off debug information for
    /// hwtest's own crates. If there are doctests, it also adds a wrapper script around rustdoc. It
    /// changes no source files, and is safe to run again.
    ///
    /// It builds the tests before and after the change. If any target then lists different tests,
    /// it restores all files.
    Init(init::Options),
    /// Run tests like `cargo test`, with one schedule, device pool and summary for all test
    /// binaries
    ///
    /// Doctests, and tests that use libtest or another harness, run in the same schedule. Arguments
    /// before `--` go to cargo, and arguments after it go to hwtest. To list hwtest's, run
    /// `cargo hwtest run -- --help`.
    ///
    /// The exit code is 0 on success and 101 on failure. If the build fails, it is cargo's exit
    /// code.
    Run(run::Options),
    /// Build the tests into a folder that runs on a machine without Rust or the sources
    ///
    /// Copy the folder to that machine, and start `DIR/run [HWTEST_ARGUMENT]...` there. It runs the
    /// tests as `cargo hwtest run` would.
    Archive(archive::Options),
    /// Merge the results of one run, from all its shards and machines, into a report
    ///
    /// Reads the journals (result files) that the tests write under `--report-dir DIR`, and prints
    /// the report to standard output.
    ///
    /// The exit code is 0 if the run passed. It is 1 if a test failed or the report lists a
    /// problem, for example a missing or incomplete shard, journals from different runs, or no
    /// tests at all. It is 2 if the journals cannot be read.
    Report(report::Options),
    /// Compare many runs, and list the tests that are newly failing, flaky, no longer running or
    /// slower
    ///
    /// Reads the journals (result files) that each run wrote under `--report-dir DIR`, and prints
    /// the history to standard output.
    ///
    /// Failed tests do not affect the exit code. It is 0, or 2 if the journals cannot be read.
    History(report::history::Options),
}

/// The main function of `cargo-hwtest`.
///
/// Besides being the `cargo hwtest` command, the program has internal roles, which are checked
/// first: supervisor of a thin binary, helper that queries GPU drivers, proxy for another harness,
/// recorder of cargo's calls, and an archive's `run`.
pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    if let [flag, rest @ ..] = &*arguments
        && flag == ENGINE_FLAG
    {
        return into_exit_code(thin::main(rest).map_err(Into::into)).into();
    }
    let recorded = || variable(record::VARIABLE).map(|rustdoc| record::main(&rustdoc));
    match serve_drivers().or_else(proxy::main).or_else(recorded) {
        Some(helped) => into_exit_code(helped.map(|()| SUCCESS).map_err(Into::into)).into(),
        None => match archive::enclosing_archive() {
            Some(folder) => into_exit_code(archive::run(&folder, arguments)).into(),
            None => command(),
        },
    }
}

/// Parses the command line and runs a subcommand.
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
            return into_exit_code(run::run(&options, arguments.collect())).into();
        }
        Subcommand::Archive(options) => {
            return into_exit_code(archive::make(&options, arguments.collect())).into();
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
