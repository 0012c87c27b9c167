//! wgpu's adapters as hwtest's devices. Copy this file to start a suite of your own.

use wgpu::{Adapter, Backends, Features};

/// `WGPU_BACKEND=gl` hides the other back ends.
fn all() -> Vec<Adapter> {
    pollster::block_on(wgpu::Instance::default().enumerate_adapters(Backends::all().with_env()))
}

/// A lease may hide the other adapters, so a position in the list would not do.
fn id(adapter: &Adapter) -> String {
    let info = adapter.get_info();
    let place = if info.device_pci_bus_id.is_empty() { info.name } else { info.device_pci_bus_id };
    format!("{} {place}", info.backend)
}

/// One card is listed once for each back end. The fact `backend` keeps those apart, so that `each` runs on them all.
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

/// The one that the running test has leased.
pub fn leased() -> Adapter {
    let lease = &hwtest::devices()[0];
    all().into_iter().find(|adapter| id(adapter) == lease.id).expect("the adapter is still there")
}
