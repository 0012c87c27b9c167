//! Validates the devices listed by a user's provider function or by a machine file.

use std::collections::HashSet;

use crate::environment;
use crate::model::{Device, pci_address};
use crate::protocol::Provider;

/// Validates the devices, marks them as belonging to `provider`, and groups them into models.
pub(super) fn adopt(provider: &Provider, mut devices: Vec<Device>) -> Result<Vec<Device>, String> {
    let mut seen = HashSet::new();
    for device @ Device { id, .. } in &devices {
        if !seen.insert(id) {
            return Err(format!("two {provider} devices have the id `{id}`"));
        }
        check(provider, device).map_err(|problem| format!("the device {id:?} {problem}"))?;
    }
    if let Provider::Named(name) = provider {
        for (index, device) in devices.iter_mut().enumerate() {
            (device.provider, device.index) = (Some(name.clone()), index);
        }
    }
    Ok(super::models::with_distinctions(devices))
}

fn check(provider: &Provider, Device { id, pci, facts, env, .. }: &Device) -> Result<(), String> {
    let is_in_masks = matches!(provider, Provider::BuiltIn(_));
    if id.is_empty() || id.contains(|c: char| c.is_control() || (c == ',' && is_in_masks)) {
        return Err("has an id that cannot stand in a mask or a report".into());
    }
    if let Some(pci) = pci.as_ref().filter(|pci| pci_address(pci).is_none()) {
        return Err(format!("has the PCI address {pci:?}; write one such as 0000:02:00.0"));
    }
    if let Some((name, _)) = facts.iter().find(|(_, fact)| fact.read().is_none()) {
        return Err(format!("has the fact `{name}`, which is no finite number"));
    }
    match env.iter().find(|(name, value)| !environment::is_valid(name, value.unwrap_or_default())) {
        Some((name, _)) => Err(format!("sets {name:?}, which the environment cannot hold")),
        None => Ok(()),
    }
}
