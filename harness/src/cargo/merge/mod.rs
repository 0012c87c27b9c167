//! `cargo hwtest report`: journals in, one report out.

mod coverage;
mod document;
mod exports;
mod html;
mod tables;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;

use crate::report::journal::Record;
use crate::report::journal::read::{self, Journal};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    /// Totals and tables, for a terminal
    Text,
    /// The same, for a CI job's summary
    Markdown,
    /// One self-contained page
    Html,
    /// One JUnit file
    Junit,
    /// The file that `--timings` reads
    Timings,
    /// Entries for hwtest.toml, for the tests that crashed
    Quarantine,
}

struct Merged {
    journals: Vec<Journal>,
    /// Why the run as a whole cannot be trusted: missing and incomplete shards, and the like.
    problems: Vec<String>,
}

impl Merged {
    fn records(&self) -> impl Iterator<Item = (&Journal, &Record)> {
        self.journals
            .iter()
            .flat_map(|journal| journal.records.iter().map(move |record| (journal, record)))
    }

    fn passed(&self) -> bool {
        self.problems.is_empty() && !self.records().any(|(_, r)| r.result.last.outcome.is_failure())
    }
}

/// Says whether the merged run passed.
pub(crate) fn report(
    places: &[PathBuf],
    format: Format,
    out: &mut impl Write,
) -> Result<bool, Box<dyn Error>> {
    let (journals, headless) = read::all(places)?;
    let merged = Merged { problems: coverage::problems(&journals, &headless), journals };
    match format {
        Format::Text => document::text(&tables::sections(&merged), out)?,
        Format::Markdown => document::markdown(&tables::sections(&merged), out)?,
        Format::Html => html::page(&merged, out)?,
        Format::Junit => exports::junit(&merged, out)?,
        Format::Timings => exports::timings(&merged, out)?,
        Format::Quarantine => exports::quarantine(&merged, out)?,
    }
    if matches!(format, Format::Timings | Format::Quarantine) {
        merged.problems.iter().for_each(|problem| eprintln!("{problem}"));
    }
    Ok(merged.passed())
}
