//! Describes an accelerator and its vendor.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Fact, Written};
use crate::environment::Changes;

/// An accelerator that a test has leased, or that a `#[provider]` has found.
///
/// ```
/// #[hwtest::gpu]
/// fn reports_its_device() {
///     let device = &hwtest::devices()[0];
///     println!("{} {} is a {:?}", device.vendor, device.id, device.arch);
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Device {
    /// The device's vendor.
    pub vendor: Vendor,
    /// The id that the vendor's visibility mask (such as `CUDA_VISIBLE_DEVICES`) uses: a UUID if
    /// the device has one, or else an index. A provider's device has the id passed to
    /// [`Device::new`].
    pub id: String,
    /// The product name.
    pub name: Option<String>,
    /// The architecture, such as `sm_90` or `gfx942`.
    pub arch: Option<String>,
    /// The device's memory in bytes.
    pub memory: Option<u64>,
    /// The PCI address, such as `0000:02:00.0`.
    pub pci: Option<String>,
    /// The index in the vendor's order, before any mask applies. A MIG instance has its GPU's
    /// index.
    #[doc(hidden)]
    pub index: usize,
    /// The id of the GPU that a MIG instance or a tile is part of.
    #[doc(hidden)]
    pub parent: Option<String>,
    /// Whether the device is an APU although its architecture does not say so.
    #[doc(hidden)]
    pub apu: bool,
    /// Whether the driver lets only one process at a time use the device.
    #[doc(hidden)]
    pub exclusive: bool,
    /// Whether a lease's visibility mask names the device by `index` instead of `id`.
    #[doc(hidden)]
    pub by_index: bool,
    /// Why the device cannot be used although it is present.
    #[doc(hidden)]
    pub fault: Option<String>,
    /// The `#[provider]` that found the device, or `None` if built-in detection did.
    #[doc(hidden)]
    pub provider: Option<String>,
    /// The facts that the provider added.
    #[doc(hidden)]
    pub facts: BTreeMap<String, Written>,
    /// The environment variables for a worker that leases the device. A provider chooses them
    /// freely; for a built-in vendor they hide the machine's other devices.
    #[doc(hidden)]
    pub env: Changes,
    /// The facts in which the device differs from others of the same name. The engine fills this
    /// in.
    #[doc(hidden)]
    pub distinctions: Vec<Distinction>,
}

/// A fact in which two devices of the same name differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distinction {
    pub fact: String,
    /// The word that this device's value adds to its model name, such as `vulkan` or `no_f16`.
    pub word: String,
}

impl Device {
    /// Creates a device for a `#[provider]` to return. The id must be unique among that provider's
    /// devices, and the same in every process.
    ///
    /// ```
    /// let device = hwtest::Device::new("vulkan-0")
    ///     .with_name("Radeon RX 7600")
    ///     .with_vendor(hwtest::Vendor::Amd)
    ///     .with_arch("gfx1102")
    ///     .with_memory(8 << 30)
    ///     .with_pci("03:00.0")
    ///     .with_fact("f16", true)
    ///     .with_env("WGPU_ADAPTER_NAME", "RX 7600");
    /// assert_eq!(device.pci.unwrap(), "0000:03:00.0");
    /// ```
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            vendor: Vendor::Other,
            id: id.into(),
            name: None,
            arch: None,
            memory: None,
            pci: None,
            index: 0,
            parent: None,
            apu: false,
            exclusive: false,
            by_index: false,
            fault: None,
            provider: None,
            facts: BTreeMap::new(),
            env: Changes::default(),
            distinctions: Vec::new(),
        }
    }

    /// Sets the model name. `#[gpu(each)]` makes an instance for each name, and more where devices
    /// of the same name differ in a fact.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the vendor, for conditions such as `nvidia`.
    #[must_use]
    pub fn with_vendor(self, vendor: Vendor) -> Self {
        Self { vendor, ..self }
    }

    /// Sets the architecture, for conditions on `arch`.
    #[must_use]
    pub fn with_arch(self, arch: impl Into<String>) -> Self {
        Self { arch: Some(arch.into()), ..self }
    }

    /// Sets the memory in bytes. A device of unknown memory is never leased to a test that has a
    /// memory budget.
    #[must_use]
    pub fn with_memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Sets the PCI address. Devices with the same address are locked as one device, even if
    /// different providers found them. An empty string, which many APIs return for a software
    /// device, means no address.
    #[must_use]
    pub fn with_pci(self, address: impl AsRef<str>) -> Self {
        let address = address.as_ref();
        // Keep an invalid address, so that the validation of the provider's devices reports it.
        let pci = pci_address(address).unwrap_or(address.to_owned());
        Self { pci: Some(pci).filter(|pci| !pci.is_empty()), ..self }
    }

    /// Adds a fact for the conditions of this provider's tests. A condition on a fact that none of
    /// the provider's devices has is an error, so set a missing feature to `false`.
    #[must_use]
    pub fn with_fact(mut self, name: impl Into<String>, value: impl Into<Fact>) -> Self {
        self.facts.insert(name.into(), value.into().into());
        self
    }

    /// Sets an environment variable in the worker that leases this device. If a lease has several
    /// devices, their different values are joined with commas.
    #[must_use]
    pub fn with_env(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.env.set(name.as_ref(), value);
        self
    }

    /// Creates a device of which only the vendor and the index are known.
    #[doc(hidden)]
    pub fn numbered(vendor: Vendor, index: usize) -> Self {
        Self { vendor, index, ..Self::new(index.to_string()) }
    }

    /// Returns the name of the provider or built-in vendor that found the device.
    #[doc(hidden)]
    pub fn origin(&self) -> &str {
        self.provider.as_deref().unwrap_or(self.vendor.name())
    }

    /// Returns the model name, which interchangeable devices share: the product name or a fallback,
    /// followed by the words of `distinctions`.
    #[doc(hidden)]
    pub fn model(&self) -> Cow<'_, str> {
        let otherwise = if self.provider.is_some() { &self.id } else { self.vendor.name() };
        let name = self.name.as_deref().or(self.arch.as_deref()).unwrap_or(otherwise);
        self.distinctions
            .iter()
            .fold(name.into(), |model, it| format!("{model} {}", it.word).into())
    }

    /// Returns whether the device is a MIG instance or a tile. Such a part has its GPU's PCI
    /// address.
    #[doc(hidden)]
    pub fn is_part(&self) -> bool {
        self.parent.is_some() || self.is_mig()
    }

    /// Returns whether both devices are the same hardware, or one is a part of the other.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        (self.id == other.id && self.origin() == other.origin())
            || (self.pci.is_some() && self.pci == other.pci && !(self.is_part() && other.is_part()))
    }

    #[doc(hidden)]
    pub fn is_among(&self, devices: &[Self]) -> bool {
        devices.iter().any(|other| other.is_same(self))
    }

    /// Returns whether the device is a MIG instance. A CUDA process can use only one of those.
    #[doc(hidden)]
    pub fn is_mig(&self) -> bool {
        self.provider.is_none() && self.id.starts_with("MIG-")
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.origin(), self.id)
    }
}

/// Normalizes a PCI address to Linux's form, `0000:02:00.0`, or returns `None` if it is invalid.
/// NVML writes a longer domain and uppercase digits, and `lspci` omits the domain.
pub fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.rsplit_once('.')?;
    let fields = rest.split(':').chain([function]).map(|field| u32::from_str_radix(field, 16).ok());
    let (domain, bus, slot, function) = match *fields.collect::<Option<Vec<_>>>()? {
        [bus, slot, function] => (0, bus, slot, function),
        [domain, bus, slot, function] => (domain, bus, slot, function),
        _ => return None,
    };
    (bus < 256 && slot < 32 && function < 8)
        .then(|| format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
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
    /// Any other vendor. This is the default for a provider's device.
    Other,
}

impl Vendor {
    /// The vendors whose devices hwtest detects without a provider.
    #[doc(hidden)]
    pub const ALL: [Self; 6] =
        [Self::Nvidia, Self::Amd, Self::Intel, Self::Ascend, Self::Tpu, Self::Apple];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        ["nvidia", "amd", "intel", "ascend", "tpu", "apple", "other"][self as usize]
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
