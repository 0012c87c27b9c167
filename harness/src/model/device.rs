//! One accelerator, and its maker.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An accelerator that a test has leased; see [`devices`](crate::devices).
///
/// ```
/// #[hwtest::gpu]
/// fn reports_its_device() {
///     let device = &hwtest::devices()[0];
///     println!("{} {} is a {:?}", device.vendor, device.id, device.arch);
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// Who made it.
    pub vendor: Vendor,
    /// What the vendor's visibility mask calls it: a UUID where there is one, else an index.
    pub id: String,
    /// The product's name.
    pub name: Option<String>,
    /// Such as `sm_90` or `gfx942`.
    pub arch: Option<String>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// Its number in the vendor's order, before any mask. MIG instances share their GPU's.
    pub(crate) index: usize,
    /// The id of the GPU that a MIG instance is part of.
    pub(crate) parent: Option<String>,
    /// Whether it is an APU although its architecture does not say so.
    pub(crate) apu: bool,
}

impl Device {
    /// A device that is known by its index, and of which nothing else is known.
    pub(crate) fn numbered(vendor: Vendor, index: usize) -> Self {
        let id = index.to_string();
        Self { vendor, id, name: None, arch: None, memory: None, index, parent: None, apu: false }
    }

    /// A CUDA process cannot use more than one of these.
    pub(crate) fn is_mig(&self) -> bool {
        self.id.starts_with("MIG-")
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.vendor, self.id)
    }
}

/// The maker of a [`Device`].
///
/// ```
/// assert_eq!(hwtest::Vendor::Nvidia.to_string(), "nvidia");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Vendor {
    /// NVIDIA GPUs and their MIG instances.
    #[serde(alias = "NVIDIA", alias = "Nvidia")]
    Nvidia,
    /// AMD GPUs under ROCm.
    #[serde(alias = "AMD")]
    Amd,
    /// Intel's discrete GPUs.
    #[serde(alias = "Intel")]
    Intel,
    /// Huawei's Ascend NPUs.
    #[serde(alias = "Ascend")]
    Ascend,
    /// Google's TPUs.
    #[serde(alias = "TPU")]
    Tpu,
    /// The GPU of Apple silicon.
    #[serde(alias = "Apple")]
    Apple,
}

impl Vendor {
    pub(crate) const ALL: [Self; 6] =
        [Self::Nvidia, Self::Amd, Self::Intel, Self::Ascend, Self::Tpu, Self::Apple];

    pub(crate) fn name(self) -> &'static str {
        ["nvidia", "amd", "intel", "ascend", "tpu", "apple"][self as usize]
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
