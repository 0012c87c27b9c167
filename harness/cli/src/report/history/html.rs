//! The data of the history's page: every test's cells.

use std::io::{self, Write};

use super::past::Past;
use super::sections::letter;
use crate::report::page::{self, literal};
use crate::report::section::Report;
use crate::report::tables::minute;

pub(super) fn page(past: &Past, report: &Report, out: &mut impl Write) -> io::Result<()> {
    page::write("history", report, &[include_str!("../page/history.js")], out, |out| {
        let runs = Vec::from_iter(past.runs.iter().map(|run| (&run.name, minute(run.started))));
        let causes = Vec::from_iter(past.causes.iter().map(|it| (&it.message, &it.place)));
        let suites = Vec::from_iter(past.suites.iter().map(|it| (&it.binary, &it.machine)));
        writeln!(out, "const runs = {};\nconst causes = {};", literal(&runs)?, literal(&causes)?)?;
        writeln!(out, "const suites = {};\nconst rows = [", literal(&suites)?)?;
        for (position, suite) in past.suites.iter().enumerate() {
            for (name, series) in suite.tests() {
                let cells = || series.0.iter();
                let letters = String::from_iter(cells().map(letter));
                let milliseconds =
                    Vec::from_iter(cells().map(|it| (it.seconds * 1e3).round() as u64));
                // Most tests always pass, so only the other cells have their cause here.
                let causes = cells().filter(|it| letter(it) != '.').map(|it| it.cause.own);
                writeln!(
                    out,
                    "{},",
                    literal(&(position, name, letters, milliseconds, Vec::from_iter(causes)))?
                )?;
            }
        }
        writeln!(out, "];")
    })
}
