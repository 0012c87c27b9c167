//! Declares the provider that `hwtest.toml` uses for this package's tests on libtest and its
//! doctests.

hwtest::main!();

#[hwtest::provider]
fn adapters() -> Vec<hwtest::Device> {
    let adapter = |id| hwtest::Device::new(id).with_fact("backend", id).with_env("BACKEND", id);
    ["gl", "vulkan"].map(adapter).into()
}
