//! Tests that vanish. With `harness = false`, the compiler silently drops a function under the built-in
//! `#[test]`, which is what `#[tokio::test]` and `#[test_case]` emit. Nothing of it is left in the
//! binary, so this reads the sources that cargo lists beside it.

pub mod cfg;
mod scan;
mod tokens;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub use self::scan::{Build, scan};
pub use self::tokens::Tokens;
use crate::model::{Binary, Manifest, Source};

/// Reads the sources while the tests run.
pub(crate) struct Search {
    thread: Option<JoinHandle<Vec<String>>>,
    denied: bool,
}

pub(crate) enum Findings {
    Warnings(Vec<String>),
    Errors(Vec<String>),
}

impl Search {
    /// With `denied`, a lost test fails the run.
    pub(crate) fn start(manifests: Vec<Arc<Manifest>>, wanted: bool, denied: bool) -> Self {
        let unread = "`--deny lost` needs the sources, and cargo's .d file beside the binary";
        let of = move |manifest: &Arc<Manifest>| {
            let program = manifest.binary.program.display();
            lost_tests(manifest)
                .unwrap_or_else(|| Vec::from_iter(denied.then(|| format!("{unread} {program}"))))
        };
        let start =
            || thread::Builder::new().spawn(move || manifests.iter().flat_map(of).collect()).ok();
        Self { thread: (wanted || denied).then(start).flatten(), denied }
    }

    pub(crate) fn finish(self) -> Findings {
        let lost = self.thread.and_then(|thread| thread.join().ok());
        if !self.denied {
            return Findings::Warnings(lost.unwrap_or_default());
        }
        Findings::Errors(
            lost.unwrap_or_else(|| vec!["the search for lost tests has failed".into()]),
        )
    }
}

/// A line for each, or `None` if the sources cannot be found.
fn lost_tests(manifest: &Manifest) -> Option<Vec<String>> {
    let Binary { directory, root: root_file, source, program, .. } = &manifest.binary;
    let Source::Attributes { cfg } = source else { return Some(Vec::new()) };
    let cfg: Option<Vec<&str>> = cfg.as_ref().map(|cfg| cfg.iter().map(String::as_str).collect());
    let listing = fs::read_to_string(program.with_extension("d")).ok()?;
    // The paths are relative to the workspace, which is at or above the package.
    let root = directory.as_ref()?.ancestors().find(|root| root.join(root_file).exists())?;
    let read = |file: PathBuf| Some((fs::read_to_string(root.join(&file)).ok()?, file));
    let sources: Vec<_> = sources(&listing).filter_map(read).collect();
    let build = Build {
        includes: &|predicate| cfg::holds(predicate, cfg.as_deref()) == Some(true),
        has_macro_use: sources.iter().any(|(text, _)| scan::has_macro_use(text)),
    };
    let (registered, called) =
        (LazyCell::new(|| places(manifest)), LazyCell::new(|| called_macros(&sources, &build)));
    let mut lost = Vec::new();
    for (text, file) in sources.iter().filter(|(text, _)| scan::may_have_suspects(text, &build)) {
        let mut suspects = scan(text, &build).suspects;
        suspects.retain(|it| {
            !registered.contains(&(&**file, it.line))
                && it.in_macro.is_none_or(|name| called.contains(name))
        });
        if !suspects.is_empty() && (file == root_file || !is_only_data(file, &sources)) {
            lost.extend(suspects.iter().map(|suspect| suspect.warning(file)));
        }
    }
    Some(lost)
}

/// The `macro_rules!` that this build expands.
fn called_macros<'a>(sources: &'a [(String, PathBuf)], build: &Build) -> HashSet<&'a str> {
    let mut callees: HashMap<_, Vec<_>> = HashMap::new();
    for (caller, name) in sources.iter().flat_map(|(text, _)| scan(text, build).calls) {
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
fn is_only_data(file: &Path, sources: &[(String, PathBuf)]) -> bool {
    let text_of = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let name = text_of(file.file_name());
    let module = text_of(if name == "mod.rs" {
        file.parent().and_then(Path::file_name)
    } else {
        file.file_stem()
    });
    let (mut is_data, mut is_code) = (false, false);
    for (text, _) in sources.iter().filter(|(text, _)| text.contains(&module)) {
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

/// A Makefile from rustc, in which each source has a rule of its own.
fn sources(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|path| path.ends_with(".rs"));
    rules.map(|path| path.replace("\\ ", " ").into())
}
