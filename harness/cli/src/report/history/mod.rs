//! `cargo hwtest history`: the journals of many runs in, and what has changed over them out.

mod html;
mod past;
mod sections;
mod series;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;

use self::past::Past;
use super::document;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A directory for each run, with its journals at any depth. Their order does not matter
    #[arg(value_name = "DIR", required = true)]
    pub(crate) runs: Vec<PathBuf>,
    /// What to write
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// Tables, for a terminal
    Text,
    /// The same, for a CI job's summary
    Markdown,
    /// One self-contained page, with a strip of runs for each test
    Html,
}

const LEGEND: &str = "Runs go from old to new: `.` passed, `F` failed, `f` failed and then passed, `x` xfailed, \
                      `q` quarantined, `s` skipped, `?` no result, `-` not in the run.";

pub(crate) fn history(options: &Options, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let past = Past::read(&options.runs)?;
    let report = sections::report(&past);
    match options.format {
        Format::Text => {
            writeln!(out, "{LEGEND}\n")?;
            document::text("History", &report, out)?;
        }
        Format::Markdown => {
            document::markdown("History", &report, out)?;
            writeln!(out, "{LEGEND}")?;
        }
        Format::Html => html::page(&past, &report, out)?,
    }
    Ok(())
}
