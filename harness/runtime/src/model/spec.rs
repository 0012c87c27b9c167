//! A test's attributes, merged with the defaults of the modules around it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Class, Place, Text};
use crate::environment::Edits;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub class: Class,
    pub gpu: Option<Gpu>,
    /// These and `xfails` have the nearest last.
    pub env: Vec<Env>,
    pub xfails: Vec<Xfail>,
    pub variants: Vec<Arc<Variant>>,
    pub requires: Vec<Quoted>,
    pub tags: Vec<Text>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub alone: bool,
    pub locks: Vec<Lock>,
    pub isolated: bool,
    pub main_thread: bool,
    pub depends_on: Vec<Dependency>,
    pub mpi: Option<Mpi>,
    pub preserve: Vec<Text>,
    /// The words of `#[wrap]`.
    pub wrapper: Vec<Text>,
    pub is_bench: bool,
    /// A doctest with `no_run`.
    pub is_only_compiled: bool,
    /// It stands for all tests of a binary that cannot list them, and takes the name filters itself.
    pub is_whole: bool,
    /// Whether such a job has got filters, so that its pass says nothing of its other tests.
    #[serde(skip)]
    pub is_filtered: bool,
    pub ignored: bool,
    pub ignore_reason: Option<Text>,
    pub should_panic: Option<ShouldPanic>,
}

impl Spec {
    pub fn provider(&self) -> Option<&Quoted> {
        self.gpu.as_ref()?.from.as_ref()
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Quoted> {
        (self.gpu.iter().flat_map(|gpu| &gpu.when))
            .chain(self.env.iter().flat_map(|env| &env.when))
            .chain(self.xfails.iter().flat_map(|xfail| &xfail.when))
            .chain(&self.requires)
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

/// Text from an attribute that is understood only by the plan, and where it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quoted {
    pub text: Text,
    pub place: Place,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub count: usize,
    pub when: Option<Quoted>,
    pub shared: bool,
    /// The name of its provider.
    pub from: Option<Quoted>,
    /// Its budget.
    pub memory: Option<Quoted>,
    pub each: bool,
    pub also_cpu: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Env {
    pub changes: Edits,
    pub when: Option<Quoted>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Xfail {
    pub when: Option<Quoted>,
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
    /// The module that `path` is relative to, which is empty at the crate's root.
    pub module: Text,
    pub path: Quoted,
}

impl Dependency {
    /// That of the test which it means.
    pub fn name(&self) -> String {
        absolute(&self.module, &self.path.text)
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShouldPanic {
    /// A part of the message.
    pub expected: Option<Text>,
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
