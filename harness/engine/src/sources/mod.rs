//! What only a binary's sources tell: the tests that the compiler has dropped, and the static locks. Cargo lists the
//! sources in a `.d` file beside the binary.

pub mod cfg;
pub mod lost;
pub mod static_locks;
mod tokens;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::tokens::Tokens;
use crate::model::{Binary, LockUsers};

pub struct Source {
    /// As the compiler names it, which is relative to the workspace.
    pub path: PathBuf,
    pub text: String,
}

/// The Rust files of a binary whose crate has the root file `root`, and whose package is in `directory`. Gives `None`
/// if they cannot be found.
pub fn read(program: &Path, root: &Path, directory: &Path) -> Option<Vec<Source>> {
    let listing = fs::read_to_string(program.with_extension("d")).ok()?;
    let workspace = directory.ancestors().find(|workspace| workspace.join(root).exists())?;
    let read = |path: PathBuf| {
        Some(Source { text: fs::read_to_string(workspace.join(&path)).ok()?, path })
    };
    Some(listed(&listing).filter_map(read).collect())
}

pub(crate) fn lock_users(binary: &Binary) -> Option<LockUsers> {
    match &binary.archived {
        Some(archived) => Some(archived.findings.as_ref()?.lock_users.clone()),
        None => Some(static_locks::users(&of_binary(binary)?)),
    }
}

fn of_binary(binary: &Binary) -> Option<Vec<Source>> {
    read(&binary.program, &binary.root, binary.directory.as_ref()?)
}

/// The listing is a Makefile, in which each source has a rule of its own.
fn listed(listing: &str) -> impl Iterator<Item = PathBuf> {
    let rules = listing.lines().filter_map(|line| line.strip_suffix(':'));
    rules.filter(|path| path.ends_with(".rs")).map(|path| path.replace("\\ ", " ").into())
}
