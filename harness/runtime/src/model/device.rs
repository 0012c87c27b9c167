//! One accelerator, and its maker.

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
    /// Who made it.
    pub vendor: Vendor,
    /// What the vendor's visibility mask calls it: a UUID where there is one, else an index. A
    /// provider's device has the id that it was given.
    pub id: String,
    /// The product's name.
    pub name: Option<String>,
    /// Such as `sm_90` or `gfx942`.
    pub arch: Option<String>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// Its PCI address, such as `0000:02:00.0`.
    pub pci: Option<String>,
    /// Its number in the vendor's order, before any mask. MIG instances share their GPU's.
    #[doc(hidden)]
    pub index: usize,
    /// The id of the GPU that a MIG instance or a tile is part of.
    #[doc(hidden)]
    pub parent: Option<String>,
    /// Whether it is an APU although its architecture does not say so.
    #[doc(hidden)]
    pub apu: bool,
    /// Whether its driver lets only one process at a time use it.
    #[doc(hidden)]
    pub exclusive: bool,
    /// Whether a lease's mask has its index in place of its id.
    #[doc(hidden)]
    pub by_index: bool,
    /// Why it is there and yet cannot be used.
    #[doc(hidden)]
    pub fault: Option<String>,
    /// Absent for a built-in vendor's.
    #[doc(hidden)]
    pub provider: Option<String>,
    /// What its provider has added.
    #[doc(hidden)]
    pub facts: BTreeMap<String, Written>,
    /// The variables that its provider has added. Those of a built-in device hide the machine's other devices.
    #[doc(hidden)]
    pub env: Changes,
    /// The facts that tell it from other devices of its name. The engine fills this in.
    #[doc(hidden)]
    pub distinctions: Vec<Distinction>,
}

/// A fact in which two devices of one name differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distinction {
    pub fact: String,
    /// What stands for this device's value in its model, such as `vulkan` or `no_f16`.
    pub word: String,
}

impl Device {
    /// A device for a `#[provider]` to return. The id tells it from that
    /// provider's others, and must be the same in every process.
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

    /// Its model. `#[gpu(each)]` makes an instance for each name, and more where devices of one name differ in a
    /// fact.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Its maker, for conditions such as `nvidia`.
    #[must_use]
    pub fn with_vendor(self, vendor: Vendor) -> Self {
        Self { vendor, ..self }
    }

    /// Its architecture, for conditions on `arch`.
    #[must_use]
    pub fn with_arch(self, arch: impl Into<String>) -> Self {
        Self { arch: Some(arch.into()), ..self }
    }

    /// Its memory in bytes. Without it, the device serves no test that has a budget.
    #[must_use]
    pub fn with_memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Its PCI address. Devices with the same are one to the locks, whoever found them. An empty
    /// string, as many APIs give for a software device, is none.
    #[must_use]
    pub fn with_pci(self, address: impl AsRef<str>) -> Self {
        let address = address.as_ref();
        // One that is not valid stays, for the check of a provider's devices to report.
        let pci = pci_address(address).unwrap_or(address.to_owned());
        Self { pci: Some(pci).filter(|pci| !pci.is_empty()), ..self }
    }

    /// A fact for the conditions of this provider's tests. A name that none of its devices has is an
    /// error, so give a feature that is lacking as `false`.
    #[must_use]
    pub fn with_fact(mut self, name: impl Into<String>, value: impl Into<Fact>) -> Self {
        self.facts.insert(name.into(), value.into().into());
        self
    }

    /// A variable for the worker that leases it. Where a lease has several devices, their different
    /// values are joined with commas.
    #[must_use]
    pub fn with_env(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.env.set(name.as_ref(), value);
        self
    }

    /// A device that is known by its index, and of which nothing else is known.
    #[doc(hidden)]
    pub fn numbered(vendor: Vendor, index: usize) -> Self {
        Self { vendor, index, ..Self::new(index.to_string()) }
    }

    /// Who found it.
    #[doc(hidden)]
    pub fn origin(&self) -> &str {
        self.provider.as_deref().unwrap_or(self.vendor.name())
    }

    /// What it has in common with the others of its kind.
    #[doc(hidden)]
    pub fn model(&self) -> Cow<'_, str> {
        let otherwise = if self.provider.is_some() { &self.id } else { self.vendor.name() };
        let name = self.name.as_deref().or(self.arch.as_deref()).unwrap_or(otherwise);
        self.distinctions
            .iter()
            .fold(name.into(), |model, it| format!("{model} {}", it.word).into())
    }

    /// Whether it is a MIG instance or a tile, which has its GPU's PCI address.
    #[doc(hidden)]
    pub fn is_part(&self) -> bool {
        self.parent.is_some() || self.is_mig()
    }

    /// Whether the two are one piece of hardware, or one is a part of the other.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        (self.id == other.id && self.origin() == other.origin())
            || (self.pci.is_some() && self.pci == other.pci && !(self.is_part() && other.is_part()))
    }

    #[doc(hidden)]
    pub fn is_among(&self, devices: &[Self]) -> bool {
        devices.iter().any(|other| other.is_same(self))
    }

    /// A CUDA process cannot use more than one of these.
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

/// The address as Linux writes it. NVML has a longer domain and capitals, and `lspci` has no domain.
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
    /// That of a provider's device, unless it names one.
    Other,
}

impl Vendor {
    /// Those whose devices hwtest finds by itself.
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
