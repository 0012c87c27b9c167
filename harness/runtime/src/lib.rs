//! The part of hwtest that must be in the tests' own process: the
//! registry of tests, the worker that runs them, and the types and messages shared with the
//! supervisor.
//!
//! Nothing here is a stable interface. The registry's statics and the code that calls a test are
//! private to this crate, so a supervisor reaches the user's code only through the [`protocol`].

#![cfg_attr(
    not(all(not(miri), any(target_os = "linux", target_os = "macos", windows))),
    allow(dead_code, unused_imports, reason = "without a supervisor, nothing makes requests")
)]

// Each module may import only those above it; a test holds them to that. The blank lines keep
// rustfmt from sorting them.
pub mod sys;

pub mod program;

pub mod text;

#[cfg(feature = "json")]
pub mod json;

pub mod environment;

#[cfg(feature = "secrets")]
pub mod secrets;

pub mod capture;

pub mod model;

pub mod protocol;

pub mod facts;

pub mod registry;

pub mod worker;

#[cfg_attr(
    all(not(miri), any(target_os = "linux", target_os = "macos", windows)),
    path = "start/supervised/mod.rs"
)]
#[cfg_attr(
    not(all(not(miri), any(target_os = "linux", target_os = "macos", windows))),
    path = "start/unsupervised.rs"
)]
pub mod start;

pub use inventory::submit;
#[cfg(feature = "trials")]
pub use libtest_mimic;
