//! The machine file: what `--machine` reads and `--show-config --format json` writes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Answer, Catalog, Question, Scope};
use crate::condition::{self, Expr};
use crate::model::{Device, Fact, Kind, Vendor};
use crate::{json, text};

const VERSION: u32 = 1;

/// What a file leaves out is probed as usual, the list of devices included.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MachineFile {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    devices: Option<Vec<Entry>>,
    #[serde(default)]
    facts: BTreeMap<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    vendor: Vendor,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arch: Option<String>,
    #[serde(default, deserialize_with = "size", skip_serializing_if = "Option::is_none")]
    memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    apu: bool,
}

/// A fact as it is written. What it means depends on the fact's kind.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, a number, a string or null")]
enum Value {
    Null,
    Bool(bool),
    Whole(u64),
    Number(f64),
    Text(String),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the machine file {}: {cause}", path.display())]
pub(crate) struct Error {
    path: PathBuf,
    cause: io::Error,
}

impl MachineFile {
    pub(crate) fn read(path: &Path, catalog: &Catalog) -> Result<Self, Error> {
        let file = text::read(path, 16).and_then(|text| Self::parse(&text, catalog));
        file.map_err(|cause| Error { path: path.to_owned(), cause })
    }

    pub(crate) fn parse(text: &str, catalog: &Catalog) -> io::Result<Self> {
        let file: Self = json::parse_version(text, VERSION)?;
        file.check(catalog).map_err(io::Error::other).map(|()| file)
    }

    fn check(&self, catalog: &Catalog) -> Result<(), String> {
        let mut seen = HashSet::new();
        for Entry { vendor, id, .. } in self.devices.iter().flatten() {
            if id.is_empty() || id.contains(|c: char| c == ',' || c.is_control()) {
                return Err(format!("the id {id:?} cannot stand in a mask"));
            }
            if !seen.insert((vendor, id)) {
                return Err(format!("two {vendor} devices have the id `{id}`"));
            }
        }
        self.facts.iter().try_for_each(|(key, value)| fact(key, value, catalog).map(drop))
    }

    pub(crate) fn describing(
        devices: Option<Vec<Device>>,
        facts: Vec<(String, Option<Fact>)>,
    ) -> Self {
        let entry = |Device { vendor, id, name, arch, memory, index, parent, apu }| Entry {
            vendor,
            id,
            name,
            arch,
            memory,
            index: Some(index),
            parent,
            apu,
        };
        let json = |fact| match fact {
            None => Value::Null,
            Some(Fact::Bool(value)) => Value::Bool(value),
            Some(Fact::Number(value)) => Value::Number(value),
            Some(Fact::Size(bytes)) => Value::Whole(bytes),
            Some(other) => Value::Text(other.to_string()),
        };
        Self {
            version: VERSION,
            devices: devices.map(|devices| devices.into_iter().map(entry).collect()),
            facts: facts.into_iter().map(|(name, fact)| (name, json(fact))).collect(),
        }
    }

    /// One file serves many binaries, each with its own probes, so an unknown fact is no error. But
    /// one that is close to a known name is likely a slip.
    pub(crate) fn warnings(&self, catalog: &Catalog) -> impl Iterator<Item = String> {
        let unknown = self
            .facts
            .iter()
            .filter(|(name, value)| matches!(fact(name, value, catalog), Ok(None)));
        unknown.filter_map(|(name, _)| {
            let nearest = text::suggestion(name, catalog.entries().map(|entry| entry.name));
            (!nearest.is_empty())
                .then(|| format!("the machine file's fact `{name}` is unknown{nearest}"))
        })
    }

    pub(super) fn into_answers(
        self,
        catalog: &Catalog,
    ) -> impl Iterator<Item = (Question, Answer)> {
        let mut by_vendor: HashMap<Vendor, Vec<Device>> = HashMap::new();
        if self.devices.is_some() {
            by_vendor.extend(Vendor::ALL.map(|vendor| (vendor, Vec::new())));
        }
        for Entry { vendor, id, name, arch, memory, index, parent, apu } in
            self.devices.into_iter().flatten()
        {
            let devices = by_vendor.entry(vendor).or_default();
            let index = index.unwrap_or(devices.len());
            devices.push(Device { vendor, id, name, arch, memory, index, parent, apu });
        }
        let devices =
            by_vendor.into_iter().map(|(v, d)| (Question::Devices(v), Answer::Devices(d)));
        devices.chain(
            self.facts.into_iter().filter_map(|(name, value)| fact(&name, &value, catalog).ok()?),
        )
    }
}

/// One entry of `facts`, or `None` if this binary does not know it.
fn fact(key: &str, value: &Value, catalog: &Catalog) -> Result<Option<(Question, Answer)>, String> {
    let Ok(Expr::Atom(atom)) = condition::parse(key) else {
        return Err(format!("`{key}` is not the name of a fact"));
    };
    let Some(entry) = catalog.entry(&atom.name.text) else { return Ok(None) };
    if matches!(entry.scope, Scope::Count | Scope::Device) {
        return Err(format!("`{key}` follows from `devices`, so it cannot stand in `facts`"));
    }
    let atom = catalog.subject(key).map_err(|_| format!("`{key}` is not the name of a fact"))?;
    let fact = typed(entry.kind, value).map_err(|problem| format!("the fact `{key}` {problem}"))?;
    Ok(Some((Question::about(&atom), Answer::Fact(fact))))
}

fn typed(kind: Kind, value: &Value) -> Result<Option<Fact>, String> {
    let (fact, written) = match (kind, value) {
        (Kind::Bool, Value::Bool(value)) => return Ok(Some(Fact::Bool(*value))),
        (_, Value::Null | Value::Bool(false)) => return Ok(None),
        // JSON makes the same number of 6.1 and 6.10.
        (Kind::Version, Value::Number(_)) => {
            return Err("is a version, so write it in quotes".to_owned());
        }
        (_, Value::Bool(true)) => (None, "true".to_owned()),
        (_, Value::Whole(number)) => (kind.parse(&number.to_string()), number.to_string()),
        (_, Value::Number(number)) => (kind.parse(&number.to_string()), number.to_string()),
        (_, Value::Text(text)) => (kind.parse(text), format!("{text:?}")),
    };
    fact.map(Some).ok_or_else(|| format!("must be {}, not {written}", kind.example()))
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    match typed(Kind::Size, &Value::deserialize(input)?) {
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
            (r#""devices": [{"vendor": "nvida"}]"#.to_owned(), "`apple` on line 2 column 24"),
            (r#""devices": [{"vendor": "nvida"}]"#.to_owned(), "unknown variant `nvida`"),
            (r#""device": []"#.to_owned(), "unknown field `device`"),
            (r#""facts": {,}"#.to_owned(), "on line 2 column 11"),
            (format!(r#""devices": [{device}, {device}]"#), "two amd devices have the id `0`"),
            (r#""facts": {"rocm": 6.10}"#.to_owned(), "`rocm` is a version, so write it in quotes"),
            (r#""facts": {"mpi": "yes"}"#.to_owned(), r#"must be true or false, not "yes""#),
            (r#""facts": {"gpus": 8}"#.to_owned(), "`gpus` follows from `devices`"),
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
