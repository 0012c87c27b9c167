//! Installs a wrapper script around rustdoc, which removes hwtest's flags before the doctests can
//! reject them.
//!
//! No method works on every system. The script is for a POSIX shell, but its file name and first
//! lines let Windows run it too, so that `cargo doc` works for every contributor.

use std::path::Path;

use toml_edit::{DocumentMut, Table, value};

use super::Result;
use super::edits::{FileEdit, read};
use hwtest_engine::options::{Refused, refused_by_libtest};
use hwtest_runtime::sys;

/// The script's path, relative to the workspace root.
const SCRIPT: &str = ".cargo/hwtest-rustdoc.cmd";

const WITHOUT_SCRIPT: &str =
    "rustdoc refuses hwtest's flags; use `cargo test --tests`, or the HWTEST_* variables";

/// Returns the script's text, with the flags to remove filled in.
fn script() -> String {
    // The script matches these `case` patterns against `1:WORD` under `-Z unstable-options`, and
    // against `:WORD` otherwise.
    let pattern = |Refused { flag, takes_value, is_unstable }| {
        (format!("{}:{flag}", if is_unstable { "" } else { "*" }), takes_value)
    };
    let flags = Vec::from_iter(refused_by_libtest().into_iter().map(pattern));
    let with_value =
        flags.iter().filter(|(_, takes_value)| *takes_value).map(|(flag, _)| flag.clone());
    let alone = flags
        .iter()
        .map(|(flag, takes_value)| format!("{flag}{}", if *takes_value { "=*" } else { "" }));
    let patterns = |all: Vec<String>| {
        Vec::from_iter(all.chunks(4).map(|line| line.join(" | "))).join(" | \\\n        ")
    };
    include_str!("hwtest-rustdoc.sh")
        .replace("@WITH_VALUE@", &patterns(with_value.collect()))
        .replace("@ALONE@", &patterns(alone.collect()))
}

/// Returns the edits that install the script, and a note for the user on what they do or why there
/// are none.
pub(super) fn plan(root: &Path, is_wanted: bool) -> Result<(Vec<FileEdit>, String)> {
    if !is_wanted || !sys::HAS_POSIX_SHELL {
        return Ok((Vec::new(), WITHOUT_SCRIPT.into()));
    }
    // If both files exist, cargo reads `config` and not `config.toml`.
    let path = Some(root.join(".cargo/config"))
        .filter(|it| it.is_file())
        .unwrap_or(root.join(".cargo/config.toml"));
    let original = if path.exists() { Some(read(&path)?) } else { None };
    let parsed = original.as_deref().unwrap_or_default().parse::<DocumentMut>();
    let mut config = parsed.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let build = config.entry("build").or_insert(Table::new().into()).as_table_like_mut();
    let build = build.ok_or_else(|| format!("`build` in {} is not a table", path.display()))?;
    let mut edits = Vec::new();
    match build.get("rustdoc").map(|rustdoc| rustdoc.as_str()) {
        Some(Some(SCRIPT)) => {}
        Some(_) => {
            return Ok((
                edits,
                format!("{} has its own `build.rustdoc`, so {WITHOUT_SCRIPT}", path.display()),
            ));
        }
        None => {
            build.insert("rustdoc", value(SCRIPT));
            edits.push(FileEdit::of_document(path, original, &config));
        }
    }
    edits.extend(FileEdit::of_script(root.join(SCRIPT), script())?);
    let note = format!(
        "doctests refuse hwtest's flags, so the script {SCRIPT} now filters them out; commit it, or pass `--keep-rustdoc` to do without. \
         On Windows the script filters nothing, so use hwtest's flags with `cargo test --tests` there"
    );
    Ok((edits, note))
}
