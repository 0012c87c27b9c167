//! The changes to manifests and other files. They keep the files' formatting, and can be undone.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use super::Result;
use super::origin::{Crate, HWTEST, LIBTEST, Origin, SERIAL_TEST};
use crate::sys;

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

struct Manifest {
    path: PathBuf,
    original: String,
    document: DocumentMut,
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
    ) -> Result<Self> {
        let root = metadata.workspace_root.as_std_path();
        let shared = Manifest::open(root.join("Cargo.toml"))?;
        let shared = shared
            .document
            .get("workspace")
            .and_then(|it| entry_for(HWTEST, it.get("dependencies")?));
        let origin =
            shared.and_then(|entry| Origin::of_entry(entry, root)).unwrap_or(origin.clone());
        let mut all = Vec::new();
        for package in packages {
            let mut manifest = Manifest::open(package.manifest_path.clone().into())?;
            if manifest.add_dependencies(package, &origin)? {
                all.push(Edit::of_document(
                    manifest.path,
                    Some(manifest.original),
                    &manifest.document,
                ));
            }
        }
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

    pub(super) fn undo(&self) -> Result<()> {
        self.all.iter().try_for_each(Edit::undo)?;
        match &self.lock_file {
            (path, Some(content)) => write(path, content),
            (path, None) if path.exists() => fs::remove_file(path).map_err(io::Error::into),
            (_, None) => Ok(()),
        }
    }
}

/// The entry for one of our crates in a table of dependencies, under whatever name.
fn entry_for(ours: Crate, table: &Item) -> Option<&Item> {
    let is_it = |&(name, entry): &(&str, &Item)| {
        entry.get("package").and_then(Item::as_str).unwrap_or(name) == ours.name
    };
    table.as_table_like()?.iter().find(is_it).map(|(_, entry)| entry)
}

impl Manifest {
    fn open(path: PathBuf) -> Result<Self> {
        let original = read(&path)?;
        Ok(Self { document: original.parse()?, path, original })
    }

    /// Says whether it has changed anything.
    fn add_dependencies(&mut self, package: &Package, origin: &Origin) -> Result<bool> {
        let directory = self.path.parent().expect("a manifest is in a directory");
        let mut tables = ["dev-dependencies", "dependencies"]
            .into_iter()
            .filter_map(|name| self.document.get(name));
        let own = tables.find_map(|table| Origin::of_entry(entry_for(HWTEST, table)?, directory));
        let origin = own.as_ref().unwrap_or(origin);
        let find = |name: &str| {
            let is_it = |it: &&Dependency| {
                it.name == name && it.kind != DependencyKind::Build && it.target.is_none()
            };
            package.dependencies.iter().find(is_it)
        };

        let table = self.document.entry("dev-dependencies").or_insert(Table::new().into());
        let table = table.as_table_like_mut().ok_or("`dev-dependencies` is not a table")?;
        let mut has_changed = false;
        for ours in [HWTEST, LIBTEST].into_iter().filter(|ours| find(ours.name).is_none()) {
            let keys = origin.keys(ours, directory);
            let version =
                keys.get("version").filter(|_| keys.len() == 1).and_then(|it| it.as_str());
            table.insert(ours.name, version.map_or(value(keys.clone()), value));
            has_changed = true;
        }
        let is_serial_test = |it: &&Dependency| it.name == "serial_test" && is_replaceable(it);
        for original in package.dependencies.iter().filter(is_serial_test) {
            let source = origin.keys(SERIAL_TEST, directory);
            if let Some(table) = dev_dependencies_with(&mut self.document, original) {
                replace_serial_test(table, original, source);
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}

/// Our macros name `serial_test`, and only tests may depend on them.
pub(super) fn is_replaceable(serial_test: &Dependency) -> bool {
    serial_test.kind == DependencyKind::Development && serial_test.rename.is_none()
}

fn dev_dependencies_with<'a>(
    document: &'a mut DocumentMut,
    dependency: &Dependency,
) -> Option<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    if let Some(platform) = &dependency.target {
        let mut targets = table.get_mut("target")?.as_table_like_mut()?.iter_mut();
        let (_, own) = targets.find(|(key, _)| key.parse().ok().as_ref() == Some(platform))?;
        table = own.as_table_like_mut()?;
    }
    table.get_mut("dev-dependencies")?.as_table_like_mut()
}

fn replace_serial_test(table: &mut dyn TableLike, original: &Dependency, source: InlineTable) {
    let mut keys = InlineTable::from_iter([("package", SERIAL_TEST.name)]);
    keys.extend(source);
    if !original.uses_default_features {
        keys.insert("default-features", false.into());
    }
    if !original.features.is_empty() {
        keys.insert("features", Array::from_iter(&original.features).into());
    }
    if let Some((mut key, entry)) = table.get_key_value_mut("serial_test") {
        // The comments around the line stay.
        match entry.as_value() {
            Some(old) => *keys.decor_mut() = old.decor().clone(),
            None => key.fmt(),
        }
        *entry = Item::Value(keys.into());
    }
}
