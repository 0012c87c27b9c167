//! Each test runs on each model of adapter, and is checked against the CPU.

mod adapters;

use std::sync::LazyLock;

use hwtest::{around_each, gpu, params, xfail};
use kernels::Gpu;

hwtest::defaults! { #[gpu(from = adapters, each, shared)] }

/// Opened once per worker process. That is safe because a worker's lease never changes.
static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(&adapters::leased()).unwrap());

/// Panics if `work` causes a validation error.
fn validated(work: impl FnOnce()) {
    let scope = GPU.device.push_error_scope(wgpu::ErrorFilter::Validation);
    work();
    if let Some(error) = pollster::block_on(scope.pop()) {
        panic!("{error}");
    }
}

#[around_each]
fn validation(test: impl FnOnce()) {
    validated(test);
}

/// Returns the buffer sizes to test. The benchmark sets `SIZES=200` to get a larger suite.
fn sizes() -> impl Iterator<Item = u32> {
    let count = std::env::var("SIZES").map_or(4, |count| count.parse().unwrap());
    (0..count).map(|step| 1 + 63 * step)
}

#[params(size = sizes())]
fn squares(size: u32) {
    let values = Vec::from_iter(0..size);
    assert_eq!(GPU.map("x * x", &values), Vec::from_iter(values.iter().map(|x| x * x)));
}

#[test]
fn takes_roots() {
    let values = Vec::from_iter((1..1000u16).map(f32::from));
    for (root, value) in GPU.map("sqrt(x)", &values).into_iter().zip(values) {
        assert!((root / value.sqrt() - 1.0).abs() < 1e-6, "the root of {value} is not {root}");
    }
}

#[gpu(from = adapters, each, shared, when = "int64")]
fn carries_past_32_bits() {
    assert_eq!(GPU.map("x + 1", &[u64::from(u32::MAX)]), [1 << 32]);
}

/// `xfail` covers failures of the test's body but not of an `#[around_each]` hook, so the body
/// checks for the validation error itself.
#[xfail(
    when = "name ~ '^llvmpipe'",
    matches = "binding_size",
    reason = "llvmpipe binds at most 128 MiB"
)]
fn binds_a_large_buffer() {
    let buffer = GPU.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 256 << 20,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    validated(|| GPU.map_in_place::<u32>("x + 1", &buffer, 64));
}
