//! Writes the HTML history: every test's result in every run, as data for `page/history.js`.

use std::io::{self, Write};

use super::past::History;
use super::sections::letter;
use crate::report::page::{self, literal};
use crate::report::section::ReportSections;
use crate::report::tables::format_minute;

pub(super) fn page(
    past: &History,
    report: &ReportSections,
    out: &mut impl Write,
) -> io::Result<()> {
    page::write("history", report, &[include_str!("../page/history.js")], out, |out| {
        let runs =
            Vec::from_iter(past.runs.iter().map(|run| (&run.name, format_minute(run.started))));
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
                // To keep the page small, passes have no entry in the list of causes.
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
