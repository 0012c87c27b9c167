//! The `cargo hwtest` command.

mod init;
pub(crate) mod merge;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Tools around the hwtest test harness
#[derive(Parser)]
#[command(name = "cargo-hwtest", bin_name = "cargo hwtest", version)]
enum Subcommand {
    /// Move a package's tests from libtest to hwtest; safe to repeat
    ///
    /// It adds two dev-dependencies, and changes no source. It builds the tests before and after, and
    /// puts the files back unless each target lists the same ones.
    Init(init::Options),
    /// Merge the journals that `--report-dir` wrote, to standard output
    ///
    /// The exit code is 1 if a test failed, a shard is missing or incomplete, shards disagree about
    /// the list of tests, or there are no tests. It is 2 if the journals cannot be read.
    Report {
        /// Journals, or directories with journals at any depth
        #[arg(value_name = "DIR", required = true)]
        places: Vec<PathBuf>,
        /// What to write
        #[arg(long, default_value = "text")]
        format: merge::Format,
    },
}

/// The main function of `cargo-hwtest`.
pub fn cargo_hwtest() -> ExitCode {
    // Cargo repeats the subcommand's name as the first argument.
    let arguments =
        std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "hwtest");
    let mut out = BufWriter::new(io::stdout().lock());
    let result = match Subcommand::parse_from(arguments.map(|(_, word)| word)) {
        Subcommand::Init(options) => init::init(&options, &mut out),
        Subcommand::Report { places, format } => merge::report(&places, format, &mut out),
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
