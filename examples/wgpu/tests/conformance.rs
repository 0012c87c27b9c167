//! These tests come from another crate's macro, so we cannot put attributes on them. Instead,
//! `hwtest.toml` runs them on every adapter, and includes the list of their known failures.

#[path = "shaders/adapters.rs"]
mod adapters;

use std::sync::LazyLock;

use kernels::Gpu;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(&adapters::leased()).unwrap());

kernels::conformance_tests!(GPU);
