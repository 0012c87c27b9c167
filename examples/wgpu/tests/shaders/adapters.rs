//! A provider that offers wgpu's adapters to hwtest as devices. Copy this file to start a suite of
//! your own.

use wgpu::{Adapter, Backends, Features};

/// Lists the adapters. Setting `WGPU_BACKEND=gl` hides those of the other back ends.
fn all() -> Vec<Adapter> {
    pollster::block_on(wgpu::Instance::default().enumerate_adapters(Backends::all().with_env()))
}

/// Returns an id that is the same in every process. An index into the list would not be, because a
/// lease may hide the other adapters.
fn id(adapter: &Adapter) -> String {
    let info = adapter.get_info();
    let place = if info.device_pci_bus_id.is_empty() { info.name } else { info.device_pci_bus_id };
    format!("{} {place}", info.backend)
}

/// Describes the adapters to hwtest. wgpu lists a card once per back end. The `backend` fact
/// distinguishes those entries, so that `each` runs a test on all of them.
#[hwtest::provider]
fn adapters() -> Vec<hwtest::Device> {
    let describe = |adapter: &Adapter| {
        let info = adapter.get_info();
        hwtest::Device::new(id(adapter))
            .with_name(info.name.split(" (").next().unwrap_or_default())
            .with_pci(info.device_pci_bus_id)
            .with_fact("backend", info.backend.to_str())
            .with_fact("int64", adapter.features().contains(Features::SHADER_INT64))
    };
    all().iter().map(describe).collect()
}

/// Returns the adapter that the running test has leased.
pub fn leased() -> Adapter {
    let lease = &hwtest::devices()[0];
    all().into_iter().find(|adapter| id(adapter) == lease.id).expect("the adapter is still there")
}
