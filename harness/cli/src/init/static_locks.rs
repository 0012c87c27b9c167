//! Records in `hwtest.toml` which tests rely on a static lock, such as a `static` mutex. Those
//! tests then run one at a time even where a run cannot scan the sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hwtest_engine::model::Turns;
use hwtest_engine::options::{Config, Roots};
use hwtest_engine::sources::{self, static_locks};
use hwtest_runtime::json;
use serde::Deserialize;
use toml_edit::{Array, DocumentMut, Item, table, value};

use super::edits::{FileEdit, read};
use super::lists::cargo_test;
use super::targets::TestTarget;
use super::{Options, Result};

/// The fields that we need from a JSON line, which is either a cargo message or a test in the
/// output of `--list`.
#[derive(Deserialize)]
struct ListingLine {
    executable: Option<PathBuf>,
    source_path: Option<PathBuf>,
}

/// Returns the edits that add `[static-locks]` entries for `targets`, which must be on hwtest. Each
/// entry goes into the `hwtest.toml` that its target reads, or else into a new file in `workspace`.
pub(super) fn plan(
    targets: &[&TestTarget],
    workspace: &Path,
    options: &Options,
) -> Result<Vec<FileEdit>> {
    let mut entries = BTreeMap::<PathBuf, Vec<(&str, PathBuf)>>::new();
    for target in targets {
        let package = target.package.manifest_path.parent().map(AsRef::as_ref);
        let config = Config::load(Roots::find(None, package), &[])?;
        let root = target.cargo_target.src_path.as_std_path();
        let root = root.strip_prefix(workspace).unwrap_or(root);
        let known = config.static_locks.turns(root);
        if !config.static_locks.are_searched_for() || known.is_for_all {
            continue;
        }
        let found = find(target, root, workspace, options)?.unwrap_or_default();
        let files = found.files.difference(&known.files).map(|file| ("files", file.clone()));
        for entry in files.chain(found.is_for_all.then(|| ("targets", root.into()))) {
            let path = config.path().map_or(workspace.join("hwtest.toml"), Into::into);
            entries.entry(path).or_default().push(entry);
        }
    }
    entries.into_iter().map(|(path, entries)| edit(path, &entries)).collect()
}

/// Builds the target and scans its sources for tests that rely on a static lock. `root` is the
/// target's crate root file.
fn find(
    target: &TestTarget,
    root: &Path,
    workspace: &Path,
    options: &Options,
) -> Result<Option<Turns>> {
    let arguments = ["--message-format=json-render-diagnostics", "--", "--list", "--format=json"];
    let printed = cargo_test(target, options, &arguments)
        .map_err(|error| format!("cannot list the tests of {target}: {error}"))?
        .unwrap_or_default();
    let lines =
        Vec::from_iter(printed.lines().filter_map(|line| json::parse::<ListingLine>(line).ok()));
    // Cargo also builds the package's programs, so pick the executable whose sources include this
    // target's crate root.
    let programs = lines.iter().flat_map(|line| &line.executable);
    let mut all = programs.rev().filter_map(|program| sources::read(program, root, workspace));
    let has_tests = |file: &Path| lines.iter().any(|it| it.source_path.as_deref() == Some(file));
    Ok(all
        .find(|sources| sources.iter().any(|source| source.path == root))
        .map(|sources| static_locks::users(&sources).turns(has_tests)))
}

fn edit(path: PathBuf, entries: &[(&str, PathBuf)]) -> Result<FileEdit> {
    let original = path.exists().then(|| read(&path)).transpose()?;
    let mut document: DocumentMut = original.as_deref().unwrap_or_default().parse()?;
    let section = document.entry("static-locks").or_insert_with(table);
    for (key, file) in entries {
        let list: &mut Item = section[key].or_insert(value(Array::new()));
        let list = list
            .as_array_mut()
            .ok_or("`files` and `targets` under `[static-locks]` in hwtest.toml must be lists")?;
        let file = file.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        if list.iter().all(|known| known.as_str() != Some(&file)) {
            list.push(file);
        }
    }
    Ok(FileEdit::of_document(path, original, &document))
}
