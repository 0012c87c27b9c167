//! `--show-config`: prints the machine's facts and the effective settings. Also derives the name of
//! the kind of machine for journals.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::env::consts::{ARCH, OS};

use crate::condition::{self, Atom, Expr};
use crate::facts::{find_program_on, mpi_launcher};
use crate::json;
use crate::machine::{
    Catalog, DeviceFacts, FactError, FactScope, Machine, MachineFile, prefer_discrete,
};
use crate::model::{Attribute, Device, Fact, Given, Manifest, Vendor};
use crate::options::{BinaryOptions, Config, Format, MachineOptions, Options};
use crate::report::journal::MachineKind;
use crate::secrets::is_secret;
use crate::text::{one_line, table};

/// Returns the text to print, and the errors of the probes that failed. In JSON, which is a machine
/// file, the facts whose probes failed are omitted.
///
/// `machines` has one element per binary, and must not be empty. The devices and settings shown are
/// those of the first binary.
pub(crate) fn show_config(
    machines: &mut [Machine],
    binaries: &[(&Manifest, &BinaryOptions)],
    options: &Options,
) -> (String, Vec<String>) {
    let (_, first) = binaries[0];
    let mut errors = Vec::new();
    let mut devices = Vec::new();
    for vendor in Vendor::ALL {
        machines[0]
            .devices(Some(vendor))
            .map_or_else(|e| errors.push(e.to_string()), |found| devices.extend(found));
    }
    let mut leased = devices.clone();
    prefer_discrete(&mut leased);
    errors.extend(BTreeSet::from_iter(leased.into_iter().flat_map(|device| device.fault)));
    let devices_known = errors.is_empty();
    devices.retain(|device| device.fault.is_none());
    let count = machines[0].fact("gpus", &[]).ok().flatten();
    let (mut facts, mut seen, mut provided) = (Vec::new(), HashSet::new(), BTreeMap::new());
    let mut asked = BTreeMap::new();
    for (machine, (manifest, own)) in machines.iter_mut().zip(binaries) {
        let catalog = machine.catalog().clone();
        for entry in catalog
            .entries()
            .filter(|it| it.scope == FactScope::Machine && seen.insert(it.name.to_owned()))
        {
            match machine.fact(entry.name, &[]) {
                Ok(fact) => facts.push((entry.name.to_owned(), fact)),
                Err(error) => errors.push(error.to_string()),
            }
        }
        for name in catalog.providers().iter().map(|provider| provider.name.to_string()) {
            if let Entry::Vacant(entry) = provided.entry(name) {
                match machine.provided(entry.key()) {
                    Ok(devices) => _ = entry.insert(devices),
                    Err(error) => errors.push(error.to_string()),
                }
            }
        }
        for subject in asked_for(manifest, &own.config, &catalog) {
            asked.entry(subject).or_insert_with_key(|(name, _)| machine.fact(name, &[]));
        }
        machine.stop_probing();
    }
    if options.report.format == Format::Json {
        // `env(..)` describes the caller's shell and not the machine, so it is omitted.
        let known = asked.into_iter().filter_map(|((name, _), fact)| Some((name, fact.ok()?)));
        facts.extend(known.filter(|(name, _)| !name.starts_with("env(") && name.contains('(')));
        // Omit the devices if probing failed, or the file would turn a broken driver into "no GPU".
        let file = MachineFile::describing(devices_known.then_some(devices), provided, facts);
        return (json::indented(&file, 2).expect("the keys are strings"), errors);
    }
    let mut fact_rows = vec![row("gpus", count, "unknown")];
    fact_rows.extend(facts.iter().map(|(name, fact)| row(name, fact.as_ref(), "none")));
    devices.extend(provided.into_values().flatten());
    let device_table = match (devices.is_empty(), devices_known) {
        (false, _) => table(&devices.iter().map(device_row).collect::<Vec<_>>()),
        (true, true) => "  none\n".to_owned(),
        (true, false) => "  unknown\n".to_owned(),
    };
    let search_path = first.env.lookup("PATH").unwrap_or_default();
    let asked = table(&Vec::from_iter(asked.into_iter().map(|it| asked_row(it, &search_path))));
    let asked =
        if asked.is_empty() { asked } else { format!("\nFacts that the tests ask for\n{asked}") };
    let (facts, settings) = (table(&fact_rows) + &asked, table(&settings_rows(options, first)));
    (format!("Devices\n{device_table}\nFacts\n{facts}\nSettings\n{settings}\n"), errors)
}

/// A fact as a condition writes it, such as `exe(gdb)`, and its argument alone.
type AskedFact = (String, Option<String>);

/// Returns every attribute that may apply to a test of this binary, from the sources and from
/// `hwtest.toml`.
fn attributes<'a>(manifest: &'a Manifest, config: &'a Config) -> impl Iterator<Item = &'a Given> {
    manifest
        .specs
        .iter()
        .flat_map(|spec| &spec.given)
        .chain(config.rules.for_binary(&manifest.binary.id))
}

/// Returns the machine facts that the tests' conditions mention. Conditions that do not parse are
/// ignored here, because a real run reports them.
fn asked_for(manifest: &Manifest, config: &Config, catalog: &Catalog) -> BTreeSet<AskedFact> {
    let all = || attributes(manifest, config);
    let mpi = all().any(|it| matches!(it.attribute, Attribute::Mpi(_))).then_some("mpi");
    let texts = all().flat_map(Given::conditions).map(|it| &*it.text);
    let conditions = Vec::from_iter(
        BTreeSet::from_iter(texts.chain(mpi)).into_iter().flat_map(condition::parse),
    );
    let is_of_machine = |atom: &&Atom| {
        catalog
            .entry(&atom.name.text)
            .is_some_and(|it| matches!(it.scope, FactScope::Machine | FactScope::Function(_)))
    };
    let atoms = conditions.iter().flat_map(Expr::atoms).filter(is_of_machine);
    atoms.map(|atom| (atom.subject(), atom.argument.as_ref().map(|it| it.text.clone()))).collect()
}

/// Returns the table row for a fact that tests ask for. If the fact is about a program, the row
/// includes the program's path.
fn asked_row(
    ((name, argument), fact): (AskedFact, Result<Option<Fact>, FactError>),
    search_path: &str,
) -> Vec<String> {
    let find_program = |name: &str| find_program_on(name.as_ref(), search_path.as_ref());
    let program = match (name.split('(').next(), &argument) {
        (Some("exe" | "version"), Some(program)) => find_program(program),
        (Some("oshrun"), _) => find_program("oshrun"),
        (Some("mpi" | "mpi_impl"), _) => mpi_launcher().ok().flatten(),
        _ => None,
    };
    let is_found = matches!(&fact, Ok(Some(fact)) if fact.is_true());
    let mut row = match fact {
        Ok(Some(Fact::Text(text))) if is_secret(&argument.unwrap_or_default(), &text) => {
            row(&name, Some("***"), "")
        }
        Ok(fact) => row(&name, fact, "none"),
        Err(error) => row(&name, Some(error), ""),
    };
    row.extend(program.filter(|_| is_found).map(|path| one_line(&path.to_string_lossy())));
    row
}

fn row(name: &str, value: Option<impl ToString>, otherwise: &str) -> Vec<String> {
    vec![name.to_owned(), value.map_or(otherwise.to_owned(), |value| one_line(&value.to_string()))]
}

fn device_row(device: &Device) -> Vec<String> {
    let families = ["instinct", "radeon", "apu"].into_iter();
    let families = families.filter(|family| device.fact(family) == Some(Fact::Bool(true)));
    let families = Vec::from_iter(families.chain(device.exclusive.then_some("exclusive")));
    let cells = [device.arch.clone(), device.memory.map(|bytes| Fact::Size(bytes).to_string())];
    let known = [device.origin().to_owned(), device.id.clone()].into_iter();
    let facts =
        device.facts.iter().filter_map(|(name, fact)| Some(format!("{name}={}", fact.read()?)));
    let added = Vec::from_iter(facts.chain(device.env.shown())).join(" ");
    let [name, pci] = [&device.name, &device.pci].map(|cell| cell.clone().unwrap_or_default());
    let last = [families.join(" "), name, pci, added].map(|cell| one_line(&cell));
    known.chain(cells.map(|cell| cell.unwrap_or("?".into()))).chain(last).collect()
}

fn settings_rows(
    Options { machine, select, run, report, .. }: &Options,
    binary: &BinaryOptions,
) -> Vec<Vec<String>> {
    let word = |value: &dyn std::fmt::Debug| Some(format!("{value:?}").to_lowercase());
    let list = |items: Vec<String>| Some(items.join(" ")).filter(|text| !text.is_empty());
    let config = &binary.config;
    vec![
        row(
            "config",
            list(config.paths().map(|path| path.display().to_string()).collect()),
            "none",
        ),
        row("machine", machine.file.as_ref().map(|path| path.display()), "detected"),
        row("isolation", word(&binary.isolation), ""),
        row("test-threads", Some(run.threads), ""),
        row("timeout", binary.limits.of(None).map(humantime::format_duration), "none"),
        row("timeout-scale", Some(binary.limits.scale.0), ""),
        row("retries", Some(binary.retries), ""),
        row("keep-output", word(&binary.keep), ""),
        row("tests-per-device", Some(config.tests_per_device()), ""),
        row("lease-by-index", Some(binary.leases_by_index), ""),
        row("shard", Some(select.shard), ""),
        row("deny", list(report.deny.iter().filter_map(|what| word(what)).collect()), "nothing"),
        row("tiers", list(config.tiers.keys().cloned().collect()), "none"),
        row("env", list(config.environment().shown()), "none"),
    ]
}

/// Returns the kind of machine for the journal, with a name such as `linux-x86_64 8x gfx90a`.
///
/// Devices are included only if there is a machine file or the binary has GPU tests. It does not
/// matter whether those tests are selected, so that all shards get the same name.
pub(crate) fn machine_kind(
    machine: &mut Machine,
    options: &MachineOptions,
    manifest: &Manifest,
    config: &Config,
) -> MachineKind {
    let mut kinds: BTreeMap<String, usize> = BTreeMap::new();
    let own = manifest.tests.iter().filter_map(|test| manifest.specs[test.spec].gpu.as_ref());
    let of_entries =
        config.rules.for_binary(&manifest.binary.id).filter_map(|given| match &given.attribute {
            Attribute::Gpu(gpu) => gpu.as_ref(),
            _ => None,
        });
    // `None` stands for the built-in vendors.
    let mut providers =
        BTreeSet::from_iter(own.chain(of_entries).map(|gpu| gpu.from.as_ref().map(|it| &it.text)));
    providers.retain(|name| name.is_none_or(|name| machine.catalog().has_provider(name)));
    let mut names = Vec::new();
    let mut condition = format!("os == {OS} and cpu_arch == {ARCH}");
    if options.file.is_some() || providers.contains(&None) {
        // A failed probe is reported by the tests that need it.
        let mut devices = machine.devices(None).unwrap_or_default();
        prefer_discrete(&mut devices);
        names.extend(devices.iter().map(Device::to_string));
        // A faulty GPU counts with the architecture of a working one, so that a node that has lost
        // a GPU keeps its name.
        let working = devices
            .iter()
            .find(|device| device.fault.is_none())
            .and_then(|device| device.arch.clone());
        let mut facts = BTreeSet::new();
        for Device { arch, vendor, fault, .. } in devices {
            let arch = arch.or(working.clone().filter(|_| fault.is_some()));
            let is_plain =
                |arch: &&String| arch.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            facts.insert(
                arch.as_ref()
                    .filter(is_plain)
                    .map_or(vendor.to_string(), |arch| format!("arch == {arch}")),
            );
            *kinds.entry(arch.unwrap_or(vendor.to_string())).or_default() += 1;
        }
        condition = if facts.is_empty() {
            condition + " and not gpu"
        } else {
            Vec::from_iter(facts).join(" and ")
        };
    }
    for provider in providers.into_iter().flatten() {
        for device in machine.provided(provider).unwrap_or_default() {
            names.push(device.to_string());
            *kinds.entry(device.model().into_owned()).or_default() += 1;
        }
    }
    let devices: String = kinds.iter().map(|(kind, count)| format!(" {count}x {kind}")).collect();
    let name = options.name.clone().unwrap_or(format!("{OS}-{ARCH}{devices}"));
    MachineKind { name, condition, tiers_with_env: config.tiers_with_env.clone(), devices: names }
}
