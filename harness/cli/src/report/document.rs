//! Renders a report as plain text or as Markdown.

use std::io::{self, Write};

use super::section::{Group, ReportSections, Row, Section};
use hwtest_engine::text::{one_line, table};

/// The most rows in a section of Markdown. CI systems limit the size of a job summary.
const MAX_MARKDOWN_ROWS: usize = 200;
const MAX_MARKDOWN_GROUPS: usize = 40;

/// The most rows that the text format shows of a group with a heading. The rest are only counted.
const MAX_TEXT_ROWS: usize = 5;

/// Writes the report as plain text. `label` is the word before the headline, such as "Result".
pub(super) fn text(label: &str, report: &ReportSections, out: &mut impl Write) -> io::Result<()> {
    section_as_text(&report.failures, out)?;
    if !report.problems.is_empty() {
        let rows = report.problems.iter().map(|problem| vec![one_line(problem)]);
        writeln!(out, "Problems\n{}", table(&Vec::from_iter(rows)))?;
    }
    report.sections.iter().try_for_each(|section| section_as_text(section, out))?;
    // The headline comes last, so that it stays visible in a terminal.
    if !report.date.is_empty() {
        writeln!(out, "Ran {}", report.date)?;
    }
    writeln!(out, "{label}: {}", report.headline)
}

fn section_as_text(
    Section { title, columns, groups }: &Section,
    out: &mut impl Write,
) -> io::Result<()> {
    groups.first().map_or(Ok(()), |_| writeln!(out, "{title}"))?;
    for Group { heading, notes, quote, command, rows, total, .. } in groups {
        let (mut indent, mut shown) = ("", &rows[..]);
        if !heading.is_empty() {
            (indent, shown) = ("  ", &rows[..rows.len().min(MAX_TEXT_ROWS)]);
            writeln!(out, "  {}", one_line(heading))?;
        }
        let quoted = quote.iter().flat_map(|text| text.lines()).map(|line| format!("| {line}"));
        let lines = quoted
            .chain(notes.iter().cloned())
            .chain(command.iter().map(|it| format!("rerun: {it}")));
        lines.into_iter().try_for_each(|line| writeln!(out, "    {}", one_line(&line)))?;
        let cells = shown
            .iter()
            .map(|row| &row.cells)
            .chain(total)
            .map(|row| row.iter().map(|cell| one_line(cell)).collect());
        let names = columns.iter().map(|&name| name.to_owned()).collect();
        table(&Vec::from_iter([names].into_iter().chain(cells)))
            .lines()
            .try_for_each(|line| writeln!(out, "{indent}{line}"))?;
        if shown.len() < rows.len() {
            writeln!(out, "    and {} more", rows.len() - shown.len())?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Writes the report as Markdown. `label` is the word before the headline, such as "Result".
pub(super) fn markdown(
    label: &str,
    report: &ReportSections,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "## {label}: {}\n\n{}\n", report.headline, report.date)?;
    section_as_markdown(&report.failures, out)?;
    if !report.problems.is_empty() {
        writeln!(out, "### Problems\n")?;
        for problem in report.problems.iter().take(MAX_MARKDOWN_ROWS) {
            writeln!(out, "- {}", escape_markdown(problem))?;
        }
        writeln!(out)?;
        write_omitted_count(
            report.problems.len().saturating_sub(MAX_MARKDOWN_ROWS),
            "problems",
            out,
        )?;
    }
    report.sections.iter().try_for_each(|section| section_as_markdown(section, out))
}

fn section_as_markdown(
    Section { title, columns, groups }: &Section,
    out: &mut impl Write,
) -> io::Result<()> {
    groups.first().map_or(Ok(()), |_| writeln!(out, "### {title}\n"))?;
    let shown = &groups[..groups.len().min(MAX_MARKDOWN_GROUPS)];
    for Group { heading, notes, quote, command, rows, total, .. } in shown {
        if !heading.is_empty() {
            writeln!(out, "#### {}\n", escape_markdown(heading))?;
        }
        notes.iter().try_for_each(|note| writeln!(out, "{}\n", escape_markdown(note)))?;
        quote.iter().chain(command).try_for_each(|text| writeln!(out, "{}\n", fenced(text)))?;
        writeln!(out, "| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
        let kept = truncate_rows(rows, MAX_MARKDOWN_ROWS / shown.len());
        for cells in kept.iter().map(|row| &row.cells).chain(total) {
            writeln!(
                out,
                "| {} |",
                Vec::from_iter(cells.iter().map(|cell| escape_markdown(cell))).join(" | ")
            )?;
        }
        writeln!(out)?;
        write_omitted_count(rows.len() - kept.len(), "rows", out)?;
    }
    write_omitted_count(groups.len() - shown.len(), "groups", out)
}

/// Keeps at most `most` rows, in their order. Rows that show nothing wrong are dropped first.
fn truncate_rows(rows: &[Row], most: usize) -> Vec<&Row> {
    let mut room = most.saturating_sub(rows.iter().filter(|row| !row.is_uneventful).count());
    let fits = |row: &&Row| {
        !row.is_uneventful || room.checked_sub(1).inspect(|&left| room = left).is_some()
    };
    rows.iter().filter(fits).take(most).collect()
}

fn write_omitted_count(count: usize, what: &str, out: &mut impl Write) -> io::Result<()> {
    if count == 0 {
        Ok(())
    } else {
        writeln!(out, "And {count} more {what}, which `--format html` lists.\n")
    }
}

/// Wraps `text` in a code block, with a fence longer than any run of backticks in the text.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}\n{}\n{fence}", Vec::from_iter(text.lines().map(one_line)).join("\n"))
}

/// Escapes `text` so that Markdown shows it literally, on one line.
fn escape_markdown(text: &str) -> String {
    let characters: Vec<char> = one_line(text).chars().collect();
    let is_word = |at: Option<usize>| {
        at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
    };
    let escape = |(at, &c): (usize, &char)| match c {
        // An underscore inside a word is not markup. Leaving it unescaped keeps test names
        // searchable.
        '_' if is_word(at.checked_sub(1)) && is_word(Some(at + 1)) => c.to_string(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => format!("\\{c}"),
        _ => c.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_drops_the_quiet_rows_first() {
        let rows = ["q1", "q2", "a", "q3", "b"]
            .map(|name| Row { is_uneventful: name.len() == 2, ..Row::new([name]) });
        let kept =
            |most| Vec::from_iter(truncate_rows(&rows, most).iter().map(|row| &*row.cells[0]));
        assert_eq!([kept(3), kept(1)], [vec!["q1", "a", "b"], vec!["a"]]);
    }

    #[test]
    fn no_text_closes_its_fence() {
        assert_eq!(fenced("a\n````"), "`````\na\n````\n`````");
    }

    #[test]
    fn markup_in_a_cell_stays_text() {
        assert_eq!(escape_markdown("a_b _c_ | <i>\n[x](y)"), r"a_b \_c\_ \| &lt;i&gt;\\n\[x\](y)");
    }
}
