//! Finds locks such as `static DB: Mutex<()>`, which a suite uses to serialize its tests. Such a
//! lock guards no data, so it stands for a resource outside the process. It does not work across
//! workers, because each worker process has its own copy.
//!
//! The search matches names and ignores `#[cfg]`. A false positive only makes the run slower.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use super::{SourceFile, Tokens};
use crate::model::LockUsers;
use crate::sys;

/// The suffixes of lock type names. `Mutex` also matches `ReentrantMutex`, for example.
const KINDS: [&str; 2] = ["Mutex", "RwLock"];

pub struct StaticLock<'a> {
    name: &'a str,
    file: &'a Path,
    pub line: usize,
}

impl fmt::Display for StaticLock<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` ({}:{})", self.name, self.file.display(), self.line)
    }
}

/// Finds the statics whose type contains a lock around `()`, directly or through a type alias.
pub fn declared(sources: &[SourceFile]) -> Vec<StaticLock<'_>> {
    let with_a_lock = || sources.iter().filter(|it| has_lock_type(&it.text));
    let aliases = with_a_lock().flat_map(|it| items(it, "type", "=", has_lock_type));
    let aliases = Vec::from_iter(aliases.map(|alias| alias.name));
    let is_lock = |text: &str| has_lock_type(text) || aliases.iter().any(|it| has_word(text, it));
    let files = sources.iter().filter(|it| is_lock(&it.text));
    files.flat_map(|file| items(file, "static", ":", is_lock)).collect()
}

/// Finds the static locks, and the files that use one directly or through a helper.
pub fn users(sources: &[SourceFile]) -> LockUsers {
    let (locks, mut direct, mut helpers) = (declared(sources), BTreeSet::new(), BTreeSet::new());
    for SourceFile { path, text } in sources {
        let is_here = |lock: &&StaticLock| lock.file == path || uses(text, lock.name);
        let names = Vec::from_iter(locks.iter().filter(is_here).map(|lock| lock.name));
        if !names.is_empty() {
            direct.insert(path.clone());
            helpers.extend(items_mentioning(text, &names));
        }
    }
    let indirect = sources.iter().filter(|it| helpers.iter().any(|helper| uses(&it.text, helper)));
    LockUsers {
        locks: locks.iter().map(ToString::to_string).collect(),
        direct,
        indirect: indirect.map(|it| it.path.clone()).collect(),
    }
}

/// Returns whether `text` contains a `Mutex<()>` or a similar type. This is much quicker than
/// tokenizing the whole text.
fn has_lock_type(text: &str) -> bool {
    let guards_nothing = |at: usize| {
        let mut tokens = Tokens::new(&text[at..]).skip(1);
        tokens.next() == Some("<") && {
            let inside = Vec::from_iter(tokens.take_while(|&it| it != "<" && it != ">").take(32));
            matches!(*inside, ["(", ")"] | [.., ",", "(", ")"])
        }
    };
    KINDS.iter().any(|kind| sys::find_all(text.as_bytes(), kind.as_bytes()).any(guards_nothing))
}

fn has_word(text: &str, word: &str) -> bool {
    sys::find(text.as_bytes(), word.as_bytes()).is_some() && Tokens::new(text).any(|it| it == word)
}

/// Returns whether `text` refers to `name` without declaring it. A method or a field with that name
/// does not count.
fn uses(text: &str, name: &str) -> bool {
    if sys::find(text.as_bytes(), name.as_bytes()).is_none() {
        return false;
    }
    let tokens = Vec::from_iter(std::iter::once("").chain(Tokens::new(text)));
    let before = || tokens.windows(2).filter(|pair| pair[1] == name).map(|pair| pair[0]);
    before().any(|token| token != ".")
        && !before().any(|token| matches!(token, "static" | "ref" | "const" | "fn" | "struct"))
}

/// Finds the items of the form `keyword NAME separator TYPE`, such as `static DB: Mutex<()>`, whose
/// type satisfies `is_wanted`.
fn items<'a>(
    SourceFile { path, text }: &'a SourceFile,
    keyword: &str,
    separator: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<StaticLock<'a>> {
    let (mut found, mut tokens) = (Vec::new(), Tokens::new(text));
    while let Some(token) = tokens.next() {
        if token != keyword || text[..tokens.at - token.len()].ends_with('\'') {
            continue;
        }
        // Skip the `ref` in lazy_static's `static ref`.
        let mut rest = tokens.clone();
        if let Some(name) = rest.find(|&it| it != "mut" && it != "ref")
            && rest.next() == Some(separator)
        {
            let start = rest.at;
            rest.find(|&it| it == "=" || it == ";");
            if is_wanted(&text[start..rest.at]) {
                found.push(StaticLock { name, file: path, line: text[..start].lines().count() });
            }
        }
    }
    found
}

/// Returns the public functions, the macros, and the types with an `impl`, whose bodies mention one
/// of `names`.
fn items_mentioning<'a>(text: &'a str, names: &[&str]) -> BTreeSet<&'a str> {
    let (mut found, mut tokens) = (BTreeSet::new(), Tokens::new(text));
    let mut is_public = false;
    while let Some(token) = tokens.next() {
        // `fn(u8)` is a type.
        if matches!(token, "fn" | "macro_rules" | "impl") && tokens.clone().next() != Some("(") {
            let mut brackets = 0;
            let in_header = |&it: &&str| {
                brackets += i32::from(it == "[") - i32::from(it == "]");
                brackets > 0 || (it != "{" && it != ";")
            };
            let header = Vec::from_iter(tokens.by_ref().take_while(in_header));
            let name = match token {
                "fn" => header.first().copied().filter(|_| is_public),
                "macro_rules" => header.last().copied(),
                _ => type_of_impl(&header),
            };
            let (mut depth, mut has_lock) = (i32::from(text[..tokens.at].ends_with('{')), false);
            while depth > 0
                && let Some(token) = tokens.next()
            {
                depth += i32::from(token == "{") - i32::from(token == "}");
                has_lock |= names.contains(&token);
            }
            found.extend(name.filter(|_| has_lock));
        }
        is_public = token == "pub"
            || (is_public && !matches!(token, "fn" | "macro_rules" | "impl" | "{" | "}" | ";"));
    }
    found
}

/// Returns the type that an `impl` header is for: its last capitalised name outside angle brackets.
fn type_of_impl<'a>(header: &[&'a str]) -> Option<&'a str> {
    let (mut name, mut depth) = (None, 0);
    for &token in header.iter().take_while(|&&token| token != "where") {
        depth += i32::from(token == "<") - i32::from(token == ">");
        if depth == 0 && token.starts_with(char::is_uppercase) {
            name = Some(token);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(texts: &[&str]) -> Vec<SourceFile> {
        let source = |(name, text): (char, &&str)| SourceFile {
            path: name.to_string().into(),
            text: text.to_string(),
        };
        ('a'..).zip(texts).map(source).collect()
    }

    #[test]
    fn a_lock_of_any_crate_in_any_wrapper_is_found() {
        for text in [
            "static L: Mutex<()> = Mutex::new(());",
            "pub(crate) static L : std::sync::RwLock < ( ) > = RwLock::new(());",
            "static L: LazyLock<Arc<tokio::sync::Mutex<()>>> = LazyLock::new(Default::default);",
            "lazy_static! { pub static ref L: parking_lot::ReentrantMutex<()> = new(); }",
            "fn lock() -> MutexGuard<'static, ()> { static L: OnceLock<Mutex<()>> = OnceLock::new(); }",
            "static L: lock_api::Mutex<spin::Raw, ()> = new();",
            "type Serial = Mutex<()>; static L: Lazy<Serial> = new();",
        ] {
            let files = sources(&[&format!("//! A file.\r\n{text}")]);
            assert_eq!(
                Vec::from_iter(declared(&files).iter().map(ToString::to_string)),
                ["`L` (a:2)"]
            );
        }
    }

    #[test]
    fn a_lock_around_data_a_field_and_a_comment_are_none() {
        let text = r#"static A: Mutex<u32> = new(); static B: Mutex<Vec<()>> = new(); static C: Mutex<fn()> = new();
            struct S { a: &'static str, b: Mutex<()> } fn f<T: 'static>(l: &'static Mutex<()>) {}
            // static D: Mutex<()> = new();
            static E: &str = "static F: Mutex<()> = new();";"#;
        assert!(declared(&sources(&[text])).is_empty());
    }

    #[test]
    fn the_files_that_reach_a_lock_take_turns() {
        const LOCK: &str = "pub static L: Mutex<()> = new();";
        let with = |item: &str| format!("{LOCK} #[test] {item}");
        let cases: [(&[&str], &str); 11] = [
            (&[&with(""), "#[test] use a::L;", "#[test] // L", "fn other() {}"], "a b"),
            (&[LOCK, "#[test]"], "all"),
            (&[&with(""), "pub fn helper() { L.lock() }", "#[test]"], "all"),
            (&[&with(""), "static L: u8 = 0; fn f() { L }"], "a"),
            (
                &[&with("pub(crate) fn db() { L }"), "#[test] a::db()", "#[test] x.db()", "db()"],
                "a b",
            ),
            (&[&with("fn db() { L } pub fn other() {}"), "#[test] db(); other()"], "a"),
            (
                &[
                    &with("impl<T> Db<T> { pub fn new() { L } }"),
                    "#[test] Db::new()",
                    "#[test] V::new()",
                ],
                "a b",
            ),
            (&[&with("macro_rules! serial { () => { L } }"), "#[test] serial!()"], "a b"),
            (&[&with("pub fn db(key: [u8; 2]) { L }"), "#[test] db()"], "a b"),
            (
                &[
                    &with("struct H { pub f: fn(u8) } pub fn db() { L }"),
                    "#[test] db()",
                    "#[test] f()",
                ],
                "a b",
            ),
            (&["#[test] static M: Mutex<u8> = new();"], ""),
        ];
        for (texts, expected) in cases {
            let files = sources(texts);
            let has_tests =
                |path: &Path| files.iter().any(|it| it.path == path && it.text.contains("#[test]"));
            let turns = users(&files).turns(has_tests);
            let names = Vec::from_iter(turns.files.iter().map(|it| it.to_str().unwrap())).join(" ");
            assert_eq!(if turns.is_for_all { "all" } else { &names }, expected, "{texts:?}");
        }
    }
}
