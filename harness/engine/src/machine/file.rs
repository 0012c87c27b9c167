//! The machine file: a JSON description of devices and facts, which `--machine` reads and
//! `--show-config --format json` writes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Answer, Catalog, FactScope, Provider, Question};
use crate::condition::{self, Expr};
use crate::model::{Device, Fact, Kind, Vendor};
use crate::{json, text};

const VERSION: u32 = 1;

/// A parsed machine file. Anything that it omits, including the list of devices, is probed as
/// usual.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MachineFile {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    devices: Option<Vec<DeviceEntry>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    providers: BTreeMap<String, Vec<DeviceEntry>>,
    #[serde(default)]
    facts: BTreeMap<String, RawFact>,
}

/// One device in the file.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceEntry {
    /// Required, except for a provider's device.
    vendor: Option<Vendor>,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arch: Option<String>,
    #[serde(default, deserialize_with = "size", skip_serializing_if = "Option::is_none")]
    memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    apu: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exclusive: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    facts: BTreeMap<String, DeviceFact>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
}

/// A fact that a provider set on a device. The catalog does not know the kind of such a fact, so
/// the JSON form must show it.
#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected true, false, a number, a string, or an object with a `size` or a `version`"
)]
enum DeviceFact {
    Bool(bool),
    Number(f64),
    Text(String),
    Size { size: RawFact },
    Version { version: RawFact },
}

impl DeviceFact {
    fn of(fact: Fact) -> Self {
        match fact {
            Fact::Bool(value) => Self::Bool(value),
            Fact::Number(value) => Self::Number(value),
            Fact::Size(bytes) => Self::Size { size: RawFact::Whole(bytes) },
            Fact::Version(version) => Self::Version { version: RawFact::Text(version.to_string()) },
            text => Self::Text(text.to_string()),
        }
    }

    fn read(&self) -> Result<Option<Fact>, String> {
        match self {
            Self::Bool(value) => Ok(Some(Fact::Bool(*value))),
            Self::Number(value) => Ok(Some(Fact::Number(*value))),
            Self::Text(text) => Ok(Some(Fact::Text(text.clone()))),
            Self::Size { size } => typed(Kind::Size, size),
            Self::Version { version } => typed(Kind::Version, version),
        }
    }
}

impl DeviceEntry {
    fn of(device: Device) -> Self {
        let Device { vendor, id, name, arch, memory, pci, index, parent, apu, exclusive, .. } =
            device;
        let Device { provider, facts, env, .. } = device;
        let facts =
            facts.into_iter().filter_map(|(name, fact)| Some((name, DeviceFact::of(fact.read()?))));
        let env =
            env.iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        let index = provider.is_none().then_some(index);
        Self {
            vendor: Some(vendor),
            id,
            name,
            arch,
            memory,
            pci,
            index,
            parent,
            apu,
            exclusive,
            facts: facts.collect(),
            env,
        }
    }

    /// Converts the entry to a device. `position` is its index among the devices of the same vendor
    /// or provider.
    fn device(&self, position: usize) -> Result<Device, String> {
        let mut device = Device {
            vendor: self.vendor.unwrap_or(Vendor::Other),
            name: self.name.clone(),
            arch: self.arch.clone(),
            memory: self.memory,
            index: self.index.unwrap_or(position),
            parent: self.parent.clone(),
            apu: self.apu,
            exclusive: self.exclusive,
            env: self.env.iter().map(|(name, value)| (&**name, Some(&**value))).collect(),
            ..Device::new(&self.id).with_pci(self.pci.as_deref().unwrap_or_default())
        };
        for (name, written) in &self.facts {
            let fact = written
                .read()
                .map_err(|problem| format!("the fact `{name}` of `{}` {problem}", self.id))?;
            device.facts.extend(fact.map(|fact| (name.clone(), fact.into())));
        }
        Ok(device)
    }
}

/// A fact's JSON value, before it is interpreted according to the fact's kind.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, a number, a string or null")]
enum RawFact {
    Null,
    Bool(bool),
    Whole(u64),
    Number(f64),
    Text(String),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the machine file {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl MachineFile {
    pub fn read(path: &Path, catalog: &Catalog) -> Result<Self, Error> {
        let file = text::read(path, 16).and_then(|text| Self::parse(&text, catalog));
        file.map_err(|cause| Error { path: path.to_owned(), cause })
    }

    pub fn parse(text: &str, catalog: &Catalog) -> io::Result<Self> {
        let file: Self = json::parse_version(text, VERSION)?;
        file.check(catalog).map_err(io::Error::other).map(|()| file)
    }

    fn check(&self, catalog: &Catalog) -> Result<(), String> {
        for DeviceEntry { vendor, id, facts, env, .. } in self.devices.iter().flatten() {
            if vendor.is_none_or(|vendor| vendor == Vendor::Other)
                || !facts.is_empty()
                || !env.is_empty()
            {
                return Err(format!(
                    "the device `{id}` needs a known `vendor` and no `facts` or `env`, or else belongs under `providers`"
                ));
            }
        }
        self.lists()?;
        self.facts.iter().try_for_each(|(key, value)| fact(key, value, catalog).map(drop))
    }

    /// Returns the validated devices of each vendor and provider that the file covers.
    fn lists(&self) -> Result<Vec<(Provider, Vec<Device>)>, String> {
        let built_in = self.devices.iter().flat_map(|entries| {
            Vendor::ALL.map(|vendor| {
                (
                    Provider::BuiltIn(vendor),
                    Vec::from_iter(entries.iter().filter(|it| it.vendor == Some(vendor))),
                )
            })
        });
        let named = self
            .providers
            .iter()
            .map(|(name, entries)| (Provider::Named(name.clone()), entries.iter().collect()));
        let list = |(provider, entries): (Provider, Vec<&DeviceEntry>)| {
            let devices =
                entries.iter().enumerate().map(|(position, entry)| entry.device(position));
            super::provider::adopt(&provider, devices.collect::<Result<_, _>>()?)
                .map(|devices| (provider, devices))
        };
        built_in.chain(named).map(list).collect()
    }

    /// Builds the file that describes the given devices and facts.
    pub(crate) fn describing(
        devices: Option<Vec<Device>>,
        provided: BTreeMap<String, Vec<Device>>,
        facts: Vec<(String, Option<Fact>)>,
    ) -> Self {
        let entries = |devices: Vec<Device>| devices.into_iter().map(DeviceEntry::of).collect();
        let json = |fact| match fact {
            None => RawFact::Null,
            Some(Fact::Bool(value)) => RawFact::Bool(value),
            Some(Fact::Number(value)) => RawFact::Number(value),
            Some(Fact::Size(bytes)) => RawFact::Whole(bytes),
            Some(other) => RawFact::Text(other.to_string()),
        };
        Self {
            version: VERSION,
            devices: devices.map(entries),
            providers: provided
                .into_iter()
                .map(|(name, devices)| (name, entries(devices)))
                .collect(),
            facts: facts.into_iter().map(|(name, fact)| (name, json(fact))).collect(),
        }
    }

    /// Returns a warning for each unknown fact whose name looks like a typo of a known one. An
    /// unknown fact is not an error, because one file serves many binaries with different probes.
    pub(crate) fn warnings(&self, catalog: &Catalog) -> impl Iterator<Item = String> {
        let unknown = self.facts.iter().filter(|(name, value)| {
            matches!(fact(name, value, catalog), Ok(None)) && !is_other_binarys_probe(name, catalog)
        });
        unknown.filter_map(|(name, _)| {
            let nearest = text::suggestion(name, catalog.entries().map(|entry| entry.name));
            (!nearest.is_empty())
                .then(|| format!("the machine file's fact `{name}` is unknown{nearest}"))
        })
    }

    /// Converts the file to the answers that probing would otherwise provide.
    pub(super) fn into_answers(
        self,
        catalog: &Catalog,
    ) -> impl Iterator<Item = (Question, Answer)> {
        let lists = self.lists().expect("the file has been checked").into_iter();
        let devices = lists
            .map(|(provider, devices)| (Question::Devices(provider), Answer::Devices(devices)));
        devices.chain(
            self.facts.into_iter().filter_map(|(name, value)| fact(&name, &value, catalog).ok()?),
        )
    }
}

/// Parses one entry of `facts`. Returns `None` if this binary does not know the fact.
fn fact(
    key: &str,
    value: &RawFact,
    catalog: &Catalog,
) -> Result<Option<(Question, Answer)>, String> {
    let Ok(Expr::Atom(atom)) = condition::parse(key) else {
        return Err(format!("`{key}` is not the name of a fact"));
    };
    let Some(entry) = catalog.entry(&atom.name.text) else { return Ok(None) };
    if is_other_binarys_probe(key, catalog) {
        return Ok(None);
    }
    if matches!(entry.scope, FactScope::Count | FactScope::Device | FactScope::Test(_)) {
        return Err(format!(
            "`{key}` is derived from `devices` or from each test, so remove it from `facts`"
        ));
    }
    let atom = catalog.subject(key).map_err(|_| format!("`{key}` is not the name of a fact"))?;
    let fact = typed(entry.kind, value).map_err(|problem| format!("the fact `{key}` {problem}"))?;
    Ok(Some((super::question_about(&atom), Answer::Fact(fact))))
}

/// Returns whether `key` should be read as the name of another binary's probe, although it is also
/// a built-in name. A file may predate these built-in names and use one for a probe.
fn is_other_binarys_probe(key: &str, catalog: &Catalog) -> bool {
    ["id", "lib", "name", "param", "variant"].contains(&key) && !catalog.has_probe(key)
}

/// Interprets `value` as a fact of `kind`. `None` means that the machine lacks the fact.
fn typed(kind: Kind, value: &RawFact) -> Result<Option<Fact>, String> {
    let (fact, written) = match (kind, value) {
        (Kind::Bool, RawFact::Bool(value)) => return Ok(Some(Fact::Bool(*value))),
        (_, RawFact::Null | RawFact::Bool(false)) => return Ok(None),
        // As JSON numbers, 6.1 and 6.10 are equal.
        (Kind::Version, RawFact::Number(_)) => {
            return Err("is a version, so write it in quotes".to_owned());
        }
        (_, RawFact::Bool(true)) => (None, "true".to_owned()),
        (_, RawFact::Whole(number)) => (kind.parse(&number.to_string()), number.to_string()),
        (_, RawFact::Number(number)) => (kind.parse(&number.to_string()), number.to_string()),
        (_, RawFact::Text(text)) => (kind.parse(text), format!("{text:?}")),
    };
    fact.map(Some).ok_or_else(|| format!("must be {}, not {written}", kind.example()))
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    match typed(Kind::Size, &RawFact::deserialize(input)?) {
        Ok(Some(Fact::Size(bytes))) => Ok(Some(bytes)),
        Ok(_) => Ok(None),
        Err(problem) => Err(D::Error::custom(format_args!("`memory` {problem}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_file_gives_its_place_and_cause() {
        let device = r#"{"vendor": "amd", "id": "0"}"#;
        for (rest, expected) in [
            (r#""devices": [{"vendor": "nvida"}]"#.to_owned(), "`other` on line 2 column 24"),
            (r#""devices": [{"vendor": "nvida"}]"#.to_owned(), "unknown variant `nvida`"),
            (r#""devices": [{"id": "0"}]"#.to_owned(), "`0` needs a known `vendor`"),
            (
                r#""providers": {"p": [{"id": "0", "pci": "2"}]}"#.to_owned(),
                r#""0" has the PCI address "2""#,
            ),
            (
                r#""providers": {"p": [{"id": "0", "facts": {"f": {"size": "big"}}}]}"#.to_owned(),
                "`f` of `0` must be a size",
            ),
            (r#""device": []"#.to_owned(), "unknown field `device`"),
            (r#""facts": {,}"#.to_owned(), "on line 2 column 11"),
            (format!(r#""devices": [{device}, {device}]"#), "two amd devices have the id `0`"),
            (r#""facts": {"rocm": 6.10}"#.to_owned(), "`rocm` is a version, so write it in quotes"),
            (r#""facts": {"mpi": "yes"}"#.to_owned(), r#"must be true or false, not "yes""#),
            (r#""facts": {"gpus": 8}"#.to_owned(), "`gpus` is derived from `devices`"),
        ] {
            let error =
                MachineFile::parse(&format!("{{\"version\": 1,\n{rest}}}"), &Catalog::default())
                    .err()
                    .unwrap();
            let error = error.to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_newer_file_is_refused_by_its_version() {
        let error =
            MachineFile::parse(r#"{"version": 2, "novel": 1}"#, &Catalog::default()).err().unwrap();
        assert_eq!(error.to_string(), "it has version 2, and this hwtest reads version 1");
    }
}
