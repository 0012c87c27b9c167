//! Scans one source file for functions with a test attribute that is not hwtest's.

use std::path::Path;

use crate::sources::Tokens;
use crate::sys;

/// What is known about how a file is compiled.
pub struct BuildSettings<'a> {
    /// Returns whether code under a `#[cfg]` with the given predicate is certain to be compiled.
    pub includes: &'a dyn Fn(&str) -> bool,
    /// Whether the crate has `#[macro_use] extern crate hwtest`. Without it, a plain `#[test]` is
    /// the built-in attribute too.
    pub has_macro_use: bool,
}

/// What [`scan`] found in one file.
#[derive(Default)]
pub struct Scan<'a> {
    pub suspects: Vec<SuspectFn<'a>>,
    /// The macro calls, as (caller, callee). The caller is the `macro_rules!` whose definition
    /// contains the call, if any.
    pub(super) calls: Vec<(Option<&'a str>, &'a str)>,
}

/// A function with another crate's test attribute, which may be a lost test.
#[derive(Debug, PartialEq)]
pub struct SuspectFn<'a> {
    pub(super) line: usize,
    name: &'a str,
    attribute: String,
    /// The name of the `macro_rules!` whose definition contains the function.
    pub(super) in_macro: Option<&'a str>,
}

/// The attributes that resolve or expand to hwtest's `#[test]` only under `#[macro_use]`.
const SHADOWED: [&str; 2] = ["test", "rstest"];

impl SuspectFn<'_> {
    pub(super) fn message(&self, file: &Path) -> String {
        let (Self { line, name, attribute, .. }, file) = (self, file.display());
        let other_fix = match &**attribute {
            name if SHADOWED.contains(&name) => {
                ", or add `#[macro_use] extern crate hwtest;` to the crate's root"
            }
            name if name.ends_with("gtest") => "",
            _ => ", or add `#[hwtest::test]` above that",
        };
        format!(
            "{file}:{line}: the test `{name}` is lost, as `#[{attribute}]` needs the compiler's list; \
             add `hwtest-libtest` to `[dev-dependencies]` and remove `harness = false`{other_fix}"
        )
    }
}

/// Returns whether the file needs a full [`scan`]. This substring search is far quicker, and rules
/// out most files.
pub(super) fn may_have_suspects(text: &str, build: &BuildSettings) -> bool {
    let written =
        ["::test]", "::test(", "::test)", "gtest]", "gtest)", "test_case(", "test_matrix("];
    let imported = ["::test;", "::test as", "::test,", "{test,", ", test,", " test};"];
    let plain = ["test]", " test)]"].into_iter().filter(|_| !build.has_macro_use);
    let mut marks = written.into_iter().chain(imported).chain(plain);
    marks.any(|mark| sys::find(text.as_bytes(), mark.as_bytes()).is_some())
}

/// What is known about an item, or about all items in a block.
#[derive(Clone, Copy, Default)]
struct ItemState<'a> {
    /// Whether a `#[cfg]` may have removed the item.
    may_be_cfg_disabled: bool,
    in_macro: Option<&'a str>,
}

#[derive(Default)]
struct Block<'a> {
    scope: ItemState<'a>,
    /// For each imported `test` attribute: its local name, and the crate that it comes from.
    imports: Vec<(&'a str, &'a str)>,
}

/// Finds the suspect functions and the macro calls in the source code `text`.
pub fn scan<'a>(text: &'a str, build: &BuildSettings) -> Scan<'a> {
    let (mut found, mut attributes) = (Scan::default(), Vec::new());
    let (mut item, mut block, mut outer) = (ItemState::default(), Block::default(), Vec::new());
    let (mut tokens, mut lines) = (Tokens::new(text), Lines { text, at: 0, line: 1 });
    let mut last = "";
    while let Some(token) = tokens.next() {
        match token {
            "#" => {
                let attribute = tokens.attribute();
                let predicate = attribute.trim_start_matches('!').strip_prefix("cfg(");
                if predicate.is_some_and(|predicate| !(build.includes)(predicate)) {
                    item.may_be_cfg_disabled = true;
                    // An inner attribute holds for the rest of its block.
                    block.scope.may_be_cfg_disabled |= attribute.starts_with('!');
                }
                attributes.extend(applied(attribute, build));
            }
            "macro_rules" => item.in_macro = tokens.nth(1),
            "!" if !item.may_be_cfg_disabled => found.calls.push((item.in_macro, last)),
            // Not the `use<'a>` of a return type.
            "use" if !text[tokens.at..].starts_with('<') => {
                block.imports.extend(
                    imported_tests(&mut tokens).into_iter().filter(|_| !item.may_be_cfg_disabled),
                );
                (attributes, item) = (Vec::new(), block.scope);
            }
            "fn" if !item.may_be_cfg_disabled => {
                // Read the name from the text, because in a macro it may be `$name`, which is two
                // tokens.
                let name = text[tokens.at..].split(['(', '<']).next().unwrap_or_default().trim();
                if let Some(attribute) = foreign(&attributes, &block.imports, build) {
                    let (line, in_macro) = (lines.of(tokens.at), item.in_macro);
                    found.suspects.push(SuspectFn { line, name, attribute, in_macro });
                }
            }
            "{" | "}" | ";" => {
                match token {
                    "{" => outer.push(std::mem::replace(
                        &mut block,
                        Block { scope: item, imports: Vec::new() },
                    )),
                    "}" => block = outer.pop().unwrap_or_default(),
                    _ => {}
                }
                (attributes, item) = (Vec::new(), block.scope);
            }
            _ => {}
        }
        last = token;
    }
    found
}

/// Expands a `cfg_attr` to the attributes that it is certain to apply. Any other attribute is
/// returned as it is.
fn applied(attribute: String, build: &BuildSettings) -> Vec<String> {
    let Some(list) = attribute.strip_prefix("cfg_attr(").and_then(|it| it.strip_suffix(')')) else {
        return vec![attribute];
    };
    let (mut parts, mut part, mut depth) = (Vec::new(), String::new(), 0);
    for token in Tokens::new(list).chain([","]) {
        depth += i32::from(token == "(") - i32::from(token == ")");
        match token {
            "," if depth == 0 => parts.push(std::mem::take(&mut part)),
            _ => part += token,
        }
    }
    let holds = parts.first().is_some_and(|predicate| (build.includes)(predicate));
    parts.into_iter().skip(1).filter(|_| holds).collect()
}

/// Consumes the rest of a `use` item, and returns the local name and the source crate of each
/// `test` that it imports.
fn imported_tests<'a>(tokens: &mut Tokens<'a>) -> Vec<(&'a str, &'a str)> {
    let mut words = Vec::from_iter(tokens.take_while(|&token| token != ";"));
    words.extend([",", ","]);
    let source = words.iter().copied().find(|&word| word != ":").unwrap_or_default();
    let import = |words: &[&'a str]| match *words {
        ["test", "as", name] => Some((name, source)),
        ["test", "," | "}", _] => Some(("test", source)),
        _ => None,
    };
    words.windows(3).filter_map(import).collect()
}

/// Returns whether the file has `#[macro_use] extern crate hwtest`. Only the code around each
/// `macro_use` is tokenized, because tokenizing the whole file would take too long.
pub(super) fn has_macro_use(text: &str) -> bool {
    const WORD: &str = "macro_use";
    sys::find_all(text.as_bytes(), WORD.as_bytes()).any(|at| {
        let line = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let is_code = Tokens::new(&text[line..at + WORD.len()]).last() == Some(WORD);
        let mut item = Tokens::new(&text[at..]).take_while(|&token| token != ";" && token != "{");
        is_code && item.any(|token| token == "hwtest")
    })
}

/// Converts byte offsets to line numbers. The offsets must be given in ascending order.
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

/// Returns the path of another crate's test attribute among `attributes`, unless an hwtest
/// attribute already registers the function as a test.
fn foreign(
    attributes: &[String],
    imports: &[(&str, &str)],
    build: &BuildSettings,
) -> Option<String> {
    let resolve = |text: &String| {
        let path = text.split('(').next().unwrap_or_default().trim_start_matches("::");
        match imports.iter().find(|&&(name, _)| name == path) {
            Some((_, source)) => format!("{source}::test"),
            None => path.to_owned(),
        }
    };
    let paths = Vec::from_iter(attributes.iter().map(resolve));
    // A `$` attribute counts as hwtest's, because the macro's caller may pass one in.
    let is_ours = |path: &String| match &**path {
        "test" => build.has_macro_use,
        _ => {
            path.starts_with("hwtest::")
                || path.starts_with('$')
                || ["hw", "gpu", "env", "variants"].contains(&&**path)
        }
    };
    let is_foreign = |path: &String| match SHADOWED.contains(&&**path) {
        true => !build.has_macro_use,
        false => {
            matches!(path.rsplit("::").next(), Some("test" | "gtest" | "test_case" | "test_matrix"))
        }
    };
    let (position, path) = paths.iter().enumerate().find(|(_, path)| is_foreign(path))?;
    // An hwtest attribute may follow one like `#[tokio::test]`, but must come before the built-in
    // `#[test]` and before `#[test_case]`.
    let is_runtime = path.ends_with("::test") && !path.contains("::prelude::");
    let reach = if is_runtime { paths.len() } else { position };
    (!is_ours(path) && !paths.iter().take(reach).any(is_ours)).then(|| path.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILD: BuildSettings =
        BuildSettings { includes: &|predicate| predicate.starts_with("test"), has_macro_use: true };

    fn suspects<'a>(text: &'a str, build: &BuildSettings) -> Vec<SuspectFn<'a>> {
        let suspects = scan(text, build).suspects;
        assert!(suspects.is_empty() || may_have_suspects(text, build), "{text}");
        suspects
    }

    #[test]
    fn an_attribute_counts_however_it_gets_there() {
        for (source, expected) in [
            ("#[gtest] fn a() {}", "a gtest"),
            (
                "mod m { use test_log::test; #[test] fn a() {} } #[test] fn b() {}",
                "a test_log::test",
            ),
            (
                "use tokio::{test, time}; mod m { #[test] fn b() {} } #[test] fn a() {}",
                "a tokio::test",
            ),
            ("use ::tokio::test as later; #[later] fn a() {} #[test] fn b() {}", "a tokio::test"),
            ("use rand::test::Rng; #[cfg(loom)] use loom::test; #[test] fn b() {}", ""),
            ("#[cfg_attr(test, tokio::test(a, b), ignore)] fn a() {}", "a tokio::test"),
            ("#[cfg_attr(loom, tokio::test)] fn b() {} #[cfg_attr(test, test)] fn c() {}", ""),
            (
                "macro_rules! m { ($n:ident) => { #[test_log::test] fn $n() {} } }",
                "$n test_log::test",
            ),
            ("macro_rules! m { ($a:meta) => { #[$a] #[test_log::test] fn b() {} } }", ""),
        ] {
            let found = suspects(source, &BUILD)
                .into_iter()
                .map(|it| format!("{} {}", it.name, it.attribute));
            assert_eq!(Vec::from_iter(found).join(", "), expected, "{source}");
        }
    }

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
        let expected = [
            (2, "lost", "tokio::test", None),
            (9, "in_a_macro", "tokio::test", Some("unused")),
            (10, "r#match", "test_case", None),
        ];
        assert_eq!(
            suspects(source, &BUILD),
            expected.map(|(line, name, a, in_macro)| SuspectFn {
                line,
                name,
                attribute: a.into(),
                in_macro
            })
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
        let lost = suspects(source, &BuildSettings { has_macro_use: false, ..BUILD });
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
            assert!(scan(&text, &BUILD).suspects.iter().all(|suspect| suspect.line <= 21));
        }
    }
}
