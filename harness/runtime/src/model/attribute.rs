//! The settings of a test. An attribute in the source and a key of an entry in `hwtest.toml` both
//! become an [`Attribute`].

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Class, Place, Text};
use crate::environment::Edits;

/// One setting of a test, such as `#[gpu]` or `#[timeout]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Attribute {
    Class(Class),
    /// `None` is `#[gpu(none)]`.
    Gpu(Option<Arc<Gpu>>),
    Variants(Vec<Arc<VariantSpec>>),
    Mpi(Mpi),
    Tags(Vec<Text>),
    DependsOn(Vec<Dependency>),
    Preserve(Vec<Text>),
    Agree,
    Env(Edits),
    Requires {
        condition: Quoted,
        reason: Option<Text>,
    },
    Xfail(Xfail),
    Quarantine {
        reason: Text,
    },
    Timeout(Duration),
    ToleranceScale(f64),
    Retries(u32),
    Cpus(u32),
    Alone,
    Locks(Vec<Lock>),
    Isolated {
        main_thread: bool,
    },
    /// The command that the test runs under: a program and its arguments.
    Wrap(Vec<Text>),
}

impl Attribute {
    /// Returns the attribute's name as users write it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Class(_) => "hw",
            Self::Gpu(_) => "gpu",
            Self::Variants(_) => "variants",
            Self::Mpi(_) => "mpi",
            Self::Tags(_) => "tags",
            Self::DependsOn(_) => "depends_on",
            Self::Preserve(_) => "preserve",
            Self::Agree => "agree",
            Self::Env(_) => "env",
            Self::Requires { .. } => "requires",
            Self::Xfail(_) => "xfail",
            Self::Quarantine { .. } => "quarantine",
            Self::Timeout(_) => "timeout",
            Self::ToleranceScale(_) => "tolerance-scale",
            Self::Retries(_) => "retries",
            Self::Cpus(_) => "cpus",
            Self::Alone | Self::Locks(_) => "exclusive",
            Self::Isolated { .. } => "isolated",
            Self::Wrap(_) => "wrap",
        }
    }

    /// Returns whether the attribute takes effect before the test has a device lease. Such
    /// attributes decide which instances exist, which are selected, or what is leased.
    pub fn is_structural(&self) -> bool {
        use Attribute::*;
        matches!(
            self,
            Class(_) | Gpu(_) | Variants(_) | Mpi(_) | Tags(_) | DependsOn(_) | Preserve(_) | Agree
        )
    }

    /// Returns whether an entry in `hwtest.toml` can apply this attribute to an `::agreement`
    /// instance. The other attributes concern the test's body, which an agreement does not run.
    pub fn suits_agreement(&self) -> bool {
        matches!(self, Self::Xfail(_) | Self::Quarantine { .. })
    }

    /// Returns whether this attribute overrides an earlier one of the same name, instead of adding
    /// to it.
    pub fn replaces(&self) -> bool {
        use Attribute::*;
        matches!(
            self,
            Class(_)
                | Gpu(_)
                | Variants(_)
                | Mpi(_)
                | Timeout(_)
                | ToleranceScale(_)
                | Retries(_)
                | Cpus(_)
                | Wrap(_)
        )
    }
}

/// An attribute, with the condition under which it applies, and where it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Given {
    pub attribute: Attribute,
    pub when: Option<Quoted>,
    pub place: Place,
    /// The index of the `hwtest.toml` entry that set the attribute, or `None` if it is in the
    /// source.
    pub entry: Option<usize>,
}

impl Given {
    pub fn new(attribute: Attribute, place: Place) -> Self {
        Self { attribute, when: None, place, entry: None }
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Quoted> {
        self.when.iter().chain(self.requirement())
    }

    /// Returns the device provider that `#[gpu(from = ...)]` names.
    pub fn provider(&self) -> Option<&Quoted> {
        if let Attribute::Gpu(Some(gpu)) = &self.attribute { gpu.from.as_ref() } else { None }
    }

    /// Returns the condition that must hold for the test to run instead of being skipped.
    pub fn requirement(&self) -> Option<&Quoted> {
        match &self.attribute {
            Attribute::Gpu(Some(gpu)) => gpu.when.as_ref(),
            Attribute::Requires { condition, .. } => Some(condition),
            _ => None,
        }
    }
}

/// A named lock that a test holds while it runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lock {
    pub name: Text,
    /// Whether this is a shared (reader) lock. Tests that all hold a lock shared may run together.
    pub shared: bool,
}

impl Lock {
    pub fn excludes(&self, other: &Self) -> bool {
        self.name == other.name && !(self.shared && other.shared)
    }
}

/// Text that only the engine parses, such as a condition, and where it was written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quoted {
    pub text: Text,
    pub place: Place,
}

/// The arguments of `#[gpu]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub count: Count,
    pub when: Option<Quoted>,
    pub shared: bool,
    /// The name of the provider that supplies the devices.
    pub from: Option<Quoted>,
    /// The test's budget of device memory.
    pub memory: Option<Quoted>,
    pub each: bool,
    pub also_cpu: bool,
}

/// How many devices a test leases.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Count {
    Exactly(usize),
    /// Every suitable device, and at least one.
    All,
}

impl Count {
    pub const ONE: Self = Self::Exactly(1);
}

impl Default for Count {
    fn default() -> Self {
        Self::ONE
    }
}

/// The arguments of `#[xfail]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Xfail {
    pub reason: Option<Text>,
    pub matches: Option<Quoted>,
    /// Whether an unexpected pass is allowed (`strict = false`).
    pub may_pass: bool,
}

/// A named set of environment changes. A test gets one instance for each of its variants.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariantSpec {
    pub name: Text,
    pub changes: Edits,
}

/// One path in `#[depends_on]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency {
    /// The module that `path` is relative to, empty for the crate root. `None` for an entry in
    /// `hwtest.toml`, whose paths start at the crate root.
    pub module: Option<Text>,
    pub path: Quoted,
}

impl Dependency {
    /// The full path of the test that this dependency refers to.
    pub fn name(&self) -> String {
        absolute(self.module.as_deref().unwrap_or_default(), &self.path.text)
    }
}

/// Resolves `path` relative to `module`, following `crate`, `self` and `super` as Rust does.
fn absolute(module: &str, path: &str) -> String {
    let mut segments: Vec<&str> = module.split_terminator("::").collect();
    for segment in path.split("::") {
        match segment {
            "crate" => segments.clear(),
            "self" => {}
            "super" if !segments.is_empty() => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.join("::")
}

/// The arguments of `#[mpi]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mpi {
    /// The numbers of ranks to run with. After expansion, an instance's spec has exactly one.
    pub ranks: Vec<u32>,
    /// Whether `ranks` was written as a list. Each instance's name then has a `ranks_N` segment.
    pub is_list: bool,
    /// Whether the test runs once, instead of being skipped, on a machine without MPI.
    pub optional: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_in_rust() {
        let paths = ["t", "self::m::t", "super::t", "super::super::m::t", "crate::t"];
        let expected = ["a::b::t", "a::b::m::t", "a::t", "m::t", "t"];
        assert_eq!(paths.map(|path| absolute("a::b", path)), expected);
        assert_eq!(absolute("", "t"), "t");
    }
}
