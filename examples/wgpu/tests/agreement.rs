//! Each test runs on every adapter model and on the CPU, and `#[agree]` compares the results.

#[path = "shaders/adapters.rs"]
mod adapters;

use std::sync::LazyLock;

use hwtest::agree;
use kernels::Gpu;

hwtest::defaults! { #[gpu(from = adapters, each, shared, also_cpu)] }

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(&adapters::leased()).unwrap());

/// Returns random values between -8 and 8. All instances of a test get the same values.
fn random_input() -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(hwtest::seed());
    (0..4096).map(|_| random.f32() * 16.0 - 8.0).collect()
}

/// Applies `shader` on the leased adapter, or `function` in the `::cpu` instance, which has no
/// lease.
fn map(shader: &str, function: fn(f32) -> f32, input: &[f32]) -> Vec<f32> {
    match hwtest::devices().is_empty() {
        true => input.iter().copied().map(function).collect(),
        false => GPU.map(shader, input),
    }
}

#[agree(rtol = 1e-5, shape = [64, 64])]
fn silu() -> Vec<f32> {
    map("x / (1.0 + exp(-x))", |x| x / (1.0 + (-x).exp()), &random_input())
}

/// A deliberate bug, which `hwtest.toml` lists as an expected failure: WGSL rounds ties to even,
/// and Rust rounds them away from zero.
#[agree(shape = [64, 64])]
fn rounds() -> Vec<f32> {
    let mut input = Vec::from_iter(random_input().into_iter().map(|x| x.floor() + 0.25));
    input[3 * 64 + 17] = 2.5;
    map("round(x)", f32::round, &input)
}
