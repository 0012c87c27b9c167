//! Small helpers for the text that people write and read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a file that a person may have saved, with or without a byte-order mark.
pub fn read(path: &Path, most_mib: u64) -> io::Result<String> {
    let mut file = File::open(path)?.take((most_mib << 20) + 1);
    let mut text = String::new();
    let read = file.read_to_string(&mut text);
    if file.limit() == 0 {
        return Err(io::Error::other(format!("the file is over the limit of {most_mib} MiB")));
    }
    read.map(|_| text.trim_start_matches('\u{feff}').to_owned())
}

/// Puts the path into an error about writing it.
pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

/// "1 test", "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of many names.
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    some_of_all(names.iter().map(AsRef::as_ref), names.len())
}

/// The same, for so many that only those which are shown should be looked at.
pub fn some_of_all<'a>(names: impl Iterator<Item = &'a str>, total: usize) -> String {
    const SHOWN: usize = 5;
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    match total.saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The first `most` characters, with `…` for the rest.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(most)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// `text` with control characters escaped, for formats that have one record on a line.
pub fn one_line(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escape).collect()
}

/// One word of a POSIX shell command.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A part of a file name that stands for `name`, short and safe on every system.
pub fn file_stem(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_-.".contains(c) { c } else { '_' };
    name.chars().map(safe).take(60).collect()
}

/// A hash that is the same on every machine and in every release: FNV-1a, with a final mix because
/// its low bits are weak. Shards depend on it.
pub fn fixed_hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8
}

/// A Rust path without its `r#`s. Whether the compiler writes one depends on the edition of the code that has the name.
pub fn without_raw(path: &str) -> Cow<'_, str> {
    if path.contains('#') { path.replace("r#", "").into() } else { path.into() }
}

/// The rest of `name`, if it starts with all the segments of `path`.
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
