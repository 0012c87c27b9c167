//! Sections as plain text and as Markdown.

use std::io::{self, Write};

use super::tables::Section;
use crate::text::{one_line, table};

/// CI systems limit the size of a summary.
const MOST_MARKDOWN_ROWS: usize = 200;

pub(super) fn text(sections: &[Section], out: &mut impl Write) -> io::Result<()> {
    // The headline comes last, where a terminal shows it.
    for Section { title, columns, rows } in sections.iter().skip(1) {
        let heading = Some(columns.iter().map(|&name| name.to_owned()).collect())
            .filter(|_| !columns.is_empty());
        let rows = rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect());
        writeln!(out, "{title}\n{}", table(&heading.into_iter().chain(rows).collect::<Vec<_>>()))?;
    }
    sections.iter().take(1).try_for_each(|headline| writeln!(out, "{}", headline.title))
}

pub(super) fn markdown(sections: &[Section], out: &mut impl Write) -> io::Result<()> {
    for (position, Section { title, columns, rows }) in sections.iter().enumerate() {
        writeln!(out, "{} {title}\n", if position == 0 { "##" } else { "###" })?;
        if !columns.is_empty() {
            writeln!(out, "| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
        }
        for row in rows.iter().take(MOST_MARKDOWN_ROWS) {
            let cells = row.iter().map(|cell| literal(cell)).collect::<Vec<_>>().join(" | ");
            if columns.is_empty() {
                writeln!(out, "- {cells}")?
            } else {
                writeln!(out, "| {cells} |")?
            }
        }
        if rows.len() > MOST_MARKDOWN_ROWS {
            writeln!(
                out,
                "\nAnd {} more, which the other formats list.",
                rows.len() - MOST_MARKDOWN_ROWS
            )?;
        }
        if !rows.is_empty() {
            writeln!(out)?;
        }
    }
    Ok(())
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
    #[test]
    fn markup_in_a_cell_stays_text() {
        assert_eq!(super::literal("a_b _c_ | <i>\n[x](y)"), r"a_b \_c\_ \| &lt;i&gt;\\n\[x\](y)");
    }
}
