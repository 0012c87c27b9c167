//! What a test binary says of itself. It is all that planning and supervising know of the binary.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ById, Kind, Spec, SpecId, TestIndex, Text};
use crate::program::Build;
use crate::text::fixed_hash;

/// `B` says which binary it is: a [`Target`] as the binary knows itself, or what the engine has made of that.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest<B> {
    pub binary: B,
    /// A worker of any other build has another manifest.
    pub build: Build,
    pub tests: ById<TestIndex, Test>,
    /// The tests of a module that have no attributes of their own share one.
    pub specs: ById<SpecId, Arc<Spec>>,
    pub probes: Vec<Probe>,
    pub providers: Vec<Hook>,
    /// These and `teardowns` are in the order of the source.
    pub setups: Vec<Hook>,
    pub teardowns: Vec<Hook>,
}

impl<B> Manifest<B> {
    pub fn with_binary<C>(self, binary: C) -> Manifest<C> {
        let Self { build, tests, specs, probes, providers, setups, teardowns, .. } = self;
        Manifest { binary, build, tests, specs, probes, providers, setups, teardowns }
    }
}

/// What a binary knows of the cargo target that it was built from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    /// Its crate's root file, relative to the workspace.
    pub root: Text,
    /// Whether it is on hwtest-libtest, and not on `hwtest::main!`.
    pub has_rustcs_main: bool,
    /// Absent if its crate uses none of hwtest's macros.
    pub compiled: Option<Compiled>,
    /// The compiler's `--cfg` arguments, if they could be read.
    pub cfg: Option<Vec<String>>,
    /// Whether a tool may find fault with one of its processes as a whole, and tell by its exit.
    pub is_checked: bool,
    /// Whether it is the program that rustdoc makes to run a crate's merged doctests.
    pub is_rustdocs: bool,
}

/// What cargo told the compiler of a test crate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub crate_name: Text,
    pub package: Option<Text>,
    pub manifest_dir: Option<Text>,
    /// Set for a `[[bin]]` or an `[[example]]`.
    pub bin_name: Option<Text>,
    pub is_test_or_bench: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: Text,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A test function, with its generics filled in.
#[derive(Debug, Serialize, Deserialize)]
pub struct Test {
    /// As libtest would name it.
    pub name: Text,
    /// Each generic, and the name of what it is filled in with.
    pub types: Vec<(Text, Text)>,
    pub place: Place,
    pub spec: SpecId,
    pub cases: Cases,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Cases {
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
pub struct Axis {
    pub name: String,
    pub values: Vec<Value>,
}

impl Axis {
    /// An endless iterator stops after this many, and is refused for making too many instances.
    pub const MOST_INSTANCES: usize = 1_000_000;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// As the value displays itself.
    pub name: String,
    pub skip: Option<String>,
}

/// Stands for the names of values, in the check that a worker has the values that were planned.
pub fn fingerprint<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    names
        .into_iter()
        .fold(0, |hash: u64, name| hash.wrapping_mul(31).wrapping_add(fixed_hash(name)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialName {
    pub name: String,
    pub ignored: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub name: Text,
    pub place: Place,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
pub struct Hook {
    pub name: Text,
    pub place: Place,
}

/// The variables that a set-up function gives to the tests.
pub type Exports = Vec<(String, String)>;
