//! Tests that vanish. Without libtest, the compiler silently drops a function under the built-in
//! `#[test]`, which is what `#[tokio::test]` and `#[test_case]` emit. Nothing of it is left in the
//! binary, so this reads the sources that cargo lists beside it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::registry::{TESTS, Target};

/// A warning for each lost test, or `None` if the sources cannot be found.
pub(crate) fn tests(target: &Target) -> Option<Vec<String>> {
    let listing = fs::read_to_string(std::env::current_exe().ok()?.with_extension("d")).ok()?;
    // The paths are relative to the workspace, which is at or above the package.
    let root =
        target.directory()?.ancestors().find(|root| root.join(target.file).exists())?.to_owned();
    let mut warnings = Vec::new();
    for file in sources(&listing) {
        let Ok(text) = fs::read_to_string(root.join(&file)) else { continue };
        let is_registered = |suspect: &Suspect| {
            TESTS.iter().any(|test| {
                test.place.line as usize == suspect.line && Path::new(test.place.file) == file
            })
        };
        let is_compiled = || {
            file == Path::new(target.file)
                || TESTS.iter().any(|test| Path::new(test.place.file) == file)
        };
        let lost =
            suspects(&text, is_compiled).into_iter().filter(|suspect| !is_registered(suspect));
        warnings.extend(lost.map(|test| test.warning(&file)));
    }
    Some(warnings)
}

/// A Makefile from rustc, in which each source has a rule of its own.
fn sources(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|path| path.ends_with(".rs"));
    rules.map(|path| path.replace("\\ ", " ").into())
}

#[derive(Debug, PartialEq)]
pub(crate) struct Suspect<'a> {
    line: usize,
    name: &'a str,
    attribute: String,
}

impl Suspect<'_> {
    pub(crate) fn warning(&self, file: &Path) -> String {
        let (Self { line, name, attribute }, file) = (self, file.display());
        format!(
            "{file}:{line}: the test `{name}` is lost, as `#[{attribute}]` alone needs libtest; add `#[test]` above that"
        )
    }
}

/// The functions that have another crate's test attribute and none that makes a test of ours.
/// `is_compiled` says whether a `#![cfg]` on the whole file is known to hold.
pub(crate) fn suspects(text: &str, is_compiled: impl Fn() -> bool) -> Vec<Suspect<'_>> {
    // Most files end here.
    let marks = ["::test]", "::test(", "test_case(", "test_matrix("];
    if !marks.iter().any(|mark| crate::sys::find(text.as_bytes(), mark.as_bytes()).is_some()) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut attributes: Vec<String> = Vec::new();
    // For each open brace, whether the compiler may never see what is in it.
    let (mut doubtful, mut in_macro) = (vec![false], false);
    let mut tokens = Tokens { text, at: 0 };
    while let Some(token) = tokens.next() {
        let in_doubt = in_macro
            || doubtful.last() == Some(&true)
            || attributes.iter().any(|a| {
                a.trim_start_matches('!').starts_with("cfg(") && !a.ends_with("cfg(test)")
            });
        match token {
            "#" => {
                let attribute = tokens.attribute();
                let is_settled =
                    attribute.starts_with("!cfg(") && doubtful.len() == 1 && is_compiled();
                attributes.extend((!is_settled).then_some(attribute));
            }
            "macro_rules" => in_macro = true,
            "fn" => {
                let name = tokens.next().unwrap_or_default();
                if let Some(attribute) = foreign(&attributes).filter(|_| !in_doubt) {
                    found.push(Suspect {
                        line: text[..tokens.at].matches('\n').count() + 1,
                        name,
                        attribute,
                    });
                }
            }
            "{" | "}" | ";" => {
                // An inner attribute holds for the rest of its block.
                let inner = attributes.iter().any(|a| a.starts_with("!cfg(") && a != "!cfg(test)");
                doubtful.last_mut().into_iter().for_each(|block| *block |= inner);
                match token {
                    "{" => doubtful.push(in_doubt),
                    "}" => drop(doubtful.pop()),
                    _ => {}
                }
                (attributes, in_macro) = (Vec::new(), false);
            }
            _ => {}
        }
    }
    found
}

fn foreign(attributes: &[String]) -> Option<String> {
    let paths = || {
        attributes
            .iter()
            .map(|text| text.split('(').next().unwrap_or_default().trim_start_matches("::"))
    };
    let last = |path: &str| path.rsplit("::").next().unwrap_or_default().to_owned();
    let is_ours = |path: &str| {
        ["test", "hw", "gpu", "env", "variants"].contains(&path.trim_start_matches("hwtest::"))
    };
    let is_foreign = |path: &&str| ["test", "test_case", "test_matrix"].contains(&&*last(path));
    let (position, path) = paths().enumerate().find(|(_, path)| is_foreign(path))?;
    // Ours may follow a runtime's attribute, but must come before test_case's.
    let reach = if last(path) == "test" { attributes.len() } else { position };
    (!paths().take(reach).any(is_ours)).then(|| path.to_owned())
}

/// Words and punctuation, without comments and with each literal as one token.
struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl Tokens<'_> {
    /// After a `#`: the attribute's text, without its brackets and spaces.
    fn attribute(&mut self) -> String {
        let (mut text, mut depth) = (String::new(), 0);
        for token in self.by_ref() {
            depth += i32::from(token == "[") - i32::from(token == "]");
            match token {
                "!" if depth == 0 => text += token,
                _ if depth <= 0 => break,
                "[" if depth == 1 => {}
                _ => text += token,
            }
        }
        text
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let rest = self.text[self.at..].trim_start();
            let token = &rest[..token_length(rest)?];
            self.at = self.text.len() - rest.len() + token.len();
            if !token.starts_with("//") && !token.starts_with("/*") {
                return Some(token);
            }
        }
    }
}

fn token_length(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let hashes = text[word..].bytes().take_while(|&byte| byte == b'#').count();
    let mut characters = text.chars();
    Some(match (characters.next()?, characters.next(), characters.next()) {
        _ if matches!(&text[..word], "r" | "br" | "cr")
            && text[word + hashes..].starts_with('"') =>
        {
            through(word + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
        }
        ('r', Some('#'), _) => 2 + token_length(&text[2..]).unwrap_or(0),
        _ if word > 0 => word,
        ('/', Some('/'), _) => through(0, "\n"),
        ('/', Some('*'), _) => {
            let (mut depth, mut at) = (1, 2);
            while depth > 0 && at < text.len() {
                let step = match text.as_bytes()[at..] {
                    [b'/', b'*', ..] => 1,
                    [b'*', b'/', ..] => -1,
                    _ => 0,
                };
                (depth, at) = (depth + step, at + if step == 0 { 1 } else { 2 });
            }
            at
        }
        // A quote that is neither of these begins a lifetime.
        (quote @ '"', ..) | (quote @ '\'', Some('\\'), _) | (quote @ '\'', _, Some('\'')) => {
            let mut escaped = false;
            let closes = |c: char| {
                !std::mem::replace(&mut escaped, false) && {
                    escaped = c == '\\';
                    c == quote
                }
            };
            text[1..].find(closes).map_or(text.len(), |at| at + 2)
        }
        (other, ..) => other.len_utf8(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_attributes_without_one_of_ours_count() {
        let source = r###"
            #[tokio::test(flavor = "a]")] async fn lost<'a>() { let _ = ('"', '\'', "\\"); }
            // #[tokio::test] fn in_a_comment() {}
            /* /* */ #[tokio::test] fn in_a_nested_comment() {} */
            const A: &str = "\" #[tokio::test] fn in_a_string() {}";
            const B: &str = r#" " #[tokio::test] fn in_a_raw_string() {} "#;
            #[tokio::test] #[hwtest::hw(CPU)] async fn stacked() {}
            #[cfg(windows)] mod elsewhere { #[tokio::test] async fn configured_out() {} }
            macro_rules! unused { () => { #[tokio::test] async fn in_a_macro() {} } }
            #[cfg(test)] mod tests { #[test_case(1)] pub fn r#match(n: u8) {} }
        "###;
        let expected = [(2, "lost", "tokio::test"), (10, "r#match", "test_case")];
        assert_eq!(
            suspects(source, || false),
            expected.map(|(line, name, a)| Suspect { line, name, attribute: a.into() })
        );
    }

    #[test]
    fn a_condition_on_the_whole_file_hides_nothing_in_a_file_that_is_compiled() {
        let source = "#![cfg(feature = \"a\")]\nuse a;\n#[tokio::test] async fn lost() {}";
        assert_eq!([true, false].map(|compiled| suspects(source, || compiled).len()), [1, 0]);
    }

    #[test]
    fn any_text_is_scanned_without_a_panic() {
        let pieces =
            ["#", "[", "]", "a::test]", "fn ", "r", "\"", "'", "\\", "/", "*", "é", "{", "}", "\n"];
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..5_000 {
            let text: String = (0..20).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(suspects(&text, || true).iter().all(|suspect| suspect.line <= 21));
        }
    }
}
