//! Small helpers for the text that people write and read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a text file of at most `most_mib` MiB, and drops the byte-order mark that some editors
/// add.
pub fn read(path: &Path, most_mib: u64) -> io::Result<String> {
    let mut file = File::open(path)?.take((most_mib << 20) + 1);
    let mut text = String::new();
    let read = file.read_to_string(&mut text);
    if file.limit() == 0 {
        return Err(io::Error::other(format!("the file is over the limit of {most_mib} MiB")));
    }
    read.map(|_| text.trim_start_matches('\u{feff}').to_owned())
}

/// Returns a `map_err` callback that adds "cannot write" and the path to an error.
pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

/// Formats a number with its noun: "1 test", "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Joins the first few names, and counts the rest: "a, b, c, d, e and 3 more".
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    some_of_all(names.iter().map(AsRef::as_ref), names.len())
}

/// Like [`some_of`], but reads only the names that are shown. `total` is the number of all names.
pub fn some_of_all<'a>(names: impl Iterator<Item = &'a str>, total: usize) -> String {
    const SHOWN: usize = 5;
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    match total.saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Truncates `text` to `most` characters, and appends `…` if anything was cut.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(most)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Escapes control characters, for formats that have one record on each line.
pub fn one_line(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escape).collect()
}

/// Quotes `word` for a POSIX shell, unless it needs no quotes.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Turns `name` into a part of a file name that is short and valid on every system.
pub fn file_stem(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_-.".contains(c) { c } else { '_' };
    name.chars().map(safe).take(60).collect()
}

/// Returns a hash that is the same on every machine and in every release, as sharding requires. It
/// is FNV-1a with a final mix, because FNV's low bits are weak.
pub fn fixed_hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8
}

/// Removes each `r#` from a Rust path. Whether the compiler writes `r#` depends on the edition of
/// the code that declares the name.
pub fn without_raw(path: &str) -> Cow<'_, str> {
    if path.contains('#') { path.replace("r#", "").into() } else { path.into() }
}

/// Strips `path` from the start of `name`, if the match ends at a `::` or at the end of `name`.
pub fn after_path<'a>(name: &'a str, path: &str) -> Option<&'a str> {
    name.strip_prefix(path).filter(|rest| rest.is_empty() || rest.starts_with("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_word_is_quoted_unless_it_is_plain() {
        assert_eq!(shell_word("store::put"), "store::put");
        assert_eq!(shell_word(""), "''");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
    }
}
