//! Writes a self-contained HTML page. The results are embedded as JSON, and a script renders only
//! the parts that are opened. The script never treats users' text as markup.

use std::io::{self, Write};

use serde::Serialize;

use super::section::ReportSections;
use hwtest_engine::text::markup;
use hwtest_runtime::json;

/// Writes a page that runs `scripts`. They can read the constant `report`, and any further
/// JavaScript constants that `data` writes.
pub(super) fn write(
    title: &str,
    report: &ReportSections,
    scripts: &[&str],
    out: &mut dyn Write,
    data: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let summary = without_script(report);
    let mut parts = include_str!("page.html").split("{{}}");
    for (text, part) in
        [title, include_str!("style.css"), title, &summary, ""].iter().zip(&mut parts)
    {
        write!(out, "{part}{text}")?;
    }
    writeln!(out, "const report = {};", literal(report)?)?;
    data(out)?;
    write!(out, "{}{}", include_str!("elements.js"), scripts.concat())?;
    parts.try_for_each(|end| out.write_all(end.as_bytes()))
}

/// Returns the summary for `<noscript>`, since some CI systems show a page without running its
/// script.
fn without_script(
    ReportSections { headline, date, problems, failures, .. }: &ReportSections,
) -> String {
    let causes =
        failures.groups.iter().map(|it| format!("{} ({})", it.heading, it.notes.join("; ")));
    let lines = [headline, date].into_iter().chain(problems.iter().take(100)).cloned();
    lines.chain(causes.take(100)).map(|line| format!("<p>{}</p>", markup(&line))).collect()
}

/// Serializes `value` as a JavaScript literal. `<` is escaped, so that no text can close the script
/// element or look like a tag.
pub(super) fn literal(value: &impl Serialize) -> io::Result<String> {
    Ok(json::text(value)?.replace('<', r"\u003c"))
}
