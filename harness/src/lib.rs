//! A test harness for code that depends on hardware and environment. It replaces libtest.
//!
//! A test says in its attributes what it needs. It runs in a warm worker process that was started
//! with its environment and its devices, so a crash or a hang costs one test.
//!
//! ```toml
//! [dev-dependencies]
//! hwtest = "0.1"            # the attributes
//! hwtest-libtest = "0.1"    # every test target of this package now runs on hwtest
//! ```
//!
//! ```no_run
//! use hwtest::{env, gpu, hw};
//!
//! #[hw(GENERIC)]
//! fn store_round_trip() {}
//!
//! #[gpu]
//! #[env("XLA_X=1")]
//! fn matmul() {}
//! ```
//!
//! Then `cargo test -- --hw-classification GENERIC` runs the first, and `cargo test -- --help`
//! shows the rest.

#![warn(missing_docs)]

// Each module may import only those above it; a test holds them to that. The blank lines keep rustfmt
// from sorting them.
mod sys;

mod program;

mod text;

mod json;

mod secrets;

mod environment;

mod condition;

mod capture;

mod model;

mod package;

mod registry;

mod options;

mod machine;

mod plan;

mod schedule;

mod protocol;

mod worker;

mod supervise;

mod report;

mod api;

mod attributes;

mod lost;

mod interop;

mod run;

#[cfg(feature = "cli")]
mod cargo;

#[cfg(all(feature = "cli", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzz;

pub use libtest_mimic;

pub use self::api::command::{self, command};
pub use self::api::{devices, dir, dir_of, example, fact, rank, rank_device, subtest};
pub use self::attributes::*;
pub use self::model::{Device, Fact, ParseVersionError, Vendor, Version};
pub use self::registry::{Param, Variant};

/// Defines the `main` function of a test target that has `harness = false`. That way needs no
/// hwtest-libtest, and knows only the tests under hwtest's attributes.
///
/// ```no_run
/// hwtest::main!();
/// ```
#[macro_export]
macro_rules! main {
    () => {
        fn main() -> $crate::__private::ExitCode {
            $crate::__private::main($crate::__private::Target {
                crate_name: ::core::module_path!(),
                file: ::core::file!(),
                package: ::core::option_env!("CARGO_PKG_NAME"),
                manifest_dir: ::core::option_env!("CARGO_MANIFEST_DIR"),
                bin_name: ::core::option_env!("CARGO_BIN_NAME"),
                tmp_dir: ::core::option_env!("CARGO_TARGET_TMPDIR"),
                cfg: $crate::__private::cfg_options!(),
            })
        }
    };
}

/// Ends the running test, or [`subtest`], as skipped. It takes a reason as `format!` does.
///
/// The skip is recorded before it unwinds, so a `catch_unwind`, a `join` or `should_panic` cannot
/// turn it into a pass. It never hides a failure: a test that also panics by itself, returns an
/// error, crashes or times out has failed.
///
/// ```
/// #[hwtest::test]
/// fn queues() {
///     let store = "a file";
///     hwtest::skip!("no queues in {store}");
/// }
/// ```
#[macro_export]
macro_rules! skip {
    () => {
        ::core::compile_error!("a skip needs its reason; write `skip!(\"why\")`")
    };
    ($($reason:tt)+) => {
        $crate::__private::skip(::core::format_args!($($reason)+))
    };
}

/// The manual's samples, which compile as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/attributes.md")]
    mod attributes {}
    #[doc = include_str!("../../docs/commands.md")]
    mod commands {}
    #[doc = include_str!("../../docs/devices.md")]
    mod devices {}
    #[doc = include_str!("../../docs/hardware.md")]
    mod hardware {}
    #[doc = include_str!("../../docs/moving.md")]
    mod moving {}
}

/// What the macros expand to. It is no part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use std::process::{ExitCode, Termination};
    pub use std::time::Duration;

    pub use hwtest_macros::{cfg_options, postponed, synchronous};
    pub use inventory::submit;

    pub use crate::api::{at_once, skip};
    #[cfg(feature = "cli")]
    pub use crate::cargo::cargo_hwtest;
    pub use crate::environment::Edit;
    pub use crate::model::{Class, Stage};
    pub use crate::registry::{
        Around, Attr, Bencher, Body, Defaults, Gpu, Hook, HookValue, Panics, Place, Probe,
        ProbeValue, Provider, ProviderValue, Quoted, Target, Test, variant,
    };
    pub use crate::run::{main, main_with_list};

    pub mod values {
        pub use crate::registry::{KeepNothing, KeepVec, List, NameByDebug, NameByDisplay, Named};
    }
}
