//! What a test binary says of itself. It is all that planning and supervising know of the binary.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ById, Kind, Spec, SpecId, TestIndex, Text};
use crate::program::Build;
use crate::text::fixed_hash;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) binary: Binary,
    /// A worker of any other build has another manifest.
    pub(crate) build: Build,
    pub(crate) tests: ById<TestIndex, Test>,
    /// The tests of a module that have no attributes of their own share one.
    pub(crate) specs: ById<SpecId, Arc<Spec>>,
    pub(crate) probes: Vec<Probe>,
    pub(crate) providers: Vec<Hook>,
    /// These and `teardowns` are in the order of the source.
    pub(crate) setups: Vec<Hook>,
    pub(crate) teardowns: Vec<Hook>,
}

/// The cargo target that a binary was built from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Binary {
    /// Tells it from the others of a workspace: `package`, `package::target` or `package::target/kind`.
    pub(crate) id: Arc<str>,
    pub(crate) kind: TargetKind,
    pub(crate) package: Option<String>,
    /// The arguments with which `cargo test` selects it.
    pub(crate) selector: Vec<String>,
    /// Where its package is now.
    pub(crate) directory: Option<PathBuf>,
    /// Its crate's root file, relative to the workspace.
    pub(crate) root: PathBuf,
    pub(crate) source: Source,
    /// Whether a tool may find fault with one of its processes as a whole, and tell by its exit.
    pub(crate) is_checked: bool,
    /// Its file. This and `command` are for the supervisor to say.
    #[serde(skip)]
    pub(crate) program: PathBuf,
    /// In a workspace's run: the words that run it alone, up to the `--`.
    #[serde(skip)]
    pub(crate) command: Vec<String>,
}

impl Binary {
    pub(crate) fn foreign(&self) -> Option<Foreign> {
        if let Source::Foreign(foreign) = self.source { Some(foreign) } else { None }
    }

    /// A file beside the program, for what one run tells the next.
    pub(crate) fn record(&self, kind: &str) -> PathBuf {
        let mut path = self.program.clone();
        path.as_mut_os_string().push(format!(".hwtest-{kind}"));
        path
    }
}

/// Where a binary has its tests from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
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
    /// It is not on hwtest.
    Foreign(Foreign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Foreign {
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TargetKind {
    Unit,
    Integration,
    #[default]
    Other,
}

impl TargetKind {
    /// Like libtest, this goes by the directory of the crate's root file.
    pub(crate) fn of(root: &Path) -> Self {
        match root.parent().and_then(|directory| directory.file_name()?.to_str()) {
            Some("src") => Self::Unit,
            Some("tests") => Self::Integration,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) file: Text,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A test function, with its generics filled in.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Test {
    /// As libtest would name it.
    pub(crate) name: Text,
    /// Each generic, and the name of what it is filled in with.
    pub(crate) types: Vec<(Text, Text)>,
    pub(crate) place: Place,
    pub(crate) spec: SpecId,
    pub(crate) cases: Cases,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Cases {
    One,
    /// Only the user's code can list them, and no helper process has been asked yet.
    Unlisted,
    Params(Vec<Axis>),
    Trials(Vec<TrialName>),
    /// Listing them failed, for this reason.
    Failed(String),
}

/// One parameter and its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub(crate) name: String,
    pub(crate) values: Vec<Value>,
}

impl Axis {
    /// An endless iterator stops after this many, and is refused for making too many instances.
    pub(crate) const MOST_INSTANCES: usize = 1_000_000;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Value {
    /// As the value displays itself.
    pub(crate) name: String,
    pub(crate) skip: Option<String>,
}

/// Stands for the names of values, in the check that a worker has the values that were planned.
pub(crate) fn fingerprint<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    names
        .into_iter()
        .fold(0, |hash: u64, name| hash.wrapping_mul(31).wrapping_add(fixed_hash(name)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialName {
    pub(crate) name: String,
    pub(crate) ignored: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub(crate) name: Text,
    pub(crate) place: Place,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "it is public only for the macros")]
pub enum Stage {
    Setup,
    Teardown,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Setup => "set-up",
            Self::Teardown => "teardown",
        })
    }
}

/// A set-up or teardown function, or a provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hook {
    pub(crate) name: Text,
    pub(crate) place: Place,
}

/// The variables that a set-up function gives to the tests.
pub(crate) type Exports = Vec<(String, String)>;
