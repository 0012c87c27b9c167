//! The changes to files. They keep the files' formatting, and can be undone.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package};
use toml_edit::DocumentMut;

use super::{Result, manifests};
use crate::origin::Origin;
use hwtest_runtime::sys;

pub(super) struct Edits {
    pub(super) all: Vec<Edit>,
    /// Cargo changes or makes this file as it builds.
    lock_file: (PathBuf, Option<Vec<u8>>),
}

pub(super) struct Edit {
    path: PathBuf,
    /// Absent for a new file.
    original: Option<String>,
    text: String,
    is_script: bool,
}

impl Edit {
    /// With the line ends and the byte order mark that the file had.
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

    /// Gives `None` if the script is there already.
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
                // Its folder goes too, unless other files are in it.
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

impl Edits {
    pub(super) fn plan(
        metadata: &Metadata,
        packages: &[&Package],
        origin: &Origin,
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
        self.all.iter().try_for_each(Edit::apply)
    }

    /// Applies more, after the others.
    pub(super) fn add(&mut self, edits: Vec<Edit>) -> Result<()> {
        let applied = self.all.len();
        self.all.extend(edits);
        self.all[applied..].iter().try_for_each(Edit::apply)
    }

    pub(super) fn undo(&self) -> Result<()> {
        self.all.iter().try_for_each(Edit::undo)?;
        match &self.lock_file {
            (path, Some(content)) => write(path, content),
            (path, None) if path.exists() => fs::remove_file(path).map_err(io::Error::into),
            (_, None) => Ok(()),
        }
    }
}
