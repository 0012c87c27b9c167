//! The facts of a single device, and the environment variables that confine a process to its leased
//! devices.

use super::vendor::{VendorRules, amd};
use crate::environment::{Changes, Edits};
use crate::model::{Device, Fact, Vendor, Version};

/// Looks up the facts that conditions can ask about a device.
pub(crate) trait DeviceFacts {
    fn fact(&self, name: &str) -> Option<Fact>;

    /// Returns whether the device is so faulty that it could not report its architecture.
    fn is_unknown(&self) -> bool;
}

impl DeviceFacts for Device {
    fn fact(&self, name: &str) -> Option<Fact> {
        if let Some(own) = self.facts.get(name) {
            return own.read();
        }
        let arch = self.arch.as_deref();
        let is = |family: &[&str]| arch.is_some_and(|arch| family.contains(&arch));
        Some(match name {
            "vendor" => Fact::Text(self.vendor.to_string()),
            "id" => Fact::Text(self.id.clone()),
            "name" => Fact::Text(self.name.clone()?),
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
            _ => Fact::Bool(
                Vendor::ALL.into_iter().find(|vendor| vendor.name() == name)? == self.vendor,
            ),
        })
    }

    fn is_unknown(&self) -> bool {
        self.fault.is_some() && self.arch.is_none()
    }
}

/// Removes integrated GPUs from `devices`, unless there are no other devices.
pub(crate) fn prefer_discrete(devices: &mut Vec<Device>) {
    // Few compute libraries ship kernels for integrated GPUs.
    let is_integrated = |it: &Device| {
        it.provider.is_none() && it.arch.as_deref().is_some_and(|arch| amd::APU.contains(&arch))
    };
    if !devices.iter().all(is_integrated) {
        devices.retain(|device| !is_integrated(device));
    }
}

/// Returns the environment changes for a test: the edits from its attributes, plus the variables of
/// its lease. `inherited` looks up the value that a variable would otherwise have.
pub(crate) fn test_env(
    edits: &Edits,
    lease: &[Device],
    inherited: impl Fn(&str) -> Option<String>,
) -> Changes {
    let mut env = mesa_env(lease);
    env.extend(edits.resolve(inherited).iter());
    env.extend(lease_env(lease).iter());
    env
}

/// Returns the variables that make only the leased devices visible to a process. All devices of a
/// lease come from one vendor or provider.
fn lease_env(lease: &[Device]) -> Changes {
    let Some(first) = lease.first() else { return Changes::default() };
    if first.provider.is_none() {
        return VendorRules::of(first.vendor).mask(lease);
    }
    let mut env = Changes::default();
    for (name, _) in lease.iter().flat_map(|device| device.env.iter()) {
        let all = lease.iter().flat_map(|device| device.env.iter());
        let mut values =
            Vec::from_iter(all.filter_map(|(key, value)| value.filter(|_| key == name)));
        values.dedup();
        env.set(name, values.join(","));
    }
    env
}

/// Returns the variables that select the leased device in Mesa's OpenGL and Vulkan drivers. Mesa
/// ignores the vendors' visibility masks, and can only select a single, whole device.
fn mesa_env(lease: &[Device]) -> Changes {
    let mut env = Changes::default();
    if let [only] = lease
        && let Some(pci) = &only.pci
        && !only.is_part()
    {
        // A `!` after the address would also hide the other devices from Vulkan, but OpenGL would
        // then fail to find this one.
        env.set("DRI_PRIME", format!("pci-{}", pci.replace([':', '.'], "_")));
        env.set("MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "1");
    }
    env
}
