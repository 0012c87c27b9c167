//! Turns manifests into a plan: which test instances exist, which are selected, and what each
//! needs. An instance is one runnable form of a test, with its parameters, variant and kind of
//! device.
//!
//! Nothing here reads a file, starts a process or runs a user's code. A plan depends only on the
//! manifests, the options and the machine's facts.

mod check;
mod conditions;
mod depends;
mod devices;
mod filter;
mod jobs;
mod planner;
mod rules;
mod select;
mod shard;
#[cfg(test)]
mod tests;

pub(crate) use self::filter::{Due, tags};
pub use self::filter::{Exclusion, Rerun, StandingError};
pub use self::jobs::Plan;
pub(crate) use self::jobs::{Job, Planned, PlannedXfail, UnknownFact};
pub(crate) use self::select::shuffle;
pub use self::select::{Input, Selection};

use crate::model::Place;

/// An error in attributes, configuration or filters that stops the run before any test starts.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {problem}")]
    Attribute { place: Place, problem: String },
    #[error("two tests are named `{name}`, from {first} and from {second}; rename one")]
    SameName { name: String, first: Place, second: Place },
    #[error("{place}: `{test}` depends on `{wanted}`, which is not a test{nearest}")]
    UnknownDependency { place: Place, test: String, wanted: String, nearest: String },
    #[error("these tests depend on each other in a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("no test has the {0}")]
    Unknown(String),
}
