//! `--show-config`: the machine's facts and the settings in force.

use std::collections::BTreeMap;

use crate::cli::Format;
use crate::environment::setting;
use crate::json;
use crate::machine::catalog::{self, Scope};
use crate::machine::{Device, Fact, Machine, MachineFile, Vendor};
use crate::plan::Instance;
use crate::settings::Settings;
use crate::text::{one_line, table};

/// Gives the text, and the probes that failed. A machine file leaves those out.
pub(crate) fn show_config(machine: &mut Machine, settings: &Settings) -> (String, Vec<String>) {
    let mut errors = Vec::new();
    let mut devices = Vec::new();
    for vendor in Vendor::ALL {
        machine
            .devices(Some(vendor))
            .map_or_else(|e| errors.push(e.to_string()), |found| devices.extend(found));
    }
    let devices_known = errors.is_empty();
    let mut facts = Vec::new();
    for entry in catalog::entries().filter(|entry| entry.scope == Scope::Machine) {
        match machine.fact(entry.name, &[]) {
            Ok(fact) => facts.push((entry.name.to_owned(), fact)),
            Err(error) => errors.push(error),
        }
    }
    if settings.format == Format::Json {
        // A broken driver must not turn into "no GPU" by way of a file.
        let file = MachineFile::describing(devices_known.then_some(devices), facts);
        return (json::indented(&file, 2).expect("the keys are strings"), errors);
    }
    let mut fact_rows = vec![row("gpus", devices_known.then_some(devices.len()), "unknown")];
    fact_rows.extend(facts.iter().map(|(name, fact)| row(name, fact.as_ref(), "none")));
    let device_table = match (devices.is_empty(), devices_known) {
        (false, _) => table(&devices.iter().map(device_row).collect::<Vec<_>>()),
        (true, true) => "  none\n".to_owned(),
        (true, false) => "  unknown\n".to_owned(),
    };
    let (facts, settings) = (table(&fact_rows), table(&settings_rows(settings)));
    (format!("Devices\n{device_table}\nFacts\n{facts}\nSettings\n{settings}\n"), errors)
}

fn row(name: &str, value: Option<impl ToString>, otherwise: &str) -> Vec<String> {
    vec![name.to_owned(), value.map_or(otherwise.to_owned(), |value| one_line(&value.to_string()))]
}

fn device_row(device: &Device) -> Vec<String> {
    let families = ["instinct", "radeon", "apu"].into_iter();
    let families: Vec<_> =
        families.filter(|family| device.fact(family) == Some(Fact::Bool(true))).collect();
    let cells = [device.arch.clone(), device.memory.map(|bytes| Fact::Size(bytes).to_string())];
    let known = [device.vendor.to_string(), device.id.clone()].into_iter();
    let last = [families.join(" "), device.name.clone().unwrap_or_default()];
    known.chain(cells.map(|cell| cell.unwrap_or("?".into()))).chain(last).collect()
}

fn settings_rows(settings: &Settings) -> Vec<Vec<String>> {
    let word = |value: &dyn std::fmt::Debug| Some(format!("{value:?}").to_lowercase());
    let list = |items: Vec<String>| Some(items.join(" ")).filter(|text| !text.is_empty());
    let Settings { flags, config, .. } = settings;
    vec![
        row("config", config.path().map(|path| path.display()), "none"),
        row("machine", flags.machine.as_ref().map(|path| path.display()), "detected"),
        row("isolation", word(&settings.isolation), ""),
        row("test-threads", Some(settings.threads), ""),
        row("timeout", settings.timeout(None).map(humantime::format_duration), "none"),
        row("timeout-scale", Some(settings.scale.0), ""),
        row("retries", Some(settings.retries(None)), ""),
        row("keep-output", word(&settings.keep), ""),
        row("shard", Some(settings.shard), ""),
        row("deny", list(flags.deny.iter().filter_map(|what| word(what)).collect()), "nothing"),
        row("tiers", list(config.tiers.keys().cloned().collect()), "none"),
        row("env", list(config.environment().shown()), "none"),
    ]
}

/// The kind of machine, for the journal: `linux-x86_64 8x gfx90a`. Devices are probed for it only
/// in a binary that has GPU tests, selected or not, so that all its shards name them alike.
pub(crate) fn machine_name<'a>(
    machine: &mut Machine,
    settings: &Settings,
    mut instances: impl Iterator<Item = &'a Instance>,
) -> String {
    let file = settings.flags.machine.as_ref().and_then(|path| path.file_stem());
    if let Some(name) =
        setting("HWTEST_MACHINE_NAME").or(file.map(|stem| stem.to_string_lossy().into()))
    {
        return name;
    }
    let mut kinds: BTreeMap<String, usize> = BTreeMap::new();
    if instances.any(|instance| instance.spec.gpu.is_some()) {
        // A failed probe is reported by the tests that need it.
        for device in machine.devices(None).unwrap_or_default() {
            *kinds.entry(device.arch.unwrap_or(device.vendor.to_string())).or_default() += 1;
        }
    }
    let devices: String = kinds.iter().map(|(kind, count)| format!(" {count}x {kind}")).collect();
    format!("{}-{}{devices}", std::env::consts::OS, std::env::consts::ARCH)
}
