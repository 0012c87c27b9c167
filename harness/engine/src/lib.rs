//! The supervisor of hwtest. It takes the command line and a test
//! binary's manifest, plans the run, starts workers, decides each test's verdict and writes the
//! reports. It is linked into a test binary, or into `cargo-hwtest`.
//!
//! Nothing here is a stable interface. The engine talks to a binary only through the runtime's
//! protocol, so it cannot run the user's code.

use hwtest_runtime::{capture, environment, facts, json, program, protocol, secrets};

pub use self::run::{answer, supervise};

// Each module may import only the modules listed above it, and a test enforces that. The blank
// lines keep rustfmt from sorting the list.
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
