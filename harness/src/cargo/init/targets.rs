//! A package's test targets, and the harness that each is on.

use std::fmt;

use cargo_metadata::{DependencyKind, Package, TargetKind};
use toml_edit::{DocumentMut, Item};

use super::Result;
use super::edits::read;
use crate::lost::Tokens;

#[derive(Clone)]
pub(super) struct Target<'a> {
    pub(super) package: &'a Package,
    pub(super) cargos: &'a cargo_metadata::Target,
    /// As in Cargo.toml: `lib`, `bin`, `test`, `example` or `bench`.
    pub(super) kind: &'static str,
    pub(super) harness: Harness,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harness {
    Hwtest,
    Libtest,
    Other,
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.cargos.name)?;
        if self.kind == "lib" { Ok(()) } else { write!(f, " of {}", self.package.name) }
    }
}

pub(super) fn of(package: &Package) -> Result<Vec<Target<'_>>> {
    let manifest: DocumentMut = read(package.manifest_path.as_ref())?.parse()?;
    // Under another name, or for some platforms only, it does not take libtest's place.
    let has_stand_in = package.dependencies.iter().any(|it| {
        it.name == "hwtest-libtest"
            && it.kind == DependencyKind::Development
            && it.target.is_none()
            && it.rename.as_ref().is_none_or(|name| name == "test")
    });
    let mut targets = Vec::new();
    for cargos in &package.targets {
        let kind = match cargos.kind[0] {
            TargetKind::Bin => "bin",
            TargetKind::Test => "test",
            TargetKind::Example => "example",
            TargetKind::Bench => "bench",
            _ => "lib",
        };
        let harness = match has_harness(&manifest, kind, &cargos.name) {
            true if has_stand_in => Harness::Hwtest,
            true => Harness::Libtest,
            false if cargos.test && calls_our_main(&read(cargos.src_path.as_ref())?, package) => {
                Harness::Hwtest
            }
            false => Harness::Other,
        };
        if cargos.test {
            targets.push(Target { package, cargos, kind, harness });
        }
    }
    Ok(targets)
}

/// Cargo's metadata does not say.
fn has_harness(manifest: &DocumentMut, kind: &str, name: &str) -> bool {
    let Some(item) = manifest.get(kind) else { return true };
    let mut tables = (0..).map_while(|position| item.get(position));
    let is_it = |table: &&Item| table.get("name").and_then(Item::as_str) == Some(name);
    let table = if kind == "lib" { Some(item) } else { tables.find(is_it) };
    table.and_then(|table| table.get("harness")?.as_bool()) != Some(false)
}

fn calls_our_main(source: &str, package: &Package) -> bool {
    let ours = package.dependencies.iter().find(|dependency| dependency.name == "hwtest");
    let name = ours.and_then(|it| it.rename.as_deref()).unwrap_or("hwtest").replace('-', "_");
    Vec::from_iter(Tokens::new(source)).windows(4).any(|tokens| match *tokens {
        [path, ":", ":", "main"] => path == name,
        [_, before, "main", "!"] => before != ":" && ours.is_some(),
        _ => false,
    })
}

pub(super) fn has_libtest_bench(package: &Package) -> bool {
    let manifest = read(package.manifest_path.as_ref()).ok().and_then(|text| text.parse().ok());
    let mut benches = package.targets.iter().filter(|target| target.is_bench());
    manifest
        .is_some_and(|manifest| benches.any(|bench| has_harness(&manifest, "bench", &bench.name)))
}
