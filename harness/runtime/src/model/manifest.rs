//! The manifest: a test binary's description of its tests, probes and hooks. Planning and
//! supervising know nothing else about the binary.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ById, Kind, Spec, SpecId, TestIndex, Text};
use crate::program::Build;
use crate::text::fixed_hash;

/// Everything that a test binary declares. `B` identifies the binary: a [`Target`] as the binary
/// reports it, or the engine's fuller description.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest<B> {
    pub binary: B,
    /// The build that this manifest describes. It is not valid for a worker of any other build.
    pub build: Build,
    pub tests: ById<TestIndex, Test>,
    /// The tests' attributes. Tests of one module that have no attributes of their own share a
    /// spec.
    pub specs: ById<SpecId, Arc<Spec>>,
    pub probes: Vec<Probe>,
    pub providers: Vec<Hook>,
    /// The set-up functions. These and `teardowns` are in source order.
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
    /// The crate's root file, relative to the workspace.
    pub root: Text,
    /// Whether the binary uses rustc's generated `main` with hwtest-libtest, not `hwtest::main!`.
    pub has_rustcs_main: bool,
    /// `None` if the crate uses none of hwtest's macros.
    pub compiled: Option<Compiled>,
    /// The compiler's `--cfg` arguments, if they could be read.
    pub cfg: Option<Vec<String>>,
    /// Whether a tool such as valgrind or a sanitizer checks each process as a whole, and reports
    /// errors through the exit code.
    pub is_checked: bool,
    /// Whether the binary is the program that rustdoc generates to run a crate's merged doctests.
    pub is_rustdocs: bool,
}

/// The environment variables that cargo set when it compiled a test crate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub crate_name: Text,
    pub package: Option<Text>,
    pub manifest_dir: Option<Text>,
    /// Set for a `[[bin]]` or an `[[example]]`.
    pub bin_name: Option<Text>,
    pub is_test_or_bench: bool,
}

/// A source location.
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
    /// The name that libtest would give the test.
    pub name: Text,
    /// The name of each generic parameter, and the name of its argument.
    pub types: Vec<(Text, Text)>,
    pub place: Place,
    pub spec: SpecId,
    pub cases: Cases,
}

/// The cases of a test function, which come from `#[params]` or from libtest-mimic trials.
#[derive(Debug, Serialize, Deserialize)]
pub enum Cases {
    One,
    /// The cases are not known yet. Listing them runs user code, which needs a helper process.
    Unlisted,
    Params(Vec<Axis>),
    Trials(Vec<TrialName>),
    /// Listing the cases failed, for this reason.
    Failed(String),
}

/// One parameter and its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub name: String,
    pub values: Vec<Value>,
}

impl Axis {
    /// The most instances that a test's parameters may produce. Listing stops beyond this limit, so
    /// an endless iterator gives an error instead of a hang.
    pub const MAX_INSTANCES: usize = 1_000_000;
}

/// One value of a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// The value's `Display` or `Debug` text.
    pub name: String,
    /// The reason to skip the instances that use this value.
    pub skip: Option<String>,
}

/// Hashes the names of parameter values, so that a worker can check that its values are the ones
/// that were planned.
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

/// Describes a `#[probe]` function.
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

/// The environment variables that a set-up function exports to the tests.
pub type Exports = Vec<(String, String)>;
