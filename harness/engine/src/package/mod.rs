//! Works out which cargo target a test binary was built from, and gives that target an id.

mod compiled;

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::environment::Changes;
use crate::model::{Binary, Compiled, Target, TargetKind, TestSource};
use crate::sys;

/// The parts of a Cargo.toml that describe targets.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct CargoToml {
    package: CargoTable,
    lib: CargoTable,
    bin: Vec<CargoTable>,
    test: Vec<CargoTable>,
    example: Vec<CargoTable>,
    bench: Vec<CargoTable>,
}

/// The `[package]` table, or the table of one target.
#[derive(Default, Deserialize)]
struct CargoTable {
    name: Option<String>,
    path: Option<PathBuf>,
    /// Only in `[package]`, like the three keys below: whether cargo auto-discovers this kind of
    /// target.
    autotests: Option<bool>,
    autobins: Option<bool>,
    autobenches: Option<bool>,
    autoexamples: Option<bool>,
}

/// Returns an id that is unique in the workspace, and does not depend on which targets run:
/// `package` for the library, and otherwise `package::target`. If targets share a name, all but the
/// first in the order test, bin, bench, example append their kind: `package::target/bin`.
///
/// `selector` has cargo's arguments for the target, and `directory` is the package's directory.
pub fn id(package: &str, selector: &[impl AsRef<str>], directory: Option<&Path>) -> Arc<str> {
    let (flag, name) = match selector {
        [flag, name] => (flag.as_ref(), name.as_ref()),
        [flag] if flag.as_ref() == "--doc" => ("--doc", "doc"),
        _ => return package.into(),
    };
    let is_taken = |directory: &Path| {
        let manifest: CargoToml =
            toml::from_str(&fs::read_to_string(directory.join("Cargo.toml")).ok()?).ok()?;
        let mut before = manifest.kinds().into_iter().take_while(|kind| kind.flag != flag);
        Some(before.any(|kind| kind.has(name, package, directory)))
    };
    match directory.filter(|_| flag != "--test").and_then(is_taken) {
        Some(true) => format!("{package}::{name}/{}", flag.trim_start_matches('-')).into(),
        _ => format!("{package}::{name}").into(),
    }
}

/// A package's targets of one kind: its tests, binaries, benchmarks or examples.
struct TargetsOfKind<'a> {
    flag: &'static str,
    declared: &'a [CargoTable],
    /// The directory in which this kind of target lives by default.
    home: &'static str,
    /// Whether cargo auto-discovers targets of this kind.
    is_discovered: bool,
}

impl TargetsOfKind<'_> {
    /// Whether a target of this kind has this name, either declared or auto-discovered.
    fn has(&self, name: &str, package: &str, directory: &Path) -> bool {
        let is_bin = self.flag == "--bin";
        let folder = directory.join(if is_bin { "src/bin" } else { self.home });
        let mut roots = vec![folder.join(format!("{name}.rs")), folder.join(name).join("main.rs")];
        roots.extend((is_bin && name == package).then(|| directory.join("src/main.rs")));
        self.declared.iter().any(|table| table.name.as_deref() == Some(name))
            || (self.is_discovered && roots.iter().any(|root| root.is_file()))
    }
}

/// Identifies the cargo target of `program` from what the binary reports about itself. `env` has
/// the environment variables that the binary runs with.
pub fn describe(target: &Target, program: &Path, env: &Changes) -> Binary {
    let bare = Binary {
        kind: TargetKind::of(Path::new(&*target.root)),
        root: (*target.root).into(),
        is_checked: target.is_checked,
        program: program.into(),
        ..Binary::default()
    };
    match &target.compiled {
        _ if target.is_rustdocs => {
            Binary { id: "doctest".into(), source: TestSource::Rustdoc, ..bare }
        }
        Some(compiled) if !target.has_rustcs_main => {
            let source = TestSource::Attributes { cfg: target.cfg.clone() };
            compiled::describe(compiled, env, Binary { source, ..bare })
        }
        compiled => {
            let source = TestSource::Compiler { has_plain_serial_test: false };
            find_target(compiled.as_ref(), Binary { source, ..bare }, env)
        }
    }
}

/// Whether the `Cargo.lock` of the binary's workspace lists a package of this name.
pub(crate) fn workspace_has(binary: &Binary, name: &str) -> bool {
    let mut upward = binary.directory.iter().flat_map(|directory| directory.ancestors());
    let locked = upward.find_map(|directory| fs::read(directory.join("Cargo.lock")).ok());
    locked
        .is_some_and(|locked| sys::find(&locked, format!("name = \"{name}\"").as_bytes()).is_some())
}

/// Identifies the target of a binary without `main!`, since rustc's test list does not name it.
/// Prefers the package's Cargo.toml. If none is found, falls back to what one of hwtest's
/// attributes recorded at compile time.
fn find_target(compiled: Option<&Compiled>, bare: Binary, env: &Changes) -> Binary {
    let (program, root) = (bare.program.clone(), bare.root.clone());
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    let manifest_dir = env.lookup("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let fallback = match compiled.filter(|it| it.package.is_some()) {
        Some(compiled) => compiled::describe(compiled, env, bare),
        // Only the hash in the file name distinguishes this binary from others.
        None => Binary { id: (*stem).into(), directory: manifest_dir.clone(), ..bare },
    };
    let starts = [manifest_dir, Some(program.clone()), std::env::current_dir().ok()];
    let workspaces = starts.iter().flatten().flat_map(|start| start.ancestors());
    let by_stem = stem.rsplit_once('-').map_or(&*stem, |(name, _hash)| name);
    let crate_name = compiled.map_or(by_stem, |it| &it.crate_name);
    let with_root = workspaces.filter(|workspace| workspace.join(&root).is_file());
    let mut found =
        with_root.filter_map(|workspace| in_workspace(workspace, crate_name, &fallback));
    found
        .find(|it| fallback.package.is_none() || it.package == fallback.package)
        .unwrap_or(fallback)
}

/// Searches upward from the binary's root file for a Cargo.toml that has the target `crate_name`,
/// and completes `unknown` from it.
fn in_workspace(workspace: &Path, crate_name: &str, unknown: &Binary) -> Option<Binary> {
    let file = workspace.join(&unknown.root);
    let read = |directory: &Path| fs::read_to_string(directory.join("Cargo.toml")).ok();
    file.ancestors().skip(1).find_map(|directory| {
        let text = read(directory)?;
        let manifest: CargoToml = toml::from_str(&text).ok()?;
        let selector = manifest.selector(file.strip_prefix(directory).ok()?, crate_name)?;
        // Search the raw text, since serial_test may be in any dependency table, under any name.
        let has_plain_serial_test = text.contains("serial_test")
            && !(text + &read(workspace).unwrap_or_default()).contains("hwtest-serial-test");
        Some(Binary {
            id: id(manifest.package.name.as_deref()?, &selector, Some(directory)),
            package: manifest.package.name.clone(),
            selector: selector.into_iter().map(str::to_owned).collect(),
            directory: Some(directory.into()),
            source: TestSource::Compiler { has_plain_serial_test },
            ..unknown.clone()
        })
    })
}

impl CargoToml {
    fn kinds(&self) -> [TargetsOfKind<'_>; 4] {
        let kind = |flag, declared, home, is_on: Option<bool>| TargetsOfKind {
            flag,
            declared,
            home,
            is_discovered: is_on != Some(false),
        };
        [
            kind("--test", &self.test, "tests", self.package.autotests),
            kind("--bin", &self.bin, "src", self.package.autobins),
            kind("--bench", &self.bench, "benches", self.package.autobenches),
            kind("--example", &self.example, "examples", self.package.autoexamples),
        ]
    }

    /// Returns cargo's arguments for the target with this crate name whose root file is `file`.
    fn selector<'a>(&'a self, file: &'a Path, crate_name: &str) -> Option<Vec<&'a str>> {
        let package = self.package.name.as_deref()?;
        let is_named = |name: &&str| name.replace('-', "_") == crate_name.replace('-', "_");
        let is_file = |path: &Path| {
            path.components().filter(|&part| part != Component::CurDir).eq(file.components())
        };
        if is_file(self.lib.path.as_deref().unwrap_or("src/lib.rs".as_ref())) {
            return is_named(&self.lib.name.as_deref().unwrap_or(package)).then(|| vec!["--lib"]);
        }
        let kinds = self.kinds();
        let declared =
            kinds.iter().find_map(|&TargetsOfKind { flag, declared: tables, home, .. }| {
                let has_file = |table: &&CargoTable| {
                    table.path.as_deref().map_or(file.starts_with(home), is_file)
                };
                let mut names =
                    tables.iter().filter(has_file).filter_map(|table| table.name.as_deref());
                Some(vec![flag, names.find(is_named)?])
            });
        declared.or_else(|| {
            let flag = kinds.iter().find(|kind| file.starts_with(kind.home))?.flag;
            let from_path = file.ancestors().take(2).filter_map(|path| path.file_stem()?.to_str());
            Some(vec![flag, from_path.chain([package]).find(is_named)?])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_of_one_name_have_distinct_ids() {
        let package = tempfile::tempdir().unwrap();
        let manifest = "package = {name = 'p', autobenches = false}\nbin = [{name = 'declared'}]";
        let files = [
            "tests/x.rs",
            "tests/doc/main.rs",
            "src/bin/x.rs",
            "src/main.rs",
            "benches/off.rs",
            "Cargo.toml",
        ];
        for file in files.map(|file| package.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap())
                .and_then(|()| fs::write(file, manifest))
                .unwrap();
        }
        for (selector, expected) in [
            ("--lib", "p"),
            ("--test x", "p::x"),
            ("--bin x", "p::x/bin"),
            ("--example x", "p::x/example"),
            ("--bin p", "p::p"),
            ("--bench p", "p::p/bench"),
            ("--example declared", "p::declared/example"),
            ("--example off", "p::off"),
            ("--doc", "p::doc/doc"),
        ] {
            assert_eq!(
                &*id("p", &Vec::from_iter(selector.split(' ')), Some(package.path())),
                expected
            );
        }
    }

    #[test]
    fn a_target_is_known_by_its_root_and_its_crates_name() {
        let text = "package.name = 'my-app'\nbin = [{name = 'a-tool', path = './tools/a.rs'}]\n\
                    test = [{name = 'slow', path = 'tests/it.rs'}, {name = 'pathless'}]";
        let manifest: CargoToml = toml::from_str(text).unwrap();
        for (file, crate_name, expected) in [
            ("src/lib.rs", "my_app", "--lib"),
            ("src/main.rs", "my_app", "--bin my-app"),
            ("src/bin/b-tool.rs", "b_tool", "--bin b-tool"),
            ("tools/a.rs", "a_tool", "--bin a-tool"),
            ("tests/it.rs", "slow", "--test slow"),
            ("tests/pathless.rs", "pathless", "--test pathless"),
            ("tests/my-ops/main.rs", "my_ops", "--test my-ops"),
            ("examples/show.rs", "show", "--example show"),
            ("src/lib.rs", "another_package", ""),
        ] {
            let selector = manifest.selector(file.as_ref(), crate_name);
            assert_eq!(selector.unwrap_or_default().join(" "), expected, "{file}");
        }
    }
}
