//! The report as plain text and as Markdown.

use std::io::{self, Write};

use super::section::{Group, Report, Row, Section};
use hwtest_engine::text::{one_line, table};

/// CI systems limit the size of a summary. These are for each section.
const MOST_MARKDOWN_ROWS: usize = 200;
const MOST_MARKDOWN_GROUPS: usize = 40;

/// The most rows that text shows of a group with a heading. The rest are counted.
const MOST_TEXT_ROWS: usize = 5;

/// `label` is the word before the headline.
pub(super) fn text(label: &str, report: &Report, out: &mut impl Write) -> io::Result<()> {
    section_as_text(&report.failures, out)?;
    if !report.problems.is_empty() {
        let rows = report.problems.iter().map(|problem| vec![one_line(problem)]);
        writeln!(out, "Problems\n{}", table(&Vec::from_iter(rows)))?;
    }
    report.sections.iter().try_for_each(|section| section_as_text(section, out))?;
    // The headline comes last, where a terminal shows it.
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
            (indent, shown) = ("  ", &rows[..rows.len().min(MOST_TEXT_ROWS)]);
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

pub(super) fn markdown(label: &str, report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "## {label}: {}\n\n{}\n", report.headline, report.date)?;
    section_as_markdown(&report.failures, out)?;
    if !report.problems.is_empty() {
        writeln!(out, "### Problems\n")?;
        for problem in report.problems.iter().take(MOST_MARKDOWN_ROWS) {
            writeln!(out, "- {}", literal(problem))?;
        }
        writeln!(out)?;
        say_cut(report.problems.len().saturating_sub(MOST_MARKDOWN_ROWS), "problems", out)?;
    }
    report.sections.iter().try_for_each(|section| section_as_markdown(section, out))
}

fn section_as_markdown(
    Section { title, columns, groups }: &Section,
    out: &mut impl Write,
) -> io::Result<()> {
    groups.first().map_or(Ok(()), |_| writeln!(out, "### {title}\n"))?;
    let shown = &groups[..groups.len().min(MOST_MARKDOWN_GROUPS)];
    for Group { heading, notes, quote, command, rows, total, .. } in shown {
        if !heading.is_empty() {
            writeln!(out, "#### {}\n", literal(heading))?;
        }
        notes.iter().try_for_each(|note| writeln!(out, "{}\n", literal(note)))?;
        quote.iter().chain(command).try_for_each(|text| writeln!(out, "{}\n", fenced(text)))?;
        writeln!(out, "| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
        let kept = cut(rows, MOST_MARKDOWN_ROWS / shown.len());
        for cells in kept.iter().map(|row| &row.cells).chain(total) {
            writeln!(
                out,
                "| {} |",
                Vec::from_iter(cells.iter().map(|cell| literal(cell))).join(" | ")
            )?;
        }
        writeln!(out)?;
        say_cut(rows.len() - kept.len(), "rows", out)?;
    }
    say_cut(groups.len() - shown.len(), "groups", out)
}

/// At most so many rows, in their order. Those that show nothing wrong go first.
fn cut(rows: &[Row], most: usize) -> Vec<&Row> {
    let mut room = most.saturating_sub(rows.iter().filter(|row| !row.is_quiet).count());
    let fits =
        |row: &&Row| !row.is_quiet || room.checked_sub(1).inspect(|&left| room = left).is_some();
    rows.iter().filter(fits).take(most).collect()
}

fn say_cut(count: usize, what: &str, out: &mut impl Write) -> io::Result<()> {
    if count == 0 {
        Ok(())
    } else {
        writeln!(out, "And {count} more {what}, which `--format html` lists.\n")
    }
}

/// A block of code, whose fence is longer than any in its text.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}\n{}\n{fence}", Vec::from_iter(text.lines().map(one_line)).join("\n"))
}

fn literal(text: &str) -> String {
    let characters: Vec<char> = one_line(text).chars().collect();
    let is_word = |at: Option<usize>| {
        at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
    };
    let escape = |(at, &c): (usize, &char)| match c {
        // Within a word it means nothing, and names stay searchable.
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
            .map(|name| Row { is_quiet: name.len() == 2, ..Row::new([name]) });
        let kept = |most| Vec::from_iter(cut(&rows, most).iter().map(|row| &*row.cells[0]));
        assert_eq!([kept(3), kept(1)], [vec!["q1", "a", "b"], vec!["a"]]);
    }

    #[test]
    fn no_text_closes_its_fence() {
        assert_eq!(fenced("a\n````"), "`````\na\n````\n`````");
    }

    #[test]
    fn markup_in_a_cell_stays_text() {
        assert_eq!(literal("a_b _c_ | <i>\n[x](y)"), r"a_b \_c\_ \| &lt;i&gt;\\n\[x\](y)");
    }
}
