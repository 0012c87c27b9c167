//! The merged run as one self-contained page. Its script only searches; all content is written here.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::Merged;
use super::tables::{self, Section};
use crate::model::{Outcome, Ran};
use crate::report::details;
use crate::report::journal::Record;
use crate::report::journal::read::Journal;
use crate::text::markup;

/// A class of the style sheet, which is also the word to show.
fn state(record: &Record) -> &'static str {
    match record.result.last.outcome {
        Outcome::Failed { .. } => "failed",
        _ if record.result.is_flaky() => "flaky",
        Outcome::Passed => "passed",
        Outcome::Xfailed { .. } => "xfailed",
        Outcome::Skipped { .. } => "skipped",
    }
}

pub(super) fn page(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let (before, after) =
        include_str!("page.html").split_once("<!-- content -->").expect("the page has its mark");
    let verdict = if merged.passed() { "good" } else { "bad" };
    writeln!(
        out,
        "{before}<p class=\"headline {verdict}\">{}</p>",
        markup(&tables::headline(merged))
    )?;

    let sections = tables::sections(merged);
    let shown = sections
        .iter()
        .filter(|section| !section.rows.is_empty() && section.title != tables::FAILED);
    let (urgent, others): (Vec<_>, Vec<_>) = shown
        .partition(|s| [tables::PROBLEMS, tables::SICK, tables::NEVER_RAN].contains(&&*s.title));
    urgent.into_iter().try_for_each(|section| table(section, out))?;
    failures(merged, out)?;
    grid(merged, out)?;
    writeln!(out, "<h2>Timeline</h2>")?;
    merged.journals.iter().try_for_each(|journal| timeline(journal, out))?;
    others.into_iter().try_for_each(|section| table(section, out))?;
    out.write_all(after.as_bytes())
}

fn table(Section { title, columns, rows }: &Section, out: &mut impl Write) -> io::Result<()> {
    let heads: String = columns.iter().map(|name| format!("<th>{name}</th>")).collect();
    writeln!(out, "<h2>{title}</h2><table><thead><tr>{heads}</tr></thead><tbody>")?;
    for row in rows {
        let cells: String = row.iter().map(|cell| format!("<td>{}</td>", markup(cell))).collect();
        writeln!(out, "<tr class=\"found\">{cells}</tr>")?;
    }
    writeln!(out, "</tbody></table>")
}

/// Each is found by its position among all records.
fn failures(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let failed = merged
        .records()
        .enumerate()
        .filter(|(_, (_, record))| matches!(state(record), "failed" | "flaky"));
    for (position, (id, (journal, record))) in failed.enumerate() {
        let attempts = record.result.retried.iter().chain([&record.result.last]);
        let texts = attempts.filter(|attempt| attempt.outcome.is_failure()).map(details);
        let output: String = texts.map(|text| format!("<pre>{}</pre>", markup(&text))).collect();
        let heading = if position == 0 { "<h2>Failures</h2>" } else { "" };
        let (state, name, place) = (state(record), markup(&record.name), journal.title());
        writeln!(
            out,
            "{heading}<details class=\"found\" id=\"r{id}\"><summary><span class=\"mark {state}\">{state}</span> \
             <code>{name}</code> <small>{}</small></summary>{output}</details>",
            markup(&place)
        )?;
    }
    Ok(())
}

/// A table for each binary: a row for each test, and a column for each machine and variant.
fn grid(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    type Cells<'a> = BTreeMap<(&'a str, &'a str), Vec<(usize, &'a Record)>>;
    let mut binaries: BTreeMap<&str, BTreeMap<&str, Cells>> = BTreeMap::new();
    for (id, (Journal { header, .. }, record)) in merged.records().enumerate() {
        let variant = record.variant.as_deref();
        let test = variant
            .and_then(|v| record.name.strip_suffix(v)?.strip_suffix("::"))
            .unwrap_or(&record.name);
        let cells = binaries.entry(&header.binary).or_default().entry(test).or_default();
        cells
            .entry((&header.machine, variant.unwrap_or("default")))
            .or_default()
            .push((id, record));
    }
    writeln!(out, "<h2>Tests by machine and variant</h2>")?;
    for (binary, tests) in binaries {
        let columns =
            Vec::from_iter(tests.values().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>());
        let machine = |span: &[&(&str, &str)]| {
            format!("<th colspan=\"{}\">{}</th>", span.len(), markup(span[0].0))
        };
        let machines: String = columns.chunk_by(|a, b| a.0 == b.0).map(machine).collect();
        let variants: String =
            columns.iter().map(|(_, variant)| format!("<th>{}</th>", markup(variant))).collect();
        let binary = markup(binary);
        writeln!(
            out,
            "<table class=\"grid\"><thead><tr><th rowspan=\"2\">{binary}</th>{machines}</tr><tr>{variants}</tr></thead><tbody>"
        )?;
        for (test, cells) in &tests {
            let cell = |column| {
                format!(
                    "<td>{}</td>",
                    cells.get(column).into_iter().flatten().map(mark).collect::<String>()
                )
            };
            let cells: String = columns.iter().copied().map(cell).collect();
            writeln!(
                out,
                "<tr class=\"found\"><td><code>{}</code></td>{cells}</tr>",
                markup(test)
            )?;
        }
        writeln!(out, "</tbody></table>")?;
    }
    Ok(())
}

fn mark(&(id, record): &(usize, &Record)) -> String {
    let (state, why) =
        (state(record), markup(record.result.last.outcome.message().unwrap_or_default()));
    let link = if matches!(state, "failed" | "flaky") {
        format!(" href=\"#r{id}\"")
    } else {
        String::new()
    };
    format!("<a class=\"mark {state}\" title=\"{why}\"{link}>{state}</a>")
}

/// A lane for each worker and for each device, with a bar for each attempt.
fn timeline(journal: &Journal, out: &mut impl Write) -> io::Result<()> {
    let mut lanes: BTreeMap<_, Vec<(&Ran, &str, &str)>> = BTreeMap::new();
    for record in &journal.records {
        let retried = record.result.retried.iter().map(|attempt| (attempt, "failed"));
        for (attempt, state) in retried.chain([(&record.result.last, state(record))]) {
            let Some(ran) = &attempt.ran else { continue };
            let devices = ran.devices.iter().map(|device| (Some(&**device), 0));
            for lane in devices.chain([(None, ran.worker)]) {
                lanes.entry(lane).or_default().push((ran, state, &record.name));
            }
        }
    }
    let end =
        lanes.values().flatten().map(|(ran, ..)| ran.start + ran.seconds).fold(1e-9, f64::max);
    if !lanes.is_empty() {
        writeln!(out, "<h3>{} <small>{end:.2} s</small></h3>", markup(&journal.title()))?;
    }
    for ((device, worker), bars) in lanes {
        let label = device.map_or(format!("worker {worker}"), str::to_owned);
        write!(out, "<div class=\"lane\"><span>{}</span><div>", markup(&label))?;
        for (Ran { start, seconds, .. }, state, name) in bars {
            let (left, width, name) = (100.0 * start / end, 100.0 * seconds / end, markup(name));
            write!(
                out,
                "<i class=\"{state}\" style=\"left:{left:.2}%;width:{width:.2}%\" title=\"{name} ({seconds:.3} s)\"></i>"
            )?;
        }
        writeln!(out, "</div></div>")?;
    }
    Ok(())
}
