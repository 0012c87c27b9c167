//! [serial_test](https://docs.rs/serial_test) for tests that run on hwtest.
//!
//! serial_test's locks work within one process, but hwtest runs concurrent tests in separate
//! processes. This crate re-exports serial_test, and makes `#[serial]` and `#[parallel]` tests take
//! one of hwtest's cross-process locks as well. Depend on it under the name `serial_test`, and your
//! source needs no changes:
//!
//! ```toml
//! [dev-dependencies]
//! hwtest = { path = "../hwtest/harness" }
//! serial_test = { package = "hwtest-serial-test", path = "../hwtest/serial-test" }
//! ```

/// Keeps the test from running at the same time as a `#[serial]` test that shares a key with it.
pub use hwtest_macros::parallel;
/// Keeps the test from running at the same time as a `#[serial]` or `#[parallel]` test that shares
/// a key with it.
pub use hwtest_macros::serial;
#[doc(hidden)]
pub use original as __original;
pub use original::*;
