//! A package's test targets, and the harness that each is on.

use std::fmt;

use cargo_metadata::{DependencyKind, Package};
use toml_edit::DocumentMut;

use super::Result;
use super::edits::read;
use crate::harness::{calls_our_main, has_harness, kind_of};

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
    let ours = package.dependencies.iter().find(|dependency| dependency.name == "hwtest");
    let name = ours.map(|it| it.rename.as_deref().unwrap_or("hwtest"));
    let mut targets = Vec::new();
    for cargos in &package.targets {
        let harness = match has_harness(&manifest, cargos) {
            true if has_stand_in => Harness::Hwtest,
            true => Harness::Libtest,
            false if cargos.test && calls_our_main(&read(cargos.src_path.as_ref())?, name) => {
                Harness::Hwtest
            }
            false => Harness::Other,
        };
        if cargos.test {
            targets.push(Target { package, cargos, kind: kind_of(cargos), harness });
        }
    }
    Ok(targets)
}

pub(super) fn has_libtest_bench(package: &Package) -> bool {
    let manifest = read(package.manifest_path.as_ref()).ok().and_then(|text| text.parse().ok());
    let mut benches = package.targets.iter().filter(|target| target.is_bench());
    manifest.is_some_and(|manifest| benches.any(|bench| has_harness(&manifest, bench)))
}
