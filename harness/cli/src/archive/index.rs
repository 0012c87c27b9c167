//! The format of `archive.json`. Only the `run` of the same archive reads that file, so the format
//! may change with each release.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::run::identify::CrateRoot;
use crate::run::proxy::Absence;
use hwtest_engine::model::SourceFindings;
use hwtest_engine::text::{count, some_of};
use hwtest_runtime::json;

pub(super) const NAME: &str = "archive.json";

/// The content of `archive.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct ArchiveIndex {
    pub(super) targets: Vec<ArchivedTarget>,
    /// The test name filter that was among cargo's arguments, before the `--`.
    pub(super) filter: Option<String>,
    pub(super) is_whole_workspace: bool,
    /// The build machine's `hwtest.local.toml` files. They are personal, so they are not archived.
    pub(super) local_configs: Vec<String>,
    pub(super) files: BTreeMap<ArchivePath, Fingerprint>,
}

/// One target that cargo would run.
#[derive(Serialize, Deserialize)]
pub(super) struct ArchivedTarget {
    pub(super) id: String,
    pub(super) package: Option<String>,
    /// Cargo's flags that select the target, such as `--test NAME`.
    pub(super) selector: Vec<String>,
    /// The command that runs the target on the build machine.
    pub(super) command: Vec<String>,
    pub(super) root: Option<CrateRoot>,
    pub(super) program: ArchivePath,
    /// Set if the archive has no program for this target.
    pub(super) absence: Option<Absence>,
    pub(super) runner: Vec<PathTemplate>,
    /// The directory of the target's package, in which its tests run.
    pub(super) directory: ArchivePath,
    pub(super) variables: BTreeMap<String, Variable>,
    /// The names of the environment variables that were left out because they look secret.
    pub(super) withheld: BTreeSet<String>,
    pub(super) library_path: Vec<ArchivePath>,
    pub(super) config: Option<ArchivePath>,
    /// What the scan of the sources found on the build machine: lost tests and static locks.
    pub(super) findings: Option<SourceFindings>,
    /// The programs whose paths `env!("CARGO_BIN_EXE_..")` has compiled into the tests. Each pair
    /// is the path on the build machine and the archive's copy.
    pub(super) compiled_in: Vec<(String, ArchivePath)>,
}

/// An environment variable that the archive sets for a target.
#[derive(Serialize, Deserialize)]
pub(super) struct Variable {
    pub(super) value: PathTemplate,
    /// Whether the value overrides a variable of the same name in the environment of `run`.
    pub(super) is_forced: bool,
}

/// A path within the archive, with `/` between its parts on every system.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct ArchivePath(pub(super) String);

impl ArchivePath {
    /// Returns the full path, for an archive in the directory `archive`.
    pub(super) fn under(&self, archive: &Path) -> PathBuf {
        self.0.split('/').fold(archive.to_owned(), |path, part| path.join(part))
    }
}

/// Text that contains paths into the archive. It is stored as the pieces between which the
/// archive's directory is inserted at run time.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct PathTemplate(pub(super) Vec<String>);

impl PathTemplate {
    /// Returns the text for an archive in the directory `archive`.
    pub(super) fn under(&self, archive: &Path) -> String {
        self.0.join(&archive.to_string_lossy())
    }
}

/// A file's size, checksum and executable bit. Detects a file that was truncated, damaged or
/// replaced by accident; it is no protection against an attacker.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) size: u64,
    crc32: u32,
    pub(super) is_executable: bool,
}

impl Fingerprint {
    /// Computes the fingerprint of the file at `path`, and passes each chunk of the file to `look`.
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

/// The index with a checksum of its own, since it cannot be in its own list of files.
#[derive(Serialize, Deserialize)]
struct Checksummed<I> {
    crc32: u32,
    index: I,
}

impl ArchiveIndex {
    fn crc32(&self) -> io::Result<u32> {
        Ok(crc32fast::hash(json::text(self)?.as_bytes()))
    }

    pub(super) fn write(&self, archive: &Path) -> io::Result<()> {
        fs::write(
            archive.join(NAME),
            json::indented(&Checksummed { crc32: self.crc32()?, index: self }, 3)?,
        )
    }

    pub(super) fn read(archive: &Path) -> io::Result<Self> {
        let Checksummed::<Self> { crc32, index } = json::read(archive.join(NAME))?;
        match index.crc32()? == crc32 {
            true => Ok(index),
            false => Err(io::Error::other("it has changed since the archive was made")),
        }
    }

    /// Returns a note for each target whose tests could not be archived. Every run of the archive
    /// reports those targets as skipped.
    pub(super) fn left_behind(&self) -> impl Iterator<Item = String> {
        self.targets.iter().filter_map(|entry| match &entry.absence {
            Some(Absence::LeftBehind(why)) => Some(format!("{} will be a skip: {why}", entry.id)),
            _ => None,
        })
    }

    /// Returns notes on the other ways in which a run of the archive differs from a run on the
    /// build machine.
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
                    "`env!(\"CARGO_BIN_EXE_..\")` gives a path on the build machine; use \
                     `hwtest::program(\"..\")` to get the archive's program in {count}: {names}"
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}
