//! A test harness for code that depends on hardware and environment. It replaces libtest.
//!
//! Each test declares in attributes what it needs. It runs in a reusable worker process that was
//! started with the test's environment variables and devices, so a crash or a hang fails only that
//! test.
//!
//! The crates are not published. Depend on a checkout of hwtest beside your crate:
//!
//! ```toml
//! [dev-dependencies]
//! hwtest = { path = "../hwtest/harness" }          # the attributes
//! hwtest-libtest = { path = "../hwtest/libtest" }  # runs all test targets on hwtest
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
//! `cargo test -- --hw-classification GENERIC` now runs only `store_round_trip`, and
//! `cargo test -- --help` lists the other flags.
//!
//! The attributes and functions below each have an example, and [`details`] has the rules for rare
//! cases.
//!
//! # Features
//!
//! All features except `half` and `num-complex` are enabled by default.
//!
//! | Feature | Enables |
//! |---|---|
//! | `engine` | The supervisor, which schedules the tests, inside the test binary. Without it the binary is *thin*, and needs an installed `cargo-hwtest` as its supervisor |
//! | `command` | `hwtest::command` |
//! | `trials` | `#[trials]` and `hwtest::libtest_mimic` |
//! | `nvidia` | Detection of NVIDIA GPUs in the linked engine. `cargo-hwtest` always has it |
//! | `half`, `num-complex` | [`Number`] for the types of those crates |

#![warn(missing_docs)]

mod api;
mod attributes;
#[cfg(feature = "command")]
pub mod command;
#[cfg(doc)]
pub mod details;
mod expand;
mod numbers;
mod start;

#[doc(inline)]
pub use hwtest_numbers::Number;
#[cfg(feature = "trials")]
pub use hwtest_runtime::libtest_mimic;
#[doc(inline)]
pub use hwtest_runtime::model::{Device, Fact, ParseVersionError, Vendor, Version};
#[doc(inline)]
pub use hwtest_runtime::registry::{Param, Variant};

pub use self::api::{devices, dir, dir_of, example, fact, program, rank, rank_device, subtest};
pub use self::attributes::*;
#[cfg(feature = "command")]
pub use self::command::command;
pub use self::numbers::seed;

/// Defines the `main` function of a test target that has `harness = false`.
///
/// This is the alternative to depending on `hwtest-libtest`. It finds only the tests that have one
/// of hwtest's attributes, and not those with just the built-in `#[test]`.
///
/// ```no_run
/// hwtest::main!();
/// ```
#[macro_export]
macro_rules! main {
    () => {
        fn main() -> $crate::__private::ExitCode {
            let compiled = $crate::__compiled!(::core::module_path!());
            $crate::__private::main(::core::file!(), compiled, $crate::__private::cfg_options!())
        }
    };
}

/// Captures cargo's compile-time environment variables for the crate in which it is expanded.
#[doc(hidden)]
#[macro_export]
macro_rules! __compiled {
    ($crate_name:expr) => {
        $crate::__private::Compiled {
            crate_name: $crate::__private::Text::Borrowed($crate_name),
            package: ::core::option_env!("CARGO_PKG_NAME").map($crate::__private::Text::Borrowed),
            manifest_dir: ::core::option_env!("CARGO_MANIFEST_DIR")
                .map($crate::__private::Text::Borrowed),
            bin_name: ::core::option_env!("CARGO_BIN_NAME").map($crate::__private::Text::Borrowed),
            is_test_or_bench: ::core::option_env!("CARGO_TARGET_TMPDIR").is_some(),
        }
    };
}

/// Stops the running test, or [`subtest`], and reports it as skipped. The arguments give the
/// reason, in `format!` syntax.
///
/// The skip is recorded before the stack unwinds, so `catch_unwind`, `join` and `should_panic`
/// cannot turn it into a pass. A skip never hides a failure: the test still fails if it also
/// panics, returns an error, crashes or times out.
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

/// The manual's samples, which compile as doctests. `tests/manual` runs the guide and the recipes.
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
    #[doc = include_str!("../../docs/numbers.md")]
    mod numbers {}
    #[doc = include_str!("../../docs/limits.md")]
    mod limits {}
}

/// Items that macro-generated code refers to. They are not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use std::process::{ExitCode, Termination};
    pub use std::time::Duration;

    pub use hwtest_macros::{cfg_options, postponed, synchronous};
    pub use hwtest_numbers::Arguments;
    pub use hwtest_numbers::agreement::judge;
    pub use hwtest_numbers::assertion::{Numbers, assert_close};
    pub use hwtest_numbers::returning::Returnable;
    pub use hwtest_runtime::environment::Edit;
    pub use hwtest_runtime::model::{Class, Compiled, Count, Stage, Text};
    pub use hwtest_runtime::registry::{
        Around, Attr, Bencher, DeclaredBody, DeclaredGpu, DeclaredHook, DeclaredPlace,
        DeclaredProbe, DeclaredProvider, DeclaredTest, DeclaredText, Defaults, HookValue, Panics,
        ProbeValue, ProviderValue, TestCrate, variant,
    };
    pub use hwtest_runtime::submit;

    pub use crate::api::{at_once, skip};
    pub use crate::start::{main, main_with_doctests, main_with_list};

    pub mod values {
        pub use hwtest_runtime::registry::{
            KeepNothing, KeepVec, List, NameByDebug, NameByDisplay, Named,
        };
    }
}
