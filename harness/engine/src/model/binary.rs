//! Describes a test binary: its cargo target, and how its tests are discovered.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::LockUsers;

/// A test binary, and the cargo target that it was built from.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    /// The id, unique in the workspace: `package`, `package::target` or `package::target/kind`.
    pub id: Arc<str>,
    pub kind: TargetKind,
    pub package: Option<String>,
    /// The arguments with which `cargo test` selects the target, such as `--test ops`.
    pub selector: Vec<String>,
    /// The package's directory at run time, which may differ from the one at build time.
    pub directory: Option<PathBuf>,
    /// The crate's root file, relative to the workspace.
    pub root: PathBuf,
    pub source: TestSource,
    /// Whether the binary runs under a tool, such as a sanitizer, that checks a whole process and
    /// reports through its exit code.
    pub is_checked: bool,
    /// The path of the executable.
    pub program: PathBuf,
    /// The command that runs only this binary, to which hwtest's arguments can be appended.
    pub command: Vec<String>,
    /// Set if the binary runs from an archive.
    pub archived: Option<Arc<Archived>>,
}

/// What an archive stores about a binary, since the package's files are not available there.
#[derive(Debug)]
pub struct Archived {
    /// The path of the archive's `run` program, as the user typed it.
    pub run: String,
    /// The binary's `hwtest.toml` in the archive. No other is searched for, since that would be
    /// outside the archive.
    pub config: Option<PathBuf>,
    /// Absent if the sources could not be found when the archive was made.
    pub findings: Option<SourceFindings>,
}

/// The results of scanning a binary's sources, before they are compared with the binary's list of
/// tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFindings {
    pub suspects: Vec<LostTestSuspect>,
    pub lock_users: LockUsers,
}

/// A function with another crate's test attribute. Unless the binary has a test at this place, it
/// is a lost test: the compiler has dropped it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostTestSuspect {
    pub file: PathBuf,
    pub line: usize,
    pub message: String,
}

impl Binary {
    /// Returns the binary's harness if that is not hwtest.
    pub fn foreign(&self) -> Option<Foreign> {
        if let TestSource::Foreign(foreign) = self.source { Some(foreign) } else { None }
    }

    /// Returns the path `{program}.hwtest-{kind}`, where a run stores state for the next run.
    pub fn record(&self, kind: &str) -> PathBuf {
        let mut path = self.program.clone();
        path.as_mut_os_string().push(format!(".hwtest-{kind}"));
        path
    }
}

/// How a binary's tests are discovered.
#[derive(Clone, Debug)]
pub enum TestSource {
    /// From rustc's list of `#[test]` functions, and from hwtest's attributes.
    Compiler {
        /// Whether the package depends on the original serial_test, whose locks hold only within
        /// one process.
        has_plain_serial_test: bool,
    },
    /// Only from hwtest's attributes, so the compiler may have dropped tests that have other
    /// attributes.
    Attributes {
        /// The compiler's `--cfg` arguments, if they could be read.
        cfg: Option<Vec<String>>,
    },
    /// The binary is rustdoc's runner for merged doctests. It behaves like libtest, and ignores
    /// hwtest's environment variables and configuration.
    Rustdoc,
    /// The binary uses a harness other than hwtest.
    Foreign(Foreign),
}

/// The kinds of test binary that do not use hwtest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Foreign {
    /// A libtest binary. `has_runner` is set if it starts through a cargo runner, which may not
    /// give it access to hwtest's files. Each test then gets its own process.
    Libtest { has_runner: bool },
    /// Another harness that supports `--list` and `--exact` as libtest does.
    Listing,
    /// Any other program. It runs as a single job.
    Opaque,
    /// A library's doctests, which run as a single job.
    Doctests,
}

impl Default for TestSource {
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
    /// Infers the kind from the directory of the crate's root file, as libtest does.
    pub fn of(root: &Path) -> Self {
        match root.parent().and_then(|directory| directory.file_name()?.to_str()) {
            Some("src") => Self::Unit,
            Some("tests") => Self::Integration,
            _ => Self::Other,
        }
    }
}
