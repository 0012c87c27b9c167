//! Applies and undoes the file changes of `cargo hwtest init`. The files keep their formatting.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package};
use toml_edit::DocumentMut;

use super::{Result, manifests};
use crate::origin::CrateSource;
use hwtest_runtime::sys;

/// All file changes of one `init`.
pub(super) struct FileEdits {
    pub(super) all: Vec<FileEdit>,
    /// The path and original content of `Cargo.lock`. Cargo changes or creates that file as it
    /// builds, so `undo` must restore it too.
    lock_file: (PathBuf, Option<Vec<u8>>),
}

/// The new content of one file, and the old content to restore.
pub(super) struct FileEdit {
    path: PathBuf,
    /// `None` for a new file.
    original: Option<String>,
    text: String,
    is_script: bool,
}

impl FileEdit {
    /// Creates an edit that writes a TOML document, with the line endings and the byte order mark
    /// of the original file.
    pub(super) fn of_document(
        path: PathBuf,
        original: Option<String>,
        document: &DocumentMut,
    ) -> Self {
        let old = original.as_deref().unwrap_or_default();
        let mark = if old.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let end = if old.contains("\r\n") { "\r\n" } else { "\n" };
        let text = mark.to_owned() + &document.to_string().replace("\r\n", "\n").replace('\n', end);
        Self { path, original, text, is_script: false }
    }

    /// Creates an edit that writes an executable script. Returns `None` if the script is up to
    /// date.
    pub(super) fn of_script(path: PathBuf, text: String) -> Result<Option<Self>> {
        let original = if path.exists() { Some(read(&path)?) } else { None };
        let is_there = original.as_ref() == Some(&text) && sys::is_executable(&path);
        Ok((!is_there).then_some(Self { path, original, text, is_script: true }))
    }

    fn apply(&self) -> Result<()> {
        self.path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        write(&self.path, self.text.as_bytes())?;
        if self.is_script {
            sys::make_executable(&self.path)?;
        }
        Ok(())
    }

    fn undo(&self) -> Result<()> {
        match &self.original {
            Some(original) if read(&self.path)? != *original => {
                write(&self.path, original.as_bytes())?
            }
            None if self.path.exists() => {
                fs::remove_file(&self.path)?;
                // Remove the file's directory too. That fails harmlessly if other files are in it.
                let _ = self.path.parent().map(fs::remove_dir);
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    Ok(fs::write(path, content)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

impl FileEdits {
    pub(super) fn plan(
        metadata: &Metadata,
        packages: &[&Package],
        origin: &CrateSource,
        is_thin: bool,
    ) -> Result<Self> {
        let root = metadata.workspace_root.as_std_path();
        let all = manifests::edit(metadata, packages, origin, is_thin)?;
        let lock_file = root.join("Cargo.lock");
        let locked = match fs::read(&lock_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            content => Some(content?),
        };
        Ok(Self { all, lock_file: (lock_file, locked) })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().map(|edit| &*edit.path)
    }

    pub(super) fn apply(&self) -> Result<()> {
        self.all.iter().try_for_each(FileEdit::apply)
    }

    /// Applies more edits right away, and records them for `undo`.
    pub(super) fn add(&mut self, edits: Vec<FileEdit>) -> Result<()> {
        let applied = self.all.len();
        self.all.extend(edits);
        self.all[applied..].iter().try_for_each(FileEdit::apply)
    }

    pub(super) fn undo(&self) -> Result<()> {
        self.all.iter().try_for_each(FileEdit::undo)?;
        match &self.lock_file {
            (path, Some(content)) => write(path, content),
            (path, None) if path.exists() => fs::remove_file(path).map_err(io::Error::into),
            (_, None) => Ok(()),
        }
    }
}
