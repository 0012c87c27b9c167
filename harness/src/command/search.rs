//! Searches output and files of any length with a regular expression.

use std::fs::File;
use std::io::{self, Read};

use hwtest_runtime::sys;
use regex::bytes::{Regex, RegexBuilder};

pub(super) struct MultilineRegex(Regex);

impl MultilineRegex {
    /// Compiles `pattern` in multi-line mode, so `^` and `$` match at the start and end of each
    /// line. Panics if the pattern is invalid.
    #[track_caller]
    pub(super) fn new(pattern: &str) -> Self {
        match RegexBuilder::new(pattern).multi_line(true).crlf(true).build() {
            Ok(regex) => Self(regex),
            Err(error) => panic!("the pattern is not a valid regular expression: {error}"),
        }
    }

    /// Returns the line in which the first match ends, cut to 200 bytes on either side of that
    /// point.
    pub(super) fn find(&self, bytes: &[u8]) -> Option<String> {
        const CONTEXT: usize = 200;
        let (before, after) = bytes.split_at(self.0.shortest_match(bytes)?);
        let before =
            before[before.len().saturating_sub(CONTEXT)..].rsplit(|&byte| byte == b'\n').next()?;
        let after = after[..after.len().min(CONTEXT)].split(|&byte| byte == b'\n').next()?;
        Some(String::from_utf8_lossy(&[before, after].concat()).into_owned())
    }

    pub(super) fn find_in_file(&self, mut file: &File) -> io::Result<Option<String>> {
        // Memory-map only large files. Files in `/proc` and `/sys` report a false size, and cannot
        // be mapped.
        if file.metadata()?.len() > super::spool::MAX_BYTES_IN_MEMORY as u64 {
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
        let find = |pattern| MultilineRegex::new(pattern).find_in_file(&file).unwrap();
        assert!(find("^start-+énd$").unwrap().ends_with("--énd\r"));
        assert_eq!(find("start-+rest"), None);
    }
}
