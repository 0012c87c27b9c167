//! The `cargo hwtest` command.

mod harness;
mod init;
pub(crate) mod merge;
mod run;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;

use self::run::{proxy, record};
use crate::environment::variable;
use crate::model::code::SUCCESS;
use crate::protocol::WORKER_VARIABLE;
use crate::run::reported;

/// Tools around the hwtest test harness
#[derive(Parser)]
#[command(name = "cargo-hwtest", bin_name = "cargo hwtest", version)]
enum Subcommand {
    /// Move a package's tests from libtest to hwtest; safe to repeat
    ///
    /// It adds two dev-dependencies, and for doctests a script around rustdoc. It changes no source. It builds the tests before and after, and
    /// puts the files back unless each target lists the same ones.
    Init(init::Options),
    /// Like `cargo test`, with one schedule, one pool of devices and one summary for all binaries
    ///
    /// Tests of libtest binaries, other harnesses and doctests run in that schedule too. For the arguments
    /// after `--`, see `cargo hwtest run -- --help`. The exit code is 0, 101, or that of a failed build.
    Run(run::Options),

    /// Merge the journals that `--report-dir` wrote, to standard output
    ///
    /// The exit code is 1 if a test failed, a shard is missing or incomplete, the journals
    /// are not of one run, or there are no tests. It is 2 if the journals cannot be read.
    Report(merge::Options),
}

/// The main function of `cargo-hwtest`.
pub fn cargo_hwtest() -> ExitCode {
    let helped = match [WORKER_VARIABLE, proxy::VARIABLE, record::VARIABLE].map(variable) {
        [Some(handles), Some(_), _] => proxy::main(&handles),
        [.., Some(rustdoc)] => record::main(&rustdoc),
        _ => return command(),
    };
    reported(helped.map(|()| SUCCESS).map_err(Into::into)).into()
}

fn command() -> ExitCode {
    // Cargo repeats the subcommand's name as the first argument.
    let arguments =
        std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "hwtest");
    let mut arguments = arguments.map(|(_, word)| word);
    let ours = Vec::from_iter(arguments.by_ref().take_while(|word| word != "--"));
    let subcommand = match ours.get(1) {
        Some(name) if name == "run" => Subcommand::parse_from(ours),
        _ => {
            Subcommand::parse_from(ours.into_iter().chain(["--".into()]).chain(arguments.by_ref()))
        }
    };
    let mut out = BufWriter::new(io::stdout());
    let result = match subcommand {
        Subcommand::Run(options) => {
            return reported(run::run(&options, arguments.collect())).into();
        }
        Subcommand::Init(options) => init::init(&options, &mut out),
        Subcommand::Report(options) => merge::report(&options, &mut out),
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
