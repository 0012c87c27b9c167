//! Tests that another crate's macro makes, so that none can have an attribute. `hwtest.toml` puts them on every adapter,
//! and includes their known failures.

#[path = "shaders/adapters.rs"]
mod adapters;

use std::sync::LazyLock;

use kernels::Gpu;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(&adapters::leased()).unwrap());

kernels::conformance_tests!(GPU);
