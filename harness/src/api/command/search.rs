//! Regular expressions over a stream of any length. An automaton takes a byte at a time, so no
//! match is lost at the seam between two pieces.

use std::io::{self, Read, SeekFrom};

use regex_automata::Anchored;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use super::spool::Stream;

pub(super) struct Pattern(DFA);

impl Pattern {
    /// `^` and `$` match at the ends of lines.
    #[track_caller]
    pub(super) fn new(pattern: &str) -> Self {
        let syntax = syntax::Config::new().multi_line(true).crlf(true).utf8(false);
        let nfa = |syntax| {
            thompson::Compiler::new()
                .configure(thompson::Config::new().utf8(false))
                .syntax(syntax)
                .build(pattern)
                .map_err(Box::new)
        };
        // An automaton cannot tell Unicode's word boundaries, so a pattern with one is read as ASCII.
        let nfa =
            nfa(syntax).and_then(|built| match built.look_set_any().contains_word_unicode() {
                true => nfa(syntax.unicode(false)),
                false => Ok(built),
            });
        let nfa = match nfa {
            Ok(nfa) => nfa,
            Err(error) => {
                let cause = std::error::Error::source(&*error)
                    .map_or(error.to_string(), ToString::to_string);
                panic!("the pattern is not a valid regular expression: {cause}");
            }
        };
        let config = DFA::config().skip_cache_capacity_check(true);
        Self(
            DFA::builder()
                .configure(config)
                .build_from_nfa(nfa)
                .expect("no look-around is left that it lacks"),
        )
    }

    /// The line in which the first match ends.
    pub(super) fn find(&self, stream: &mut dyn Stream) -> io::Result<Option<String>> {
        self.end_of_match(stream)?.map(|end| line_at(stream, end)).transpose()
    }

    fn end_of_match(&self, stream: &mut dyn Stream) -> io::Result<Option<u64>> {
        let (dfa, mut cache) = (&self.0, self.0.create_cache());
        let config = start::Config::new().anchored(Anchored::No);
        let mut state = dfa.start_state(&mut cache, &config).map_err(io::Error::other)?;
        // The bytes that are known to leave `state` as it is. Most do, and this library runs
        // unoptimised, where stepping over them is many times quicker than asking the automaton.
        let (mut stays, mut stays_in) = ([false; 256], state);
        let (mut buffer, mut offset) = (vec![0; 64 << 10], 0);
        loop {
            let count = stream.read(&mut buffer)?;
            if count == 0 {
                let last = dfa.next_eoi_state(&mut cache, state).map_err(io::Error::other)?;
                return Ok(last.is_match().then_some(offset));
            }
            let (bytes, mut at) = (&buffer[..count], 0);
            while at < count {
                let clears = cache.clear_count();
                let next =
                    dfa.next_state(&mut cache, state, bytes[at]).map_err(io::Error::other)?;
                // A match shows one byte late.
                if next.is_match() {
                    return Ok(Some(offset + at as u64));
                }
                // A state's number means something else once the cache has been cleared.
                let same_cache = clears == cache.clear_count();
                if !same_cache || (next == state && stays_in != state) {
                    (stays, stays_in) = ([false; 256], next);
                }
                if same_cache && next == state {
                    stays[bytes[at] as usize] = true;
                }
                (state, at) = (next, at + 1);
                if state == stays_in {
                    while at < count && stays[bytes[at] as usize] {
                        at += 1;
                    }
                }
            }
            offset += count as u64;
        }
    }
}

fn line_at(stream: &mut dyn Stream, offset: u64) -> io::Result<String> {
    const CONTEXT: u64 = 200;
    let start = stream.seek(SeekFrom::Start(offset.saturating_sub(CONTEXT)))?;
    let mut bytes = Vec::new();
    stream.take(2 * CONTEXT).read_to_end(&mut bytes)?;
    let (before, after) = bytes.split_at((offset - start) as usize);
    let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let after = after.split(|&byte| byte == b'\n').next().unwrap_or_default();
    Ok(String::from_utf8_lossy(&[before, after].concat()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(pattern: &str, text: &[u8]) -> Option<String> {
        Pattern::new(pattern).find(&mut io::Cursor::new(text)).unwrap()
    }

    #[test]
    fn it_agrees_with_the_regex_crate_on_random_text() {
        let mut rng = fastrand::Rng::with_seed(4);
        for pattern in ["ab+c", "^a.*c$", r"\bab\b", "(?s)c.{3}a", "b$", "^$", r"\Aa", r"c\z"] {
            let reference =
                regex::bytes::RegexBuilder::new(pattern).multi_line(true).build().unwrap();
            let ours = Pattern::new(pattern);
            for _ in 0..200 {
                let text: Vec<u8> =
                    (0..rng.usize(..12)).map(|_| b"aabbc \n"[rng.usize(..7)]).collect();
                let found = ours.find(&mut io::Cursor::new(&text)).unwrap();
                assert_eq!(found.is_some(), reference.is_match(&text), "{pattern} in {text:?}");
            }
        }
    }

    #[test]
    fn a_match_may_span_many_pieces_and_stand_among_invalid_bytes() {
        let text = [b"\xff\nstart".as_slice(), &[b'-'; 300_000], "énd\nrest".as_bytes()].concat();
        assert!(find("^start-+énd$", &text).unwrap().ends_with("--énd"));
        assert_eq!(find("start-+rest", &text), None);
    }
}
