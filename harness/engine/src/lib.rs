//! The supervisor of [hwtest](https://docs.rs/hwtest): from flags and a manifest to a plan, workers, verdicts and reports.
//! It is linked into a test binary, or into `cargo-hwtest`.
//!
//! Nothing here is a stable interface. The engine knows a binary only through the runtime's protocol, and so cannot run
//! the user's code.

use hwtest_runtime::{capture, environment, facts, json, program, protocol, secrets};

pub use self::run::{answer, supervise};

// Each module may import only those above it; a test holds them to that. The blank lines keep rustfmt
// from sorting them.
mod sys;

pub mod text;

pub mod pattern;

pub mod condition;

pub mod model;

pub mod package;

pub mod options;

pub mod machine;

pub mod plan;

mod schedule;

pub mod supervise;

pub mod report;

pub mod sources;

pub mod interop;

pub mod run;
