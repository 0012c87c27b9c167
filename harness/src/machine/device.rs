//! One accelerator, and the facts about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::vendor::amd;
use super::{Fact, Vendor, Version};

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

    pub(crate) fn fact(&self, name: &str) -> Option<Fact> {
        let arch = self.arch.as_deref();
        let is = |family: &[&str]| arch.is_some_and(|arch| family.contains(&arch));
        Some(match name {
            "vendor" => Fact::Text(self.vendor.to_string()),
            "arch" => Fact::Text(arch?.to_owned()),
            "memory" => Fact::Size(self.memory?),
            "compute" => {
                let digits = arch?.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic);
                let number: u64 = digits.parse().ok()?;
                Fact::Version(Version::new(number / 10, number % 10))
            }
            "instinct" => Fact::Bool(is(amd::INSTINCT)),
            "radeon" => Fact::Bool(is(amd::RADEON)),
            "apu" => Fact::Bool(self.apu || is(amd::APU)),
            vendor => Fact::Bool(vendor == self.vendor.name()),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.vendor, self.id)
    }
}
