//! Regular expressions over output and files of any length.

use std::fs::File;
use std::io::{self, Read};

use hwtest_runtime::sys;
use regex::bytes::{Regex, RegexBuilder};

pub(super) struct Pattern(Regex);

impl Pattern {
    /// `^` and `$` match at the ends of lines.
    #[track_caller]
    pub(super) fn new(pattern: &str) -> Self {
        match RegexBuilder::new(pattern).multi_line(true).crlf(true).build() {
            Ok(regex) => Self(regex),
            Err(error) => panic!("the pattern is not a valid regular expression: {error}"),
        }
    }

    /// The line in which the first match ends, as far as it is near that end.
    pub(super) fn find(&self, bytes: &[u8]) -> Option<String> {
        const CONTEXT: usize = 200;
        let (before, after) = bytes.split_at(self.0.shortest_match(bytes)?);
        let before =
            before[before.len().saturating_sub(CONTEXT)..].rsplit(|&byte| byte == b'\n').next()?;
        let after = after[..after.len().min(CONTEXT)].split(|&byte| byte == b'\n').next()?;
        Some(String::from_utf8_lossy(&[before, after].concat()).into_owned())
    }

    pub(super) fn find_in_file(&self, mut file: &File) -> io::Result<Option<String>> {
        // The files of `/proc` and `/sys` give no true size, and cannot be mapped.
        if file.metadata()?.len() > super::spool::MOST_IN_MEMORY as u64 {
            return Ok(self.find(&sys::map(file)?));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| self.find(&bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_match_may_be_long_and_stand_among_invalid_bytes() {
        let text =
            [b"\xff\nstart".as_slice(), &[b'-'; 1_100_000], "énd\r\nrest".as_bytes()].concat();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&text).unwrap();
        let find = |pattern| Pattern::new(pattern).find_in_file(&file).unwrap();
        assert!(find("^start-+énd$").unwrap().ends_with("--énd\r"));
        assert_eq!(find("start-+rest"), None);
    }
}
