//! The regular expressions of `hwtest.toml`. A file of known failures has thousands, and nearly all are plain text.
//! Compiling each, and trying each on every test, would take far longer than the tests do.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

/// Text of this size is far from the limit on a compiled regex.
const SURE_TO_COMPILE: usize = 4096;

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    /// Every match starts with this.
    start: String,
    form: Form,
    regex: OnceLock<Regex>,
}

/// Where a pattern's plain start must stand, and whether that is all.
#[derive(Clone, Copy, Debug)]
struct Form {
    is_anchored: bool,
    rest: Rest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rest {
    Nothing,
    End,
    /// Only the regex can tell.
    Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        let by_lines = text.strip_prefix(Self::BY_LINES);
        let after_anchor = text.strip_prefix('^');
        let (start, rest) = plain_start(by_lines.or(after_anchor).unwrap_or(&text));
        let is_valid = text.len() < SURE_TO_COMPILE && is_plain_with_gaps(rest);
        let regex = if is_valid { OnceLock::new() } else { Regex::new(&text)?.into() };
        let rest = match rest {
            "" => Rest::Nothing,
            "$" if by_lines.is_none() => Rest::End,
            _ => Rest::Regex,
        };
        Ok(Self { form: Form { is_anchored: after_anchor.is_some(), rest }, start, regex, text })
    }
}

/// Splits a regex into text that every match starts with, and the rest.
fn plain_start(regex: &str) -> (String, &str) {
    let (bytes, mut start, mut copied, mut at) = (regex.as_bytes(), String::new(), 0, 0);
    while at < bytes.len() {
        match bytes[at] {
            b'\\' => {
                let plain = match bytes.get(at + 1) {
                    Some(b'n') => '\n',
                    Some(&symbol) if br"\.+*?()|[]{}^$#&-~".contains(&symbol) => symbol.into(),
                    _ => break,
                };
                start.push_str(&regex[copied..at]);
                start.push(plain);
                at += 2;
                copied = at;
            }
            b'.' | b'+' | b'*' | b'?' | b'(' | b')' | b'|' | b'[' | b'{' | b'^' | b'$' => break,
            _ => at += 1,
        }
    }
    start.push_str(&regex[copied..at]);
    let rest = &regex[at..];
    if may_have_outer_alternative(rest) {
        start.clear();
    } else if !start.is_empty() && rest.len() > usize::from(rest == "$") {
        // A repetition that follows may make the last character optional.
        start.pop();
    }
    (start, rest)
}

/// Whether the rest of a regex has only plain text and a few gaps, as a written known failure does.
fn is_plain_with_gaps(mut rest: &str) -> bool {
    for _ in 0..16 {
        let Some(after) = rest.strip_prefix(Pattern::GAP) else { break };
        rest = plain_start(after).1;
    }
    matches!(rest, "" | "$")
}

/// Whether a `|` may stand outside all groups. In a class or a comment, a parenthesis opens no group.
fn may_have_outer_alternative(regex: &str) -> bool {
    let (mut depth, mut is_sure, mut bytes) = (0, true, regex.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'(' => depth += 1,
            b')' => depth -= 1,
            b'[' | b'#' => is_sure = false,
            b'|' if depth == 0 || !is_sure => return true,
            _ => {}
        }
    }
    false
}

impl Pattern {
    /// The flags with which `$` is the end of any line.
    pub(crate) const BY_LINES: &str = "(?mR)";

    /// Stands for a word that varies.
    pub(crate) const GAP: &str = r"\S+";

    pub(crate) fn new(text: &str) -> Result<Self, regex::Error> {
        text.to_owned().try_into()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        match (self.form.is_anchored, self.form.rest) {
            (true, Rest::End) => text == self.start,
            (true, Rest::Nothing) => text.starts_with(&self.start),
            (false, Rest::End) => text.ends_with(&self.start),
            (false, Rest::Nothing) => text.contains(&self.start),
            (_, Rest::Regex) => {
                let compile = || Regex::new(&self.text).expect("plain text is a valid regex");
                self.regex.get_or_init(compile).is_match(text)
            }
        }
    }

    /// The one text that it matches, if it has the form `^text$`.
    pub(crate) fn only_match(&self) -> Option<&str> {
        (self.form.is_anchored && self.form.rest == Rest::End).then_some(&self.start)
    }

    /// Text that every match starts with.
    pub(crate) fn start(&self) -> &str {
        &self.start
    }
}

/// A regex that matches this text, written on one line.
pub fn escape(text: &str) -> String {
    let spell = |c: char| match c {
        '\n' => Cow::from(r"\n"),
        // These mean something only in a class or under `(?x)`.
        '#' | '&' | '-' | '~' => c.to_string().into(),
        c if c.is_control() => format!(r"\x{{{:x}}}", u32::from(c)).into(),
        c => regex::escape(c.encode_utf8(&mut [0; 4])).into(),
    };
    text.chars().map(spell).collect()
}

/// Finds the few patterns among many that may match a name, by their plain starts.
#[derive(Default)]
pub(crate) struct Index {
    anchored: Starts,
    elsewhere: Starts,
    /// The patterns that have no plain start.
    unindexed: Vec<usize>,
}

impl Index {
    /// Each pattern comes with the number under which it is found. `None` matches every name.
    pub(crate) fn new<'a>(patterns: impl Iterator<Item = (usize, Option<&'a Pattern>)>) -> Self {
        let (mut anchored, mut elsewhere, mut unindexed) = (Vec::new(), Vec::new(), Vec::new());
        for (number, pattern) in patterns {
            match pattern.filter(|it| !it.start.is_empty()) {
                Some(it) if it.form.is_anchored => anchored.push((it.start.as_bytes(), number)),
                Some(it) => elsewhere.push((it.start.as_bytes(), number)),
                None => unindexed.push(number),
            }
        }
        Self { anchored: Starts::new(anchored), elsewhere: Starts::new(elsewhere), unindexed }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.anchored.0.is_empty() && self.elsewhere.0.is_empty() && self.unindexed.is_empty()
    }

    /// Adds the numbers of all patterns that match, and maybe of others, in any order and maybe twice.
    pub(crate) fn candidates(&self, name: &str, found: &mut Vec<usize>) {
        if !self.unindexed.is_empty() {
            found.extend_from_slice(&self.unindexed);
        }
        self.anchored.find(name.as_bytes(), found);
        if !self.elsewhere.0.is_empty() {
            (0..name.len()).for_each(|at| self.elsewhere.find(&name.as_bytes()[at..], found));
        }
    }
}

/// A trie of the patterns' starts, unless it is empty. The first node is the root.
#[derive(Default)]
struct Starts(Vec<Node>);

#[derive(Default)]
struct Node {
    /// The byte that leads here.
    byte: u8,
    /// Positions in the trie. 0 is none, since the root is nobody's child.
    first_child: usize,
    next_sibling: usize,
    /// The patterns whose start ends here.
    numbers: Vec<usize>,
}

impl Starts {
    fn new(starts: Vec<(&[u8], usize)>) -> Self {
        let mut nodes = Vec::from_iter((!starts.is_empty()).then(Node::default));
        for (start, number) in starts {
            let mut parent = 0;
            for &byte in start {
                let mut child = Self::child(&nodes, parent, byte);
                if child == 0 {
                    child = nodes.len();
                    let next_sibling = std::mem::replace(&mut nodes[parent].first_child, child);
                    nodes.push(Node { byte, next_sibling, first_child: 0, numbers: Vec::new() });
                }
                parent = child;
            }
            nodes[parent].numbers.push(number);
        }
        Self(nodes)
    }

    fn child(nodes: &[Node], parent: usize, byte: u8) -> usize {
        let mut child = nodes[parent].first_child;
        while child != 0 && nodes[child].byte != byte {
            child = nodes[child].next_sibling;
        }
        child
    }

    /// Adds the patterns whose start `text` begins with.
    fn find(&self, mut text: &[u8], found: &mut Vec<usize>) {
        let (nodes, mut node) = (self.0.as_slice(), 0);
        while let ([_, ..], [byte, rest @ ..]) = (nodes, text) {
            (node, text) = (Self::child(nodes, node, *byte), rest);
            if node == 0 {
                return;
            }
            if !nodes[node].numbers.is_empty() {
                found.extend_from_slice(&nodes[node].numbers);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn joined(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
        (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
    }

    #[test]
    fn patterns_and_their_index_agree_with_the_regex_crate() {
        let pieces = r"a a a a a b b b ab ab ba é :: :: ^ $ $ | ( ) ? * {0} + . \. \n \S+ \b \$ \ [ ] [(] (?i) (?x) # (a|b) ($|::)";
        let (pieces, mut rng) = (Vec::from_iter(pieces.split(' ')), Rng::with_seed(3));
        let mut pairs = Vec::new();
        for _ in 0..3000 {
            let start = ["", "^", "^", Pattern::BY_LINES][rng.usize(..4)];
            let text = start.to_owned() + &joined(&mut rng, &pieces, 5);
            let (ours, theirs) = (Pattern::new(&text), Regex::new(&text));
            assert_eq!(ours.is_ok(), theirs.is_ok(), "{text}");
            pairs.extend(ours.ok().zip(theirs.ok()));
        }
        let index = Index::new(pairs.iter().map(|(ours, _)| Some(ours)).enumerate());
        assert!(index.unindexed.len() < pairs.len() * 3 / 4);
        for _ in 0..100 {
            let name = joined(&mut rng, &["a", "a", "b", "A", "é", "::", ".", "\n", "$", "("], 4);
            let mut found = Vec::new();
            index.candidates(&name, &mut found);
            found.sort_unstable();
            for (number, (ours, theirs)) in pairs.iter().enumerate() {
                let is_match = theirs.is_match(&name);
                assert_eq!(ours.is_match(&name), is_match, "{theirs} on {name:?}");
                assert!(!is_match || found.binary_search(&number).is_ok(), "{theirs} on {name:?}");
            }
        }
    }

    #[test]
    fn escaped_text_matches_itself_and_needs_no_regex() {
        let text = "a[0] = {1.5}? -x | y\\\n#$^";
        assert_eq!(Pattern::new(&format!("^{}$", escape(text))).unwrap().only_match(), Some(text));
        assert!(Pattern::new(&escape("\t\u{1b}")).unwrap().is_match("\t\u{1b}"));
    }
}
