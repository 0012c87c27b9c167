//! Helpers for formatting, escaping and writing text. Also re-exports the runtime's text helpers.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

pub use hwtest_runtime::text::*;

/// Writes a temporary file and renames it to `path`, so that no reader sees a partial file.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    // Create the file with the usual permissions. By default, `tempfile` makes it readable only by
    // its owner.
    let mut file = tempfile::Builder::new()
        .make_in(directory.unwrap_or(".".as_ref()), |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Returns "; did you mean `x`?" for the known word that is closest to `word`, or an empty string
/// if none is close.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let lower = word.to_lowercase();
    let scored =
        known.into_iter().map(|known| (strsim::jaro(&lower, &known.to_lowercase()), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.7 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}

/// Escapes text for XML or HTML. Drops colour codes, replaces the other characters that XML 1.0
/// forbids, and writes tabs and line ends as character references, so that a parser does not
/// normalise them away.
pub fn markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in without_colours(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '"' => escaped += "&quot;",
            '\'' | '\t' | '\n' | '\r' => escaped += &format!("&#x{:X};", u32::from(c)),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Removes the ANSI escape sequences for colours and hyperlinks.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    // Match only complete sequences, so that a stray escape character swallows no text.
    static CODE: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r"\x1b(\[[0-?]*[@-~]|\(B|\][^\x07\x1b\n]*(\x07|\x1b\\))")
            .expect("it is valid")
    });
    if text.contains('\x1b') { CODE.replace_all(text, "") } else { text.into() }
}

/// Compiles a file name pattern, in which `*` stands for any characters, to an anchored regex.
pub(crate) fn wildcard(name: &str) -> regex::Regex {
    let pattern = format!("^{}$", regex::escape(name).replace(r"\*", "(?s:.*)"));
    regex::Regex::new(&pattern).expect("an escaped name is a valid pattern")
}

/// Formats rows as indented, aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    // One long cell should not push all other rows apart.
    let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(120)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_close_words_are_suggested() {
        assert_eq!(suggestion("rcom", ["gpu", "rocm"]), "; did you mean `rocm`?");
        assert_eq!(suggestion("zzz", ["gpu", "rocm"]), "");
    }

    #[test]
    fn colours_and_links_are_dropped_and_no_text_with_them() {
        let text =
            "\x1b[1;38:5:9mred\x1b(B\x1b[m \x1b]8;;file:///a\x1b\\link\x1b]8;;\x07 \x1b]cut\nrest";
        assert_eq!(without_colours(text), "red link \x1b]cut\nrest");
    }

    #[test]
    fn a_cell_of_any_length_is_kept_and_widens_its_column_only_so_far() {
        let rows = ["x".repeat(70_000), "y".into()].map(|cell| vec![cell, "|".into()]);
        assert_eq!(Vec::from_iter(table(&rows).lines().map(str::len)), [70_005, 125]);
    }
}
