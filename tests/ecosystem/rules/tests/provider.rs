//! Lends its provider to the binaries that are not on hwtest.

hwtest::main!();

#[hwtest::provider]
fn adapters() -> Vec<hwtest::Device> {
    let adapter = |id| hwtest::Device::new(id).with_fact("backend", id).with_env("BACKEND", id);
    ["gl", "vulkan"].map(adapter).into()
}
