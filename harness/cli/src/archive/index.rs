//! `archive.json`. Only the engine of the same archive reads it, so its form may change with each release.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::run::identify::CrateRoot;
use crate::run::proxy::Absence;
use hwtest_engine::model::Findings;
use hwtest_engine::text::{count, some_of};
use hwtest_runtime::json;

pub(super) const NAME: &str = "archive.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    pub(super) targets: Vec<Entry>,
    /// The name that cargo has taken before its `--`.
    pub(super) filter: Option<String>,
    pub(super) is_whole_workspace: bool,
    /// The builder's `hwtest.local.toml` files, which are one person's and stay there.
    pub(super) local_configs: Vec<String>,
    pub(super) files: BTreeMap<Inside, Stamp>,
}

/// One target that cargo would run.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) package: Option<String>,
    pub(super) selector: Vec<String>,
    /// The words that run it on the builder.
    pub(super) command: Vec<String>,
    pub(super) root: Option<CrateRoot>,
    pub(super) program: Inside,
    pub(super) absence: Option<Absence>,
    pub(super) runner: Vec<Template>,
    /// Its package's.
    pub(super) directory: Inside,
    pub(super) variables: BTreeMap<String, Variable>,
    /// The names of the variables that were left out, as secrets.
    pub(super) withheld: BTreeSet<String>,
    pub(super) library_path: Vec<Inside>,
    pub(super) config: Option<Inside>,
    pub(super) findings: Option<Findings>,
    /// The builder's path of each program that it names through `env!`, and the archive's copy.
    pub(super) compiled_in: Vec<(String, Inside)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Variable {
    pub(super) value: Template,
    /// Whether it beats the caller's own.
    pub(super) is_forced: bool,
}

/// A path within the archive, with `/` between its parts on every system.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Inside(pub(super) String);

impl Inside {
    pub(super) fn under(&self, archive: &Path) -> PathBuf {
        self.0.split('/').fold(archive.to_owned(), |path, part| path.join(part))
    }
}

/// A text in pieces, between which the archive's own path goes.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Template(pub(super) Vec<String>);

impl Template {
    pub(super) fn under(&self, archive: &Path) -> String {
        self.0.join(&archive.to_string_lossy())
    }
}

/// Tells a file from one that was cut, damaged or replaced. It is no guard against an attacker.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) size: u64,
    crc32: u32,
    pub(super) is_executable: bool,
}

impl Stamp {
    /// Reads the file, and shows each piece of it to `look`.
    pub(super) fn of(path: &Path, mut look: impl FnMut(&[u8])) -> io::Result<Self> {
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 256 << 10]);
        let (mut size, mut hasher) = (0, crc32fast::Hasher::new());
        while let length @ 1.. = file.read(&mut buffer)? {
            size += length as u64;
            hasher.update(&buffer[..length]);
            look(&buffer[..length]);
        }
        let is_executable = hwtest_runtime::sys::is_executable(path);
        Ok(Self { size, crc32: hasher.finalize(), is_executable })
    }

    pub(super) fn has_content_of(self, other: Self) -> bool {
        (self.size, self.crc32) == (other.size, other.crc32)
    }
}

/// The index cannot list itself, so it has a checksum of its own.
#[derive(Serialize, Deserialize)]
struct Sealed<I> {
    crc32: u32,
    index: I,
}

impl Index {
    fn crc32(&self) -> io::Result<u32> {
        Ok(crc32fast::hash(json::text(self)?.as_bytes()))
    }

    pub(super) fn write(&self, archive: &Path) -> io::Result<()> {
        fs::write(
            archive.join(NAME),
            json::indented(&Sealed { crc32: self.crc32()?, index: self }, 3)?,
        )
    }

    pub(super) fn read(archive: &Path) -> io::Result<Self> {
        let Sealed::<Self> { crc32, index } = json::read(archive.join(NAME))?;
        match index.crc32()? == crc32 {
            true => Ok(index),
            false => Err(io::Error::other("it has changed since the archive was made")),
        }
    }

    /// The tests that the archive lacks. Each run has them as skips.
    pub(super) fn left_behind(&self) -> impl Iterator<Item = String> {
        self.targets.iter().filter_map(|entry| match &entry.absence {
            Some(Absence::LeftBehind(why)) => Some(format!("{} will be a skip: {why}", entry.id)),
            _ => None,
        })
    }

    /// In what else a run of the archive differs from one on the builder.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let withheld = BTreeSet::from_iter(self.targets.iter().flat_map(|it| &it.withheld));
        let with_paths = self.targets.iter().filter(|it| !it.compiled_in.is_empty());
        let note = |names: Vec<&String>, noun, text: &dyn Fn(String, String) -> String| {
            (!names.is_empty()).then(|| text(count(names.len(), noun), some_of(&names)))
        };
        let notes = [
            note(Vec::from_iter(withheld), "secret", &|count, names| {
                format!("the archive lacks {count}, which its caller must set: {names}")
            }),
            note(self.local_configs.iter().collect(), "personal file", &|count, names| {
                format!("the archive lacks {count}: {names}")
            }),
            note(with_paths.map(|it| &it.id).collect(), "target", &|count, names| {
                format!(
                    "`env!(\"CARGO_BIN_EXE_..\")` leads to the builder's programs, and `hwtest::program(\"..\")` to the \
                     archive's; the first is in {count}: {names}"
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}
