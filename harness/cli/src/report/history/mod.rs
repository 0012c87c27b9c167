//! `cargo hwtest history`: reads the journals of many runs, and reports what has changed over time.

mod html;
mod past;
mod sections;
mod series;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;

use self::past::History;
use super::document;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// One directory per run, in any order. Each is searched recursively for journals
    #[arg(value_name = "DIR", required = true)]
    pub(crate) runs: Vec<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// Plain-text tables, for a terminal
    Text,
    /// Markdown tables, for a CI job's summary
    Markdown,
    /// A self-contained HTML page that shows each test's result in every run
    Html,
}

const LEGEND: &str = "Runs go from old to new: `.` passed, `F` failed, `f` failed and then passed, `x` xfailed, \
                      `q` quarantined, `s` skipped, `?` no result, `-` not in the run.";

pub(crate) fn history(options: &Options, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let past = History::read(&options.runs)?;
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
