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
//!
//! # Features
//!
//! All but the last two are on by default.
//!
//! | Feature | Gives |
//! |---|---|
//! | `engine` | The supervisor in the test binary. Without it the binary is *thin*, and hands over to the installed `cargo-hwtest` |
//! | `command` | `hwtest::command` |
//! | `trials` | `#[trials]` and `hwtest::libtest_mimic` |
//! | `nvidia` | The linked engine detects NVIDIA GPUs, as `cargo-hwtest` always does |
//! | `half`, `num-complex` | [`Number`] for the types of that crate |

#![warn(missing_docs)]

mod api;
mod attributes;
#[cfg(feature = "command")]
pub mod command;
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
            let compiled = $crate::__compiled!(::core::module_path!());
            $crate::__private::main(::core::file!(), compiled, $crate::__private::cfg_options!())
        }
    };
}

/// What cargo tells the compiler of the crate that this stands in.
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
    #[doc = include_str!("../../docs/numbers.md")]
    mod numbers {}
}

/// What the macros expand to. It is no part of the interface.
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
        Around, Attr, Bencher, Body, Defaults, Gpu, Hook, HookValue, Panics, Place, Probe,
        ProbeValue, Provider, ProviderValue, Quoted, Test, TestCrate, variant,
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
