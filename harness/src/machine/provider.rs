//! Whoever finds devices: a built-in vendor, or a user's function.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::environment;
use crate::model::{Device, Vendor, pci_address};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Provider {
    BuiltIn(Vendor),
    Named(String),
}

impl Provider {
    /// Checks what a function or a machine file has listed, and makes the devices this provider's.
    pub(crate) fn adopt(&self, mut devices: Vec<Device>) -> Result<Vec<Device>, String> {
        let mut seen = HashSet::new();
        for device @ Device { id, .. } in &devices {
            if !seen.insert(id) {
                return Err(format!("two {self} devices have the id `{id}`"));
            }
            self.check(device).map_err(|problem| format!("the device {id:?} {problem}"))?;
        }
        if let Self::Named(name) = self {
            for (index, device) in devices.iter_mut().enumerate() {
                (device.provider, device.index) = (Some(name.clone()), index);
            }
        }
        Ok(devices)
    }

    fn check(&self, Device { id, pci, facts, env, .. }: &Device) -> Result<(), String> {
        let is_in_masks = matches!(self, Self::BuiltIn(_));
        if id.is_empty() || id.contains(|c: char| c.is_control() || (c == ',' && is_in_masks)) {
            return Err("has an id that cannot stand in a mask or a report".into());
        }
        if let Some(pci) = pci.as_ref().filter(|pci| pci_address(pci).is_none()) {
            return Err(format!("has the PCI address {pci:?}; write one such as 0000:02:00.0"));
        }
        if let Some((name, _)) = facts.iter().find(|(_, fact)| fact.read().is_none()) {
            return Err(format!("has the fact `{name}`, which is no finite number"));
        }
        match env
            .iter()
            .find(|(name, value)| !environment::is_valid(name, value.unwrap_or_default()))
        {
            Some((name, _)) => Err(format!("sets {name:?}, which the environment cannot hold")),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn(vendor) => vendor.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}
