//! Collects the files on the build machine that go into an archive.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

use super::Result;
use super::layout::normalize;
use hwtest_engine::model::Quoted;

/// The files to copy into the archive, by their paths on the build machine.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) files: BTreeSet<PathBuf>,
    /// The Rust toolchain's dynamic libraries. A library is copied only if its file name appears in
    /// one of `files`.
    pub(super) toolchain: BTreeSet<PathBuf>,
    /// The `hwtest.local.toml` files that apply on the build machine. They are not copied, only
    /// listed in a note.
    pub(super) local_configs: BTreeSet<PathBuf>,
}

pub(super) fn is_dynamic_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".so", ".dylib", ".dll"].iter().any(|end| name.ends_with(end)) || name.contains(".so.")
}

/// Whether the file name ends in rustc's hash of 16 hex digits. That marks a Rust library, such as
/// a procedural macro or the standard library.
fn has_rustc_hash(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once('-')
        .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

/// Lists the files directly in `directory`. A missing directory counts as empty, since a library
/// search path may name one.
fn files_in(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_file())
}

impl Contents {
    pub(super) fn add(&mut self, file: impl AsRef<Path>) {
        self.files.insert(normalize(file.as_ref()));
    }

    /// Adds the dynamic libraries that build scripts have put into `directory`.
    pub(super) fn add_libraries(&mut self, directory: &Path) {
        let libraries = files_in(directory).filter(|path| is_dynamic_library(path));
        libraries.filter(|path| !has_rustc_hash(path)).for_each(|path| self.add(path));
    }

    /// Remembers the Rust toolchain's dynamic libraries in `directory`, in case a test needs them.
    pub(super) fn note_toolchain(&mut self, directory: &Path) {
        let libraries = files_in(directory).filter(|path| is_dynamic_library(path));
        self.toolchain.extend(libraries.filter(|path| has_rustc_hash(path)));
    }

    /// Adds the files that a build script has left directly in `directory`, except for object files
    /// and static libraries.
    pub(super) fn add_build_outputs(&mut self, directory: &Path) {
        let is_for_the_linker = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| ["o", "obj", "a", "lib", "rlib"].iter().any(|it| end == *it))
        };
        files_in(directory).filter(|path| !is_for_the_linker(path)).for_each(|path| self.add(path));
    }

    /// Adds the files that a pattern of `[archive] data` matches.
    ///
    /// Leaves out the paths in `skipped`, and hidden files that the pattern does not name, since
    /// `.git` and `.env` hold secrets.
    pub(super) fn add_data(&mut self, data: &Quoted, skipped: &[PathBuf]) -> Result<()> {
        let Quoted { text, place } = data;
        let refuse = |problem: &dyn std::fmt::Display| format!("{place}: in `{text}`: {problem}");
        if Path::new(&**text).has_root() {
            return Err(refuse(&"the path must be relative, as the archive will move").into());
        }
        let directory = Path::new(&*place.file).parent().unwrap_or(".".as_ref());
        let pattern = format!("{}/{text}", Pattern::escape(&directory.to_string_lossy()));
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            (entry.depth() == 0 || !name.starts_with('.'))
                && name != "hwtest.local.toml"
                && !skipped.contains(&normalize(entry.path()))
        };
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let mut files = Vec::new();
        for found in glob::glob_with(&pattern, options).map_err(|error| refuse(&error.msg))? {
            let walk = WalkDir::new(found.map_err(|error| refuse(&error))?).follow_links(true);
            for entry in walk.into_iter().filter_entry(is_wanted) {
                let entry = entry.map_err(|error| refuse(&error))?;
                files.extend(entry.file_type().is_file().then(|| entry.into_path()));
            }
        }
        if files.is_empty() {
            return Err(refuse(
                &"it matches no file; hidden files and build directories are left out",
            )
            .into());
        }
        files.into_iter().for_each(|file| self.add(file));
        Ok(())
    }
}
