//! One self-contained page. Its content is data, from which its script builds only what is looked at; so users' text
//! never passes through markup.

use std::io::{self, Write};

use serde::Serialize;

use super::section::Report;
use hwtest_engine::text::markup;
use hwtest_runtime::json;

/// `data` declares the constants that the scripts read, beside `report`.
pub(super) fn write(
    title: &str,
    report: &Report,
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

/// Some CI systems show a page without running its script.
fn without_script(Report { headline, date, problems, failures, .. }: &Report) -> String {
    let causes =
        failures.groups.iter().map(|it| format!("{} ({})", it.heading, it.notes.join("; ")));
    let lines = [headline, date].into_iter().chain(problems.iter().take(100)).cloned();
    lines.chain(causes.take(100)).map(|line| format!("<p>{}</p>", markup(&line))).collect()
}

/// Nothing in it can end the script, or look like a tag.
pub(super) fn literal(value: &impl Serialize) -> io::Result<String> {
    Ok(json::text(value)?.replace('<', r"\u003c"))
}
