//! [serial_test](https://docs.rs/serial_test) for tests that run on [hwtest](https://docs.rs/hwtest).
//!
//! serial_test's locks live in one process, and tests that hwtest runs at the same time are in
//! different ones. This crate is the original, except that a test under `#[serial]` or `#[parallel]`
//! also takes one of hwtest's locks. Give it the original's name, and no source changes:
//!
//! ```toml
//! [dev-dependencies]
//! hwtest = "0.1"
//! serial_test = { package = "hwtest-serial-test", version = "0.1" }
//! ```

/// Runs the test beside no `#[serial]` test that has one of its keys.
pub use hwtest_macros::parallel;
/// Runs the test beside no `#[serial]` or `#[parallel]` test that has one of its keys.
pub use hwtest_macros::serial;
#[doc(hidden)]
pub use original as __original;
pub use original::*;
