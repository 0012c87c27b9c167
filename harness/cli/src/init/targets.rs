//! Finds a package's test targets, and the harness that each one uses.

use std::fmt;

use cargo_metadata::{DependencyKind, Package};
use toml_edit::DocumentMut;

use super::Result;
use super::edits::read;
use crate::harness::{calls_our_main, has_harness, kind_of};

#[derive(Clone)]
pub(super) struct TestTarget<'a> {
    pub(super) package: &'a Package,
    pub(super) cargo_target: &'a cargo_metadata::Target,
    /// The target's kind as Cargo.toml spells it: `lib`, `bin`, `test`, `example` or `bench`.
    pub(super) kind: &'static str,
    pub(super) harness: HarnessKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HarnessKind {
    Hwtest,
    Libtest,
    Other,
}

impl fmt::Display for TestTarget<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.cargo_target.name)?;
        if self.kind == "lib" { Ok(()) } else { write!(f, " of {}", self.package.name) }
    }
}

/// Returns the targets of `package` that `cargo test` runs.
pub(super) fn of(package: &Package) -> Result<Vec<TestTarget<'_>>> {
    let manifest: DocumentMut = read(package.manifest_path.as_ref())?.parse()?;
    // hwtest-libtest does not replace libtest if it is renamed to anything but `test`, or is a
    // dependency for some platforms only.
    let has_stand_in = package.dependencies.iter().any(|it| {
        it.name == "hwtest-libtest"
            && it.kind == DependencyKind::Development
            && it.target.is_none()
            && it.rename.as_ref().is_none_or(|name| name == "test")
    });
    let ours = package.dependencies.iter().find(|dependency| dependency.name == "hwtest");
    let name = ours.map(|it| it.rename.as_deref().unwrap_or("hwtest"));
    let mut targets = Vec::new();
    for cargo_target in &package.targets {
        let harness = match has_harness(&manifest, cargo_target) {
            true if has_stand_in => HarnessKind::Hwtest,
            true => HarnessKind::Libtest,
            false
                if cargo_target.test
                    && calls_our_main(&read(cargo_target.src_path.as_ref())?, name) =>
            {
                HarnessKind::Hwtest
            }
            false => HarnessKind::Other,
        };
        if cargo_target.test {
            targets.push(TestTarget {
                package,
                cargo_target,
                kind: kind_of(cargo_target),
                harness,
            });
        }
    }
    Ok(targets)
}

/// Whether the package has a benchmark target on the default harness.
pub(super) fn has_libtest_bench(package: &Package) -> bool {
    let manifest = read(package.manifest_path.as_ref()).ok().and_then(|text| text.parse().ok());
    let mut benches = package.targets.iter().filter(|target| target.is_bench());
    manifest.is_some_and(|manifest| benches.any(|bench| has_harness(&manifest, bench)))
}
