//! From declarations to a plan: which instances there are, which are selected, and what each needs.
//!
//! Nothing here starts a process or runs a user's code: a selection is handed a way to list cases,
//! and a plan a machine.

mod depends;
mod filter;
mod instance;
mod judge;
mod select;
mod shard;
mod spec;

pub(crate) use self::filter::{Exclusion, tags};
pub(crate) use self::instance::{Case, Cases, Instance, TrialName};
#[cfg(test)]
pub(crate) use self::judge::DeviceNeed;
pub(crate) use self::judge::{Course, Job, Needs, Plan};
pub(crate) use self::select::Selection;
#[cfg(feature = "cli")]
pub(crate) use self::shard::Timings;
use crate::condition::Mistake;
use crate::registry::Place;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{place}: {mistake}")]
    Condition { place: Place, mistake: Mistake },
    #[error(transparent)]
    Config(#[from] crate::config::Error),
    #[error("two tests are named `{name}`, from {first} and from {second}; rename one")]
    SameName { name: String, first: Place, second: Place },
    #[error("two probes are named `{name}`, at {first} and at {second}; rename one")]
    SameProbe { name: &'static str, first: Place, second: Place },
    #[error("{place}: `{test}` depends on `{wanted}`, which is not a test{nearest}")]
    UnknownDependency { place: Place, test: String, wanted: String, nearest: String },
    #[error("these tests depend on each other in a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("cannot use the timings {}: {cause}", path.display())]
    Timings { path: std::path::PathBuf, cause: std::io::Error },
}
