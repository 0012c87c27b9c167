//! Works out what an `[[xfail]]` entry must say to expect a given failure. Each candidate pattern
//! is checked with the real verdict function, so the generated entry does excuse the same failure
//! in the next run.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::excuses::messages;
use super::{Evidence, Expectations, TIMED_OUT, outcome, subtests};
use crate::model::{Failure, Outcome, Symptom};
use crate::pattern::{Pattern, escape};
use crate::plan::PlannedXfail;

/// A longer message is matched only by this many characters from its start.
const MOST_CHARACTERS: usize = 2000;

/// Returns the contents of an `[[xfail]]` entry that excuses this failure, or `None` if no entry is
/// needed or none would help. The caller, which knows the devices, fills in `when`.
pub(in crate::supervise) fn symptom(
    found: &Outcome,
    evidence: &Evidence,
    expected: &Expectations,
) -> Option<Symptom> {
    if !matches!(found, Outcome::Failed { .. } | Outcome::Xfailed { .. }) {
        return None;
    }
    let subtests = subtests(evidence);
    let under = |xfails: &[&PlannedXfail]| outcome(evidence, &subtests, expected, xfails);
    let excuses = |xfail: &PlannedXfail| matches!(under(&[xfail]), Outcome::Xfailed { .. });
    let excusing = Vec::from_iter(expected.xfails.iter().filter(|xfail| excuses(xfail)));
    let Outcome::Failed { cause, note } = under(&[]) else { return None };
    if excusing.iter().any(|xfail| xfail.entry.is_none()) {
        return None;
    }
    // Try the existing entry's pattern first: a person may have loosened it for a message that
    // varies.
    let kept = excusing.last().and_then(|entry| entry.matches.clone());
    let new = texts(cause, note, evidence).into_iter().filter_map(|text| pattern_for(&text));
    let mut candidates = kept.into_iter().chain(new).map(Some).chain([None]);
    let matches = candidates
        .find(|it| excuses(&PlannedXfail { matches: it.clone(), ..PlannedXfail::default() }))?;
    Some(Symptom {
        matches: matches.map(|pattern| pattern.as_str().to_owned()),
        when: None,
        may_pass: excusing.last().is_some_and(|entry| entry.may_pass),
    })
}

/// Returns the failure's messages that the `matches` regex of an `[[xfail]]` entry could match,
/// with the most specific first.
fn texts(cause: Failure, note: Option<String>, evidence: &Evidence) -> Vec<String> {
    let of_threads =
        evidence.accounts().flat_map(|it| &it.thread_panics).map(|it| it.message.clone());
    match cause {
        Failure::Timeout => [TIMED_OUT.to_owned()].into_iter().chain(of_threads).collect(),
        Failure::Crash => note.into_iter().chain(of_threads).collect(),
        _ => of_threads
            // Which ranks a note names depends on which of them fail first.
            .chain(note.clone().filter(|_| evidence.ranks.is_empty()))
            .chain(messages(evidence).map(str::to_owned))
            .chain(printed(evidence.output))
            .chain(note)
            .collect(),
    }
}

/// Finds the last failure message in the output: an error that the test returned, or a panic under
/// another harness.
fn printed(output: &str) -> Option<String> {
    let lines = Vec::from_iter(output.lines());
    let is_heading = |line: &str| line.starts_with("thread '") && line.contains(" panicked at ");
    let last = lines.iter().rposition(|line| is_heading(line) || line.starts_with("Error: "))?;
    let is_message = |line: &&str| {
        !line.is_empty()
            && !line.starts_with("note: run with")
            && !line.starts_with("stack backtrace:")
    };
    Some(match is_heading(lines[last]) {
        true => Vec::from_iter(lines[last + 1..].iter().copied().take_while(is_message)).join("\n"),
        false => lines[last].to_owned(),
    })
}

/// Returns a pattern that matches this message, whatever its memory addresses, temporary
/// directories and source locations. Other numbers must match, since a different error code is a
/// different failure.
fn pattern_for(message: &str) -> Option<Arc<Pattern>> {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"0x[0-9a-f]{10,}|hwtest-[\w.-]+|\.tmp\w{6}|\.rs:[\d:]+").expect("it is valid")
    });
    let message =
        Some(message.trim().trim_end_matches('…')).filter(|message| !message.is_empty())?;
    let pattern = Vec::from_iter(VARYING.split(message)).join("\0");
    let start: String = pattern.chars().take(MOST_CHARACTERS).collect();
    let text = Vec::from_iter(start.split('\0').map(escape)).join(Pattern::GAP);
    // Without the `$`, a message that ends in 1 would cover one that ends in 12.
    let is_whole = start == pattern && message.ends_with(char::is_numeric);
    let text = if is_whole { format!("{}{text}$", Pattern::BY_LINES) } else { text };
    Pattern::new(&text).ok().map(Arc::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_message_may_vary_only_in_addresses_directories_and_places() {
        let long = "x".repeat(MOST_CHARACTERS);
        for (message, same, other) in [
            ("left: 1\nright: [2]", "left: 1\nright: [2]", "left: 1\nright: [3]"),
            ("code 70", "a\r\ncode 70\r\nb", "code 700"),
            (
                "at 0x7f0011223344 in a.rs:1:2",
                "at 0x55aabbccddee in a.rs:30:4",
                "at 0x7f0011223344 in b.rs:1:2",
            ),
            ("no /tmp/hwtest-t-1f/a", "no /tmp/hwtest-t-2e/a", "no /tmp/hwtest-t-2e/b"),
            (&format!("{long}1"), &format!("{long}2"), "x"),
        ] {
            let pattern = pattern_for(message).unwrap();
            assert_eq!(
                [message, same, other].map(|it| pattern.is_match(it)),
                [true, true, false],
                "{message}"
            );
        }
    }
}
