//! What an attribute in the source, or a key of an entry in `hwtest.toml`, says about a test. Both become the same values.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Class, Place, Text};
use crate::environment::Edits;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Attribute {
    Class(Class),
    /// `None` is `#[gpu(none)]`.
    Gpu(Option<Arc<Gpu>>),
    Variants(Vec<Arc<Variant>>),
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
    /// The words of a command.
    Wrap(Vec<Text>),
}

impl Attribute {
    /// The name under which users write it.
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

    /// Whether it takes effect before the test has a lease, as it decides the instances, their selection or the lease
    /// itself.
    pub fn is_structural(&self) -> bool {
        use Attribute::*;
        matches!(
            self,
            Class(_) | Gpu(_) | Variants(_) | Mpi(_) | Tags(_) | DependsOn(_) | Preserve(_) | Agree
        )
    }

    /// Whether an entry can give it to an `::agreement` instance. The others are about a body, which that does not run.
    pub fn suits_agreement(&self) -> bool {
        matches!(self, Self::Xfail(_) | Self::Quarantine { .. })
    }

    /// Whether it replaces an earlier attribute of its name. The others add up.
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
    /// The position of its entry in the configuration. An attribute in the source has none.
    pub entry: Option<usize>,
}

impl Given {
    pub fn new(attribute: Attribute, place: Place) -> Self {
        Self { attribute, when: None, place, entry: None }
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Quoted> {
        self.when.iter().chain(self.requirement())
    }

    /// The provider that it names.
    pub fn provider(&self) -> Option<&Quoted> {
        if let Attribute::Gpu(Some(gpu)) = &self.attribute { gpu.from.as_ref() } else { None }
    }

    /// The condition without which the test skips.
    pub fn requirement(&self) -> Option<&Quoted> {
        match &self.attribute {
            Attribute::Gpu(Some(gpu)) => gpu.when.as_ref(),
            Attribute::Requires { condition, .. } => Some(condition),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lock {
    pub name: Text,
    /// Holders that all share it may run together.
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub count: Count,
    pub when: Option<Quoted>,
    pub shared: bool,
    /// The name of its provider.
    pub from: Option<Quoted>,
    /// Its budget.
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Xfail {
    pub reason: Option<Text>,
    pub matches: Option<Quoted>,
    /// From `strict = false`.
    pub may_pass: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    pub name: Text,
    pub changes: Edits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency {
    /// The module that `path` is relative to, which is empty at the crate's root. An entry of the configuration has
    /// none, and its path starts at the root.
    pub module: Option<Text>,
    pub path: Quoted,
}

impl Dependency {
    /// The full path of the test that this dependency refers to.
    pub fn name(&self) -> String {
        absolute(self.module.as_deref().unwrap_or_default(), &self.path.text)
    }
}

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mpi {
    /// An instance's spec has one count.
    pub ranks: Vec<u32>,
    /// Whether they were written as a list, so that each is a part of a name.
    pub is_list: bool,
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
