//! Tests that vanish. With `harness = false`, the compiler silently drops a function under the built-in
//! `#[test]`, which is what `#[tokio::test]` and `#[test_case]` emit. Nothing of it is left in the
//! binary, so this reads the sources.

mod scan;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

pub use self::scan::{Build, scan};
use super::{Source, Tokens, cfg};
use crate::model::{self, Manifest};

/// A line for each lost test, or `None` if the sources cannot be found.
pub(crate) fn lost_tests(manifest: &Manifest) -> Option<Vec<String>> {
    let binary = &manifest.binary;
    let model::Source::Attributes { cfg } = &binary.source else { return Some(Vec::new()) };
    let cfg: Option<Vec<&str>> = cfg.as_ref().map(|cfg| cfg.iter().map(String::as_str).collect());
    let sources = super::of_binary(binary)?;
    let build = Build {
        includes: &|predicate| cfg::holds(predicate, cfg.as_deref()) == Some(true),
        has_macro_use: sources.iter().any(|it| scan::has_macro_use(&it.text)),
    };
    let (registered, called) =
        (LazyCell::new(|| places(manifest)), LazyCell::new(|| called_macros(&sources, &build)));
    let mut lost = Vec::new();
    for Source { path, text } in
        sources.iter().filter(|it| scan::may_have_suspects(&it.text, &build))
    {
        let mut suspects = scan(text, &build).suspects;
        suspects.retain(|it| {
            !registered.contains(&(&**path, it.line))
                && it.in_macro.is_none_or(|name| called.contains(name))
        });
        if !suspects.is_empty() && (*path == binary.root || !is_only_data(path, &sources)) {
            lost.extend(suspects.iter().map(|suspect| suspect.message(path)));
        }
    }
    Some(lost)
}

/// The `macro_rules!` that this build expands.
fn called_macros<'a>(sources: &'a [Source], build: &Build) -> HashSet<&'a str> {
    let mut callees: HashMap<_, Vec<_>> = HashMap::new();
    for (caller, name) in sources.iter().flat_map(|it| scan(&it.text, build).calls) {
        callees.entry(caller).or_default().push(name);
    }
    let (mut called, mut unvisited) = (HashSet::new(), vec![None]);
    while let Some(caller) = unvisited.pop() {
        let names = callees.remove(&caller).unwrap_or_default();
        unvisited.extend(names.into_iter().filter(|&name| called.insert(name)).map(Some));
    }
    called
}

/// Cargo also lists the files of `include_str!` and `include_bytes!`. Those are the ones that no `mod`,
/// `#[path]` or `include!` names.
fn is_only_data(file: &Path, sources: &[Source]) -> bool {
    let text_of = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let name = text_of(file.file_name());
    let module = text_of(if name == "mod.rs" {
        file.parent().and_then(Path::file_name)
    } else {
        file.file_stem()
    });
    let (mut is_data, mut is_code) = (false, false);
    for Source { text, .. } in sources.iter().filter(|it| it.text.contains(&module)) {
        let (mut taker, mut last) = ("", ["", ""]);
        for token in Tokens::new(text) {
            match token {
                "include" | "include_str" | "include_bytes" | "path" => taker = token,
                ";" => is_code |= last[0] == "mod" && last[1].trim_start_matches("r#") == module,
                _ if token.trim_matches(['"', '#']).rsplit(['/', '"']).next() == Some(&name) => {
                    is_data |= taker.starts_with("include_");
                    is_code |= matches!(taker, "include" | "path");
                }
                _ => {}
            }
            last = [last[1], token];
        }
    }
    is_data && !is_code
}

fn places(manifest: &Manifest) -> HashSet<(&Path, usize)> {
    manifest
        .tests
        .iter()
        .map(|test| (Path::new(&*test.place.file), test.place.line as usize))
        .collect()
}
