//! The facts about one device, and the variables of a lease.

use super::vendor::{Rules, amd};
use crate::environment::{Changes, Edits};
use crate::model::{Device, Fact, Vendor, Version};

pub(crate) trait DeviceFacts {
    fn fact(&self, name: &str) -> Option<Fact>;

    /// Whether a fault keeps it from saying what it is.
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

/// Leaves integrated graphics in only where there is nothing else.
pub(crate) fn prefer_discrete(devices: &mut Vec<Device>) {
    // Few compute libraries have code for a CPU's graphics.
    let is_integrated = |it: &Device| {
        it.provider.is_none() && it.arch.as_deref().is_some_and(|arch| amd::APU.contains(&arch))
    };
    if !devices.iter().all(is_integrated) {
        devices.retain(|device| !is_integrated(device));
    }
}

/// The variables of a test's attributes and of its lease. `inherited` gives what it would have otherwise.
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

/// The environment in which a process sees just these devices, which one vendor or provider has found.
fn lease_env(lease: &[Device]) -> Changes {
    let Some(first) = lease.first() else { return Changes::default() };
    if first.provider.is_none() {
        return Rules::of(first.vendor).mask(lease);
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

/// Mesa's OpenGL and Vulkan obey no vendor's mask, but can be held to one device.
fn mesa_env(lease: &[Device]) -> Changes {
    let mut env = Changes::default();
    if let [only] = lease
        && let Some(pci) = &only.pci
        && !only.is_part()
    {
        // A `!` after the address would hide the others from Vulkan too, but OpenGL then finds no such device.
        env.set("DRI_PRIME", format!("pci-{}", pci.replace([':', '.'], "_")));
        env.set("MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "1");
    }
    env
}
