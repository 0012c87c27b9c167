//! A test's attributes, merged with the defaults of the modules around it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Class, Lock, Place, Text};
use crate::environment::Edits;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(crate) class: Class,
    pub(crate) gpu: Option<Gpu>,
    /// These and `xfails` have the nearest last.
    pub(crate) env: Vec<Env>,
    pub(crate) xfails: Vec<Xfail>,
    pub(crate) variants: Vec<Arc<Variant>>,
    pub(crate) requires: Vec<Quoted>,
    pub(crate) tags: Vec<Text>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) alone: bool,
    pub(crate) locks: Vec<Lock>,
    pub(crate) isolated: bool,
    pub(crate) main_thread: bool,
    pub(crate) depends_on: Vec<Dependency>,
    pub(crate) mpi: Option<Mpi>,
    pub(crate) preserve: Vec<Text>,
    /// The words of `#[wrap]`.
    pub(crate) wrapper: Vec<Text>,
    pub(crate) is_bench: bool,
    /// It stands for all tests of a binary that cannot list them, and takes the name filters itself.
    pub(crate) is_whole: bool,
    /// Whether such a job has got filters, so that its pass says nothing of its other tests.
    #[serde(skip)]
    pub(crate) is_filtered: bool,
    pub(crate) ignored: bool,
    pub(crate) ignore_reason: Option<Text>,
    pub(crate) should_panic: Option<ShouldPanic>,
}

impl Spec {
    pub(crate) fn provider(&self) -> Option<&Quoted> {
        self.gpu.as_ref()?.from.as_ref()
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Quoted> {
        (self.gpu.iter().flat_map(|gpu| &gpu.when))
            .chain(self.env.iter().flat_map(|env| &env.when))
            .chain(self.xfails.iter().flat_map(|xfail| &xfail.when))
            .chain(&self.requires)
    }
}

/// Text from an attribute that is understood only by the plan, and where it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Quoted {
    pub(crate) text: Text,
    pub(crate) place: Place,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gpu {
    pub(crate) count: usize,
    pub(crate) when: Option<Quoted>,
    pub(crate) shared: bool,
    /// The name of its provider.
    pub(crate) from: Option<Quoted>,
    /// Its budget.
    pub(crate) memory: Option<Quoted>,
    pub(crate) each: bool,
    pub(crate) also_cpu: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Env {
    pub(crate) changes: Edits,
    pub(crate) when: Option<Quoted>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Xfail {
    pub(crate) when: Option<Quoted>,
    pub(crate) reason: Option<Text>,
    pub(crate) matches: Option<Quoted>,
    /// From `strict = false`.
    pub(crate) may_pass: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Variant {
    pub(crate) name: Text,
    pub(crate) changes: Edits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dependency {
    /// The module that `path` is relative to, which is empty at the crate's root.
    pub(crate) module: Text,
    pub(crate) path: Quoted,
}

impl Dependency {
    /// That of the test which it means.
    pub(crate) fn name(&self) -> String {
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
pub(crate) struct Mpi {
    /// An instance's spec has one count.
    pub(crate) ranks: Vec<u32>,
    /// Whether they were written as a list, so that each is a part of a name.
    pub(crate) is_list: bool,
    pub(crate) optional: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShouldPanic {
    /// A part of the message.
    pub(crate) expected: Option<Text>,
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
