//! A test binary of the run, and where its tests come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::LockUsers;

/// The cargo target that a binary was built from.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    /// Tells it from the others of a workspace: `package`, `package::target` or `package::target/kind`.
    pub id: Arc<str>,
    pub kind: TargetKind,
    pub package: Option<String>,
    /// The arguments with which `cargo test` selects it.
    pub selector: Vec<String>,
    /// Where its package is now.
    pub directory: Option<PathBuf>,
    /// Its crate's root file, relative to the workspace.
    pub root: PathBuf,
    pub source: Source,
    /// Whether a tool may find fault with one of its processes as a whole, and tell by its exit.
    pub is_checked: bool,
    /// Its file.
    pub program: PathBuf,
    /// The words that run it alone, before hwtest's arguments.
    pub command: Vec<String>,
    /// Set if it runs from an archive.
    pub archived: Option<Arc<Archived>>,
}

/// What an archive knows of a binary, in place of the files of its package.
#[derive(Debug)]
pub struct Archived {
    /// The archive's `run`, as the user has named it.
    pub run: String,
    /// Its `hwtest.toml`. No other is searched for, since that would be outside the archive.
    pub config: Option<PathBuf>,
    /// Absent if the sources could not be found when the archive was made.
    pub findings: Option<Findings>,
}

/// What a binary's sources tell, as far as that does not depend on which tests the binary has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Findings {
    pub suspects: Vec<Suspect>,
    pub lock_users: LockUsers,
}

/// A function under another crate's test attribute. It is a lost test, unless the binary has a test at its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub file: PathBuf,
    pub line: usize,
    pub message: String,
}

impl Binary {
    pub fn foreign(&self) -> Option<Foreign> {
        if let Source::Foreign(foreign) = self.source { Some(foreign) } else { None }
    }

    /// A file beside the program, for what one run tells the next.
    pub fn record(&self, kind: &str) -> PathBuf {
        let mut path = self.program.clone();
        path.as_mut_os_string().push(format!(".hwtest-{kind}"));
        path
    }
}

/// Where a binary has its tests from.
#[derive(Clone, Debug)]
pub enum Source {
    /// rustc's list, and our attributes.
    Compiler {
        /// Whether its package depends on a serial_test whose locks hold only within a process.
        has_plain_serial_test: bool,
    },
    /// Our attributes alone, so the compiler may have dropped others.
    Attributes {
        /// The compiler's `--cfg` arguments, if they could be read.
        cfg: Option<Vec<String>>,
    },
    /// It is rustdoc's runner for merged doctests. It acts as libtest would, so no variable or file of ours applies.
    Rustdoc,
    /// It is not on hwtest.
    Foreign(Foreign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Foreign {
    /// A runner may not give it our files, so there each of its tests has a process.
    Libtest { has_runner: bool },
    /// Another harness that answers `--list` and takes `--exact`, as libtest does.
    Listing,
    /// Any other program, which is one job.
    Opaque,
    /// A library's doctests, which are one job.
    Doctests,
}

impl Default for Source {
    fn default() -> Self {
        Self::Attributes { cfg: None }
    }
}

/// libtest's kinds of test, which have their own time thresholds and JUnit class names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetKind {
    Unit,
    Integration,
    #[default]
    Other,
}

impl TargetKind {
    /// Like libtest, this goes by the directory of the crate's root file.
    pub fn of(root: &Path) -> Self {
        match root.parent().and_then(|directory| directory.file_name()?.to_str()) {
            Some("src") => Self::Unit,
            Some("tests") => Self::Integration,
            _ => Self::Other,
        }
    }
}
