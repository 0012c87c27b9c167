//! Tests the kernel on leased OpenCL devices. With PoCL, `POCL_DEVICES="pthread pthread"` provides
//! two devices.

use std::fs::File;
use std::sync::LazyLock;

use hwtest::{agree, around_each, gpu, params};
use kernels::Scaler;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};

fn all() -> Result<Vec<Device>, ClError> {
    match get_all_devices(CL_DEVICE_TYPE_ALL) {
        // OpenCL is not installed. Report no devices, so that the tests skip instead of failing.
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR | DLOPEN_RUNTIME_LOAD_FAILED)) => Ok(Vec::new()),
        ids => Ok(ids?.into_iter().map(Device::new).collect()),
    }
}

#[hwtest::provider]
fn opencl() -> Result<Vec<hwtest::Device>, ClError> {
    let describe = |(index, device): (usize, &Device)| {
        Ok(hwtest::Device::new(index.to_string())
            .with_name(device.name()?)
            .with_memory(device.global_mem_size()?)
            .with_env("OPENCL_DEVICES", index.to_string()))
    };
    all()?.iter().enumerate().map(describe).collect()
}

/// One `Scaler` for each leased device, created once per worker process.
static SCALERS: LazyLock<Vec<Scaler>> = LazyLock::new(|| {
    let (all, leased) = (all().unwrap(), std::env::var("OPENCL_DEVICES").unwrap());
    leased
        .split(',')
        .map(|index| Scaler::new(&all[index.parse::<usize>().unwrap()]).unwrap())
        .collect()
});

/// Checks that leases do not overlap, by locking a file for each of the test's devices.
#[around_each]
fn alone_on_its_devices(test: impl FnOnce()) {
    let mark =
        |device: hwtest::Device| format!("{}/busy-{}", env!("CARGO_TARGET_TMPDIR"), device.id);
    let marks = Vec::from_iter(
        hwtest::devices().into_iter().map(|device| File::create(mark(device)).unwrap()),
    );
    marks.iter().for_each(|file| file.try_lock().expect("no other test has the device"));
    test();
}

#[gpu(from = opencl)]
#[params(factor = -8..8)]
fn scales(factor: i32) {
    let mut values = Vec::from_iter(0..10_000);
    SCALERS[0].scale(&mut values, factor).unwrap();
    assert!(values.into_iter().eq((0..10_000).map(|value| value * factor)));
}

#[gpu(from = opencl, count = 2)]
fn splits_the_work_between_two_devices() {
    let mut values = [1, 2, 3, 4];
    for (scaler, half) in SCALERS.iter().zip(values.chunks_mut(2)) {
        scaler.scale(half, 10).unwrap();
    }
    assert_eq!(values, [10, 20, 30, 40]);
}

/// Multiplies 10,000 values on the CPU, or the first `count` of them on the leased device.
fn scaled(count: usize) -> Vec<i32> {
    let mut values = Vec::from_iter(0..10_000);
    match hwtest::devices().is_empty() {
        true => values.iter_mut().for_each(|value| *value *= 3),
        false => SCALERS[0].scale(&mut values[..count], 3).unwrap(),
    }
    values
}

#[gpu(from = opencl, each, also_cpu)]
#[agree]
fn scales_as_the_cpu_does() -> Vec<i32> {
    scaled(10_000)
}

/// A deliberate bug, which `hwtest.toml` lists as an expected failure.
#[gpu(from = opencl, each, also_cpu)]
#[agree]
fn misses_the_last_value() -> Vec<i32> {
    scaled(9_999)
}
