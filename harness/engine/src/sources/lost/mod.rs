//! Finds lost tests. With `harness = false`, the compiler silently drops any function that has the
//! built-in `#[test]`, which is what `#[tokio::test]` and `#[test_case]` expand to. Such a test
//! leaves no trace in the binary, so this module reads the sources.

mod scan;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

pub use self::scan::{BuildSettings, scan};
use super::cfg::Cfg;
use super::{SourceFile, Tokens};
use crate::model::{self, LostTestSuspect, Manifest};

/// Returns a message for each lost test, or `None` if the sources cannot be found.
pub(crate) fn lost_tests(manifest: &Manifest) -> Option<Vec<String>> {
    let binary = &manifest.binary;
    let model::TestSource::Attributes { cfg } = &binary.source else { return Some(Vec::new()) };
    let suspects = match &binary.archived {
        Some(archived) => archived.findings.as_ref()?.suspects.clone(),
        None => {
            suspects(&super::of_binary(binary)?, &binary.root, &Cfg::of_this_platform(cfg.clone()))
        }
    };
    let registered = LazyCell::new(|| places(manifest));
    let lost = suspects.into_iter().filter(|it| !registered.contains(&(&*it.file, it.line)));
    Some(lost.map(|suspect| suspect.message).collect())
}

/// Finds the functions that may be lost tests, in a crate with `harness = false` whose root file is
/// `root`.
pub fn suspects(sources: &[SourceFile], root: &Path, cfg: &Cfg) -> Vec<LostTestSuspect> {
    let build = BuildSettings {
        includes: &|predicate| cfg.holds(predicate) == Some(true),
        has_macro_use: sources.iter().any(|it| scan::has_macro_use(&it.text)),
    };
    let (called, mut all) = (LazyCell::new(|| called_macros(sources, &build)), Vec::new());
    for SourceFile { path, text } in
        sources.iter().filter(|it| scan::may_have_suspects(&it.text, &build))
    {
        let mut found = scan(text, &build).suspects;
        found.retain(|it| it.in_macro.is_none_or(|name| called.contains(name)));
        if !found.is_empty() && (path == root || !is_only_data(path, sources)) {
            all.extend(found.iter().map(|it| LostTestSuspect {
                file: path.clone(),
                line: it.line,
                message: it.message(path),
            }));
        }
    }
    all
}

/// Returns the names of the macros that this build calls, directly or through other macros.
fn called_macros<'a>(sources: &'a [SourceFile], build: &BuildSettings) -> HashSet<&'a str> {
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

/// Returns whether `file` is only used through `include_str!` or `include_bytes!`, and not by a
/// `mod`, `#[path]` or `include!`. Cargo lists such data files among the sources too.
fn is_only_data(file: &Path, sources: &[SourceFile]) -> bool {
    let text_of = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let name = text_of(file.file_name());
    let module = text_of(if name == "mod.rs" {
        file.parent().and_then(Path::file_name)
    } else {
        file.file_stem()
    });
    let (mut is_data, mut is_code) = (false, false);
    for SourceFile { text, .. } in sources.iter().filter(|it| it.text.contains(&module)) {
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

/// Returns the file and line of every registered test.
fn places(manifest: &Manifest) -> HashSet<(&Path, usize)> {
    manifest
        .tests
        .iter()
        .map(|test| (Path::new(&*test.place.file), test.place.line as usize))
        .collect()
}
