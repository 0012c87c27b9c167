//! The facts about one device.

use super::vendor::amd;
use crate::model::{Device, Fact, Version};

impl Device {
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
