//! The cargo target of a binary without `main!`. rustc's list says nothing of it, so it is found from
//! the crate's root file, the binary's name and the package's Cargo.toml.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use crate::environment::variable;
use crate::model::{Binary, Source, TargetKind};
use crate::program;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct CargoToml {
    package: Table,
    lib: Table,
    bin: Vec<Table>,
    test: Vec<Table>,
    example: Vec<Table>,
    bench: Vec<Table>,
}

#[derive(Default, Deserialize)]
struct Table {
    name: Option<String>,
    path: Option<PathBuf>,
}

/// `root` is the crate's root file, relative to the workspace.
pub(crate) fn find_target(root: &str) -> Binary {
    let program = program::path().unwrap_or_default();
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    let cargos = variable("CARGO_MANIFEST_DIR").map(PathBuf::from);
    // Away from its package, only the hash in its name tells a binary from all others.
    let unknown = Binary {
        id: (*stem).into(),
        kind: TargetKind::of(root.as_ref()),
        directory: cargos.clone(),
        root: root.into(),
        source: Source::Compiler { has_plain_serial_test: false },
        ..Binary::default()
    };
    let starts = [cargos, Some(program.clone()), std::env::current_dir().ok()];
    let workspaces = starts.iter().flatten().flat_map(|start| start.ancestors());
    let crate_name = stem.rsplit_once('-').map_or(&*stem, |(name, _hash)| name);
    let mut with_root = workspaces.filter(|workspace| workspace.join(root).is_file());
    with_root.find_map(|workspace| in_workspace(workspace, crate_name, &unknown)).unwrap_or(unknown)
}

fn in_workspace(workspace: &Path, crate_name: &str, unknown: &Binary) -> Option<Binary> {
    let file = workspace.join(&unknown.root);
    let read = |directory: &Path| fs::read_to_string(directory.join("Cargo.toml")).ok();
    file.ancestors().skip(1).find_map(|directory| {
        let text = read(directory)?;
        let manifest: CargoToml = toml::from_str(&text).ok()?;
        let selector = manifest.selector(file.strip_prefix(directory).ok()?, crate_name)?;
        // It may be in any table of dependencies, under any name.
        let has_plain_serial_test = text.contains("serial_test")
            && !(text + &read(workspace).unwrap_or_default()).contains("hwtest-serial-test");
        Some(Binary {
            id: Binary::id_of(manifest.package.name.as_deref()?, &selector),
            package: manifest.package.name.clone(),
            selector: selector.into_iter().map(str::to_owned).collect(),
            directory: Some(directory.into()),
            source: Source::Compiler { has_plain_serial_test },
            ..unknown.clone()
        })
    })
}

impl CargoToml {
    /// Cargo's arguments for the target of this name whose root is `file`.
    fn selector<'a>(&'a self, file: &'a Path, crate_name: &str) -> Option<Vec<&'a str>> {
        let package = self.package.name.as_deref()?;
        let is_named = |name: &&str| name.replace('-', "_") == crate_name.replace('-', "_");
        let is_file = |path: &Path| {
            path.components().filter(|&part| part != Component::CurDir).eq(file.components())
        };
        if is_file(self.lib.path.as_deref().unwrap_or("src/lib.rs".as_ref())) {
            return is_named(&self.lib.name.as_deref().unwrap_or(package)).then(|| vec!["--lib"]);
        }
        let kinds = [
            ("--bin", &self.bin, "src"),
            ("--test", &self.test, "tests"),
            ("--example", &self.example, "examples"),
            ("--bench", &self.bench, "benches"),
        ];
        let declared = kinds.iter().find_map(|&(flag, tables, home)| {
            let has_file =
                |table: &&Table| table.path.as_deref().map_or(file.starts_with(home), is_file);
            let mut names =
                tables.iter().filter(has_file).filter_map(|table| table.name.as_deref());
            Some(vec![flag, names.find(is_named)?])
        });
        declared.or_else(|| {
            let &(flag, ..) = kinds.iter().find(|(.., home)| file.starts_with(home))?;
            let from_path = file.ancestors().take(2).filter_map(|path| path.file_stem()?.to_str());
            Some(vec![flag, from_path.chain([package]).find(is_named)?])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
