//! Small helpers for the text that people write and read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

/// Reads a file that a person may have saved, with or without a byte-order mark.
pub(crate) fn read(path: &Path, most_mib: u64) -> io::Result<String> {
    let mut file = File::open(path)?.take((most_mib << 20) + 1);
    let mut text = String::new();
    let read = file.read_to_string(&mut text);
    if file.limit() == 0 {
        return Err(io::Error::other(format!("the file is over the limit of {most_mib} MiB")));
    }
    read.map(|_| text.trim_start_matches('\u{feff}').to_owned())
}

/// Writes a file that no reader can see in part.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    // Made as any other file is, since a temporary one would be private to us.
    let mut file = tempfile::Builder::new()
        .make_in(directory.unwrap_or(".".as_ref()), |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// "; did you mean `x`?", or nothing if no known word is close.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let lower = word.to_lowercase();
    let scored =
        known.into_iter().map(|known| (strsim::jaro(&lower, &known.to_lowercase()), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.7 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}

/// "1 test", "2 tests".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of many names.
pub(crate) fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    some_of_all(names.iter().map(AsRef::as_ref), names.len())
}

/// The same, for so many that only those which are shown should be looked at.
pub(crate) fn some_of_all<'a>(names: impl Iterator<Item = &'a str>, total: usize) -> String {
    const SHOWN: usize = 5;
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    match total.saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The first `most` characters, with `…` for the rest.
pub(crate) fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(most)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// `text` with control characters escaped, for formats that have one record on a line.
pub(crate) fn one_line(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escape).collect()
}

/// Text for XML or HTML. What XML 1.0 cannot hold is replaced, and line ends are kept from being
/// normalised away.
pub(crate) fn markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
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

/// One word of a POSIX shell command.
pub(crate) fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A part of a file name that stands for `name`, short and safe on every system.
pub(crate) fn file_stem(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_-.".contains(c) { c } else { '_' };
    name.chars().map(safe).take(60).collect()
}

/// Matches a file's name against one in which `*` stands for any characters.
pub(crate) fn wildcard(name: &str) -> regex::Regex {
    let pattern = format!("^{}$", regex::escape(name).replace(r"\*", "(?s:.*)"));
    regex::Regex::new(&pattern).expect("an escaped name is a valid pattern")
}

/// A hash that is the same on every machine and in every release: FNV-1a, with a final mix because
/// its low bits are weak. Shards depend on it.
pub(crate) fn fixed_hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8
}

/// Rows as aligned columns.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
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

/// A Rust path without its `r#`s. Whether the compiler writes one depends on the edition of the code that has the name.
pub(crate) fn without_raw(path: &str) -> Cow<'_, str> {
    if path.contains('#') { path.replace("r#", "").into() } else { path.into() }
}

/// The rest of `name`, if it starts with all the segments of `path`.
pub(crate) fn after_path<'a>(name: &'a str, path: &str) -> Option<&'a str> {
    name.strip_prefix(path).filter(|rest| rest.is_empty() || rest.starts_with("::"))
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
    fn a_cell_of_any_length_is_kept_and_widens_its_column_only_so_far() {
        let rows = ["x".repeat(70_000), "y".into()].map(|cell| vec![cell, "|".into()]);
        assert_eq!(Vec::from_iter(table(&rows).lines().map(str::len)), [70_005, 125]);
    }

    #[test]
    fn a_shell_word_is_quoted_unless_it_is_plain() {
        assert_eq!(shell_word("store::put"), "store::put");
        assert_eq!(shell_word(""), "''");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
    }
}
