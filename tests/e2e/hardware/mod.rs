//! Hardware: detection, conditions, leases, providers, and locks between runs.

mod conditions;
mod detection;
mod leases;
mod locks;
mod providers;
mod shared_devices;
mod sick_devices;
mod typical_machines;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use support::{Runnable, Sandbox};

/// Returns a sandbox whose machine file `m.json` has one NVIDIA GPU for each architecture.
fn sandbox_with_gpus(archs: &[&str]) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", archs);
    sandbox
}

/// The directory of the mock NVML library, for `LD_LIBRARY_PATH`. It is compiled on first use.
pub(crate) static NVML: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvml");
    std::fs::create_dir_all(&directory).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/nvml.c");
    Command::new("cc")
        .args(["-shared", "-fPIC", source, "-o"])
        .arg(directory.join("libnvidia-ml.so.1"))
        .run()
        .passed();
    directory
});
