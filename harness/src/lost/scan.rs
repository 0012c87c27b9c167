//! The functions in one source file that are under a test attribute which is not ours.

use std::path::Path;

use super::tokens::Tokens;
use crate::sys;

/// What is known of how a file is compiled.
pub(crate) struct Build<'a> {
    /// Whether what stands under a `#[cfg]` with this predicate is sure to be compiled.
    pub(crate) includes: &'a dyn Fn(&str) -> bool,
    /// Without it, a plain `#[test]` is the built-in one too.
    pub(crate) has_macro_use: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Suspect<'a> {
    pub(super) line: usize,
    name: &'a str,
    attribute: String,
}

/// The attributes that are ours, or lead to ours, only under `#[macro_use]`.
const SHADOWED: [&str; 2] = ["test", "rstest"];

impl Suspect<'_> {
    pub(crate) fn warning(&self, file: &Path) -> String {
        let (Self { line, name, attribute }, file) = (self, file.display());
        let fix = match SHADOWED.contains(&&**attribute) {
            true => "add `#[macro_use] extern crate hwtest;` to the crate's root",
            false => "add `#[test]` above that",
        };
        format!(
            "{file}:{line}: the test `{name}` is lost, as `#[{attribute}]` alone needs libtest; {fix}"
        )
    }
}

pub(crate) fn suspects<'a>(text: &'a str, build: &Build) -> Vec<Suspect<'a>> {
    let marks: &[&str] = match build.has_macro_use {
        true => &["::test]", "::test(", "test_case(", "test_matrix("],
        false => &["test]", "::test(", "test_case(", "test_matrix("],
    };
    // Most files end here.
    if marks.iter().all(|mark| sys::find(text.as_bytes(), mark.as_bytes()).is_none()) {
        return Vec::new();
    }
    let (mut found, mut attributes) = (Vec::new(), Vec::new());
    // Whether the compiler may never see the item being read, and each block that it stands in.
    let (mut in_doubt, mut blocks) = (false, vec![false]);
    let (mut tokens, mut lines) = (Tokens::new(text), Lines { text, at: 0, line: 1 });
    while let Some(token) = tokens.next() {
        match token {
            "#" => {
                let attribute = tokens.attribute();
                let predicate = attribute.trim_start_matches('!').strip_prefix("cfg(");
                if predicate.is_some_and(|predicate| !(build.includes)(predicate)) {
                    in_doubt = true;
                    // An inner attribute holds for the rest of its block.
                    if let Some(block) = blocks.last_mut() {
                        *block |= attribute.starts_with('!');
                    }
                }
                attributes.push(attribute);
            }
            "macro_rules" => in_doubt = true,
            "fn" if !in_doubt => {
                let name = tokens.next().unwrap_or_default();
                if let Some(attribute) = foreign(&attributes, build) {
                    found.push(Suspect { line: lines.of(tokens.at), name, attribute });
                }
            }
            "{" | "}" | ";" => {
                match token {
                    "{" => blocks.push(in_doubt),
                    "}" => drop(blocks.pop()),
                    _ => {}
                }
                (attributes, in_doubt) = (Vec::new(), blocks.last() == Some(&true));
            }
            _ => {}
        }
    }
    found
}

/// Whether the file brings our macros in. It is read from the line of each `macro_use` only, as a
/// whole file would take too long.
pub(super) fn has_macro_use(text: &str) -> bool {
    const WORD: &str = "macro_use";
    sys::find_all(text.as_bytes(), WORD.as_bytes()).any(|at| {
        let line = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let is_code = Tokens::new(&text[line..at + WORD.len()]).last() == Some(WORD);
        let mut item = Tokens::new(&text[at..]).take_while(|&token| token != ";" && token != "{");
        is_code && item.any(|token| token == "hwtest")
    })
}

/// Line numbers for ascending offsets.
struct Lines<'a> {
    text: &'a str,
    at: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, offset: usize) -> usize {
        self.line += self.text[self.at..offset].matches('\n').count();
        self.at = offset;
        self.line
    }
}

/// The path of another crate's test attribute, unless one of ours makes a test of the function.
fn foreign(attributes: &[String], build: &Build) -> Option<String> {
    let paths = || {
        attributes
            .iter()
            .map(|text| text.split('(').next().unwrap_or_default().trim_start_matches("::"))
    };
    let is_ours = |path: &str| match path {
        "test" => build.has_macro_use,
        _ => {
            ["test", "hw", "gpu", "env", "variants"].contains(&path.trim_start_matches("hwtest::"))
        }
    };
    let is_foreign = |path: &str| match SHADOWED.contains(&path) {
        true => !build.has_macro_use,
        false => matches!(path.rsplit("::").next(), Some("test" | "test_case" | "test_matrix")),
    };
    let (position, path) = paths().enumerate().find(|(_, path)| is_foreign(path))?;
    // Ours may follow a runtime's attribute, but must come before the built-in one and test_case's.
    let is_runtime = path.ends_with("::test") && !path.contains("::prelude::");
    let reach = if is_runtime { attributes.len() } else { position };
    (!is_ours(path) && !paths().take(reach).any(is_ours)).then(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILD: Build =
        Build { includes: &|predicate| predicate.starts_with("test"), has_macro_use: true };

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
            suspects(source, &BUILD),
            expected.map(|(line, name, a)| Suspect { line, name, attribute: a.into() })
        );
    }

    #[test]
    fn a_condition_on_the_whole_file_hides_it_only_if_it_may_not_hold() {
        let source = |cfg| format!("#![cfg({cfg})]\nuse a;\n#[tokio::test] async fn lost() {{}}");
        assert_eq!(["test", "loom"].map(|cfg| suspects(&source(cfg), &BUILD).len()), [1, 0]);
    }

    #[test]
    fn macro_use_counts_only_in_code_and_on_our_crate() {
        let others =
            "// #[macro_use] extern crate hwtest;\n#[macro_use] extern crate hwtest_util;\n";
        assert!(!has_macro_use(others));
        assert!(has_macro_use(&format!("{others}#[macro_use]\n#[cfg(test)] extern crate hwtest;")));
    }

    #[test]
    fn without_macro_use_a_plain_test_is_lost_too() {
        let source = "#[test] fn a() {} #[rstest] fn b() {} #[gpu] #[test] fn c() {} #[test] #[gpu] fn d() {}";
        let lost = suspects(source, &Build { has_macro_use: false, ..BUILD });
        assert_eq!(Vec::from_iter(lost.iter().map(|test| test.name)), ["a", "b", "d"]);
        assert_eq!(suspects(source, &BUILD), []);
    }

    #[test]
    fn any_text_is_scanned_without_a_panic() {
        let pieces =
            ["#", "[", "]", "a::test]", "fn ", "r", "\"", "'", "\\", "/", "*", "é", "{", "}", "\n"];
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..5_000 {
            let text: String = (0..20).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(suspects(&text, &BUILD).iter().all(|suspect| suspect.line <= 21));
        }
    }
}
