//! Fast matching for the regular expressions in `hwtest.toml`.
//!
//! A file of known failures can have thousands of patterns, and nearly all are literal text.
//! Compiling each one and trying it on every test would take far longer than the tests do. So
//! literal patterns are compared as strings, and an index finds the few that may match a name.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

/// A literal pattern below this many bytes is far from the regex crate's size limit, so it need not
/// be compiled just to validate it.
const SURE_TO_COMPILE: usize = 4096;

/// A regex that is compiled only if a string comparison cannot decide whether it matches.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    /// The literal prefix: text that every match starts with. May be empty.
    prefix: String,
    context: PrefixContext,
    regex: OnceLock<Regex>,
}

/// What surrounds a pattern's literal prefix. This decides which string comparison can replace the
/// regex.
#[derive(Clone, Copy, Debug)]
struct PrefixContext {
    /// Whether the pattern starts with `^`.
    is_anchored: bool,
    rest: Rest,
}

/// What follows a pattern's literal prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rest {
    Nothing,
    /// Only `$`.
    End,
    /// Anything else, so matching needs the compiled regex.
    Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        let by_lines = text.strip_prefix(Self::BY_LINES);
        let after_anchor = text.strip_prefix('^');
        let (prefix, rest) = split_literal_prefix(by_lines.or(after_anchor).unwrap_or(&text));
        let is_valid = text.len() < SURE_TO_COMPILE && is_literal_with_gaps(rest);
        let regex = if is_valid { OnceLock::new() } else { Regex::new(&text)?.into() };
        let rest = match rest {
            "" => Rest::Nothing,
            "$" if by_lines.is_none() => Rest::End,
            _ => Rest::Regex,
        };
        Ok(Self {
            context: PrefixContext { is_anchored: after_anchor.is_some(), rest },
            prefix,
            regex,
            text,
        })
    }
}

/// Splits a regex into its unescaped literal prefix, which every match starts with, and the rest.
fn split_literal_prefix(regex: &str) -> (String, &str) {
    let (bytes, mut prefix, mut copied, mut at) = (regex.as_bytes(), String::new(), 0, 0);
    while at < bytes.len() {
        match bytes[at] {
            b'\\' => {
                let plain = match bytes.get(at + 1) {
                    Some(b'n') => '\n',
                    Some(&symbol) if br"\.+*?()|[]{}^$#&-~".contains(&symbol) => symbol.into(),
                    _ => break,
                };
                prefix.push_str(&regex[copied..at]);
                prefix.push(plain);
                at += 2;
                copied = at;
            }
            b'.' | b'+' | b'*' | b'?' | b'(' | b')' | b'|' | b'[' | b'{' | b'^' | b'$' => break,
            _ => at += 1,
        }
    }
    prefix.push_str(&regex[copied..at]);
    let rest = &regex[at..];
    if may_have_outer_alternative(rest) {
        prefix.clear();
    } else if !prefix.is_empty() && rest.len() > usize::from(rest == "$") {
        // A repetition that follows may make the last character optional.
        prefix.pop();
    }
    (prefix, rest)
}

/// Whether `rest` has only literal text and a few [`Pattern::GAP`]s, like the patterns that hwtest
/// generates for known failures. Such a pattern is valid without being compiled.
fn is_literal_with_gaps(mut rest: &str) -> bool {
    for _ in 0..16 {
        let Some(after) = rest.strip_prefix(Pattern::GAP) else { break };
        rest = split_literal_prefix(after).1;
    }
    matches!(rest, "" | "$")
}

/// Whether the regex may have a `|` outside all groups. After a `[` or `#` any `|` counts, because
/// a parenthesis in a character class or a comment opens no group.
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
    /// The regex flags that make `$` match at the end of any line, also before `\r\n`.
    pub(crate) const BY_LINES: &str = "(?mR)";

    /// Matches a word that varies between runs, in a generated pattern.
    pub(crate) const GAP: &str = r"\S+";

    pub(crate) fn new(text: &str) -> Result<Self, regex::Error> {
        text.to_owned().try_into()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        match (self.context.is_anchored, self.context.rest) {
            (true, Rest::End) => text == self.prefix,
            (true, Rest::Nothing) => text.starts_with(&self.prefix),
            (false, Rest::End) => text.ends_with(&self.prefix),
            (false, Rest::Nothing) => text.contains(&self.prefix),
            (_, Rest::Regex) => {
                let compile = || Regex::new(&self.text).expect("plain text is a valid regex");
                self.regex.get_or_init(compile).is_match(text)
            }
        }
    }

    /// Returns the only text that the pattern matches, if it has the form `^text$`.
    pub(crate) fn only_match(&self) -> Option<&str> {
        (self.context.is_anchored && self.context.rest == Rest::End).then_some(&self.prefix)
    }

    /// Returns the literal prefix that every match starts with.
    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }
}

/// Returns a single-line regex that matches `text` literally.
pub fn escape(text: &str) -> String {
    let spell = |c: char| match c {
        '\n' => Cow::from(r"\n"),
        // These characters are special only in a character class or under `(?x)`.
        '#' | '&' | '-' | '~' => c.to_string().into(),
        c if c.is_control() => format!(r"\x{{{:x}}}", u32::from(c)).into(),
        c => regex::escape(c.encode_utf8(&mut [0; 4])).into(),
    };
    text.chars().map(spell).collect()
}

/// Finds the few patterns among many that may match a name, by their literal prefixes.
#[derive(Default)]
pub(crate) struct PatternIndex {
    anchored: PrefixTrie,
    unanchored: PrefixTrie,
    /// The patterns that have no literal prefix. They are candidates for every name.
    unindexed: Vec<usize>,
}

impl PatternIndex {
    /// Builds the index. Each pattern comes with the number that [`Self::candidates`] reports for
    /// it. A pattern of `None` matches every name.
    pub(crate) fn new<'a>(patterns: impl Iterator<Item = (usize, Option<&'a Pattern>)>) -> Self {
        let (mut anchored, mut unanchored, mut unindexed) = (Vec::new(), Vec::new(), Vec::new());
        for (number, pattern) in patterns {
            match pattern.filter(|it| !it.prefix.is_empty()) {
                Some(it) if it.context.is_anchored => anchored.push((it.prefix.as_bytes(), number)),
                Some(it) => unanchored.push((it.prefix.as_bytes(), number)),
                None => unindexed.push(number),
            }
        }
        Self {
            anchored: PrefixTrie::new(anchored),
            unanchored: PrefixTrie::new(unanchored),
            unindexed,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.anchored.0.is_empty() && self.unanchored.0.is_empty() && self.unindexed.is_empty()
    }

    /// Appends to `found` the numbers of the patterns that may match `name`. No match is missed,
    /// but there may be false positives and duplicates, in any order.
    pub(crate) fn candidates(&self, name: &str, found: &mut Vec<usize>) {
        if !self.unindexed.is_empty() {
            found.extend_from_slice(&self.unindexed);
        }
        self.anchored.find(name.as_bytes(), found);
        if !self.unanchored.0.is_empty() {
            (0..name.len()).for_each(|at| self.unanchored.find(&name.as_bytes()[at..], found));
        }
    }
}

/// A trie of literal prefixes. The first node is the root, and an empty trie has no nodes.
#[derive(Default)]
struct PrefixTrie(Vec<TrieNode>);

#[derive(Default)]
struct TrieNode {
    /// The byte on the edge from this node's parent.
    byte: u8,
    /// This field and `next_sibling` are node indices. 0 means none, since the root is no node's
    /// child.
    first_child: usize,
    next_sibling: usize,
    /// The numbers of the patterns whose prefix ends at this node.
    numbers: Vec<usize>,
}

impl PrefixTrie {
    fn new(prefixes: Vec<(&[u8], usize)>) -> Self {
        let mut nodes = Vec::from_iter((!prefixes.is_empty()).then(TrieNode::default));
        for (prefix, number) in prefixes {
            let mut parent = 0;
            for &byte in prefix {
                let mut child = Self::child(&nodes, parent, byte);
                if child == 0 {
                    child = nodes.len();
                    let next_sibling = std::mem::replace(&mut nodes[parent].first_child, child);
                    nodes.push(TrieNode {
                        byte,
                        next_sibling,
                        first_child: 0,
                        numbers: Vec::new(),
                    });
                }
                parent = child;
            }
            nodes[parent].numbers.push(number);
        }
        Self(nodes)
    }

    fn child(nodes: &[TrieNode], parent: usize, byte: u8) -> usize {
        let mut child = nodes[parent].first_child;
        while child != 0 && nodes[child].byte != byte {
            child = nodes[child].next_sibling;
        }
        child
    }

    /// Appends to `found` the numbers of the patterns whose prefix `text` begins with.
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
            let prefix = ["", "^", "^", Pattern::BY_LINES][rng.usize(..4)];
            let text = prefix.to_owned() + &joined(&mut rng, &pieces, 5);
            let (ours, theirs) = (Pattern::new(&text), Regex::new(&text));
            assert_eq!(ours.is_ok(), theirs.is_ok(), "{text}");
            pairs.extend(ours.ok().zip(theirs.ok()));
        }
        let index = PatternIndex::new(pairs.iter().map(|(ours, _)| Some(ours)).enumerate());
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
