//! Scans a binary's source files for what the binary itself cannot reveal: tests that the compiler
//! dropped, and static locks. Cargo lists the sources in a `.d` file beside the binary.

pub mod cfg;
pub mod lost;
pub mod static_locks;
mod tokens;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::tokens::Tokens;
use crate::model::{Binary, LockUsers};

/// One Rust source file.
pub struct SourceFile {
    /// The path as the compiler gives it, which is relative to the workspace.
    pub path: PathBuf,
    pub text: String,
}

/// Reads the Rust source files of the binary `program`. `root` is its crate's root file, and
/// `directory` is its package's directory. Returns `None` if the sources cannot be found.
pub fn read(program: &Path, root: &Path, directory: &Path) -> Option<Vec<SourceFile>> {
    let listing = fs::read_to_string(program.with_extension("d")).ok()?;
    let workspace = directory.ancestors().find(|workspace| workspace.join(root).exists())?;
    let read = |path: PathBuf| {
        Some(SourceFile { text: fs::read_to_string(workspace.join(&path)).ok()?, path })
    };
    Some(listed(&listing).filter_map(read).collect())
}

/// Returns the binary's static locks and the files that use them, or `None` if the sources cannot
/// be found.
pub(crate) fn lock_users(binary: &Binary) -> Option<LockUsers> {
    match &binary.archived {
        Some(archived) => Some(archived.findings.as_ref()?.lock_users.clone()),
        None => Some(static_locks::users(&of_binary(binary)?)),
    }
}

fn of_binary(binary: &Binary) -> Option<Vec<SourceFile>> {
    read(&binary.program, &binary.root, binary.directory.as_ref()?)
}

/// Returns the Rust files in a `.d` file, which is a Makefile with an empty rule for each source.
fn listed(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing.lines().filter_map(|line| line.strip_suffix(':'));
    rules.filter(|path| path.ends_with(".rs")).map(|path| path.replace("\\ ", " ").into())
}
