//! Edits Cargo.toml for `init`: adds hwtest's crates as dev-dependencies, and turns off their debug
//! information.

use std::collections::BTreeMap;
use std::path::Path;

use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use super::Result;
use super::edits::{FileEdit, read};
use crate::origin::{Crate, CrateSource, HWTEST, LIBTEST, SERIAL_TEST};

const DEFAULT_FEATURES: &str = "default-features";

/// Returns the edits to the manifests of `packages` and to the workspace's root manifest.
pub(super) fn edit(
    Metadata { workspace_root, packages: all_packages, .. }: &Metadata,
    packages: &[&Package],
    origin: &CrateSource,
    is_thin: bool,
) -> Result<Vec<FileEdit>> {
    let root = workspace_root.as_std_path();
    let root_path = root.join("Cargo.toml");
    let mut manifests = BTreeMap::new();
    for path in packages.iter().map(|it| it.manifest_path.as_std_path()).chain([&*root_path]) {
        let text = read(path)?;
        manifests.insert(path, (text.parse::<DocumentMut>()?, text));
    }
    let shared = manifests[&*root_path]
        .0
        .get("workspace")
        .and_then(|it| entry_for(HWTEST, it.get("dependencies")?));
    let origin =
        shared.and_then(|entry| CrateSource::of_entry(entry, root)).unwrap_or(origin.clone());

    let mut has_engine = false;
    for package in packages {
        let (document, _) =
            manifests.get_mut(package.manifest_path.as_std_path()).expect("it has been read");
        let is_thin = is_thin || find(package, HWTEST).is_some_and(lacks_engine);
        has_engine |= !is_thin || find(package, LIBTEST).is_some_and(|it| !lacks_engine(it));
        add_dependencies(document, package, &origin, is_thin)?;
    }
    for (document, _) in manifests.values_mut().filter(|_| is_thin) {
        make_thin(document);
    }
    let (document, _) = manifests.get_mut(&*root_path).expect("it has been read");
    let is_direct_dependency =
        |name: &str| all_packages.iter().flat_map(|it| &it.dependencies).any(|it| it.name == name);
    drop_debug_information(document, has_engine && !is_thin, is_direct_dependency)
        .ok_or("`profile.dev.package` is not a table")?;

    let edit = |(path, (document, text)): (&Path, (DocumentMut, String))| {
        let is_same =
            text.parse::<DocumentMut>().is_ok_and(|it| it.to_string() == document.to_string());
        (!is_same).then(|| FileEdit::of_document(path.into(), Some(text), &document))
    };
    Ok(manifests.into_iter().filter_map(edit).collect())
}

/// Returns the key of the dev-dependencies table. Before edition 2024, cargo also accepts
/// `dev_dependencies`.
fn dev_dependencies(parent: &dyn TableLike) -> &'static str {
    if parent.contains_key("dev_dependencies") { "dev_dependencies" } else { "dev-dependencies" }
}

fn is_entry_for(ours: Crate, name: &str, entry: &Item) -> bool {
    entry.get("package").and_then(Item::as_str).unwrap_or(name) == ours.name
}

/// Finds the entry for one of our crates in a table of dependencies, even if it is renamed.
fn entry_for(ours: Crate, table: &Item) -> Option<&Item> {
    let mut entries = table.as_table_like()?.iter();
    entries.find(|(name, entry)| is_entry_for(ours, name, entry)).map(|(_, entry)| entry)
}

/// Finds the package's dependency on one of our crates that tests can use on every platform.
fn find(package: &Package, ours: Crate) -> Option<&Dependency> {
    let is_it = |it: &&Dependency| {
        it.name == ours.name && it.kind != DependencyKind::Build && it.target.is_none()
    };
    package.dependencies.iter().find(is_it)
}

fn lacks_engine(dependency: &Dependency) -> bool {
    !dependency.uses_default_features && dependency.features.iter().all(|it| it != "engine")
}

fn add_dependencies(
    document: &mut DocumentMut,
    package: &Package,
    origin: &CrateSource,
    is_thin: bool,
) -> Result<()> {
    let directory =
        package.manifest_path.parent().expect("a manifest is in a directory").as_std_path();
    let name = dev_dependencies(document.as_table());
    let mut tables = [name, "dependencies"].into_iter().filter_map(|name| document.get(name));
    let own = tables.find_map(|table| CrateSource::of_entry(entry_for(HWTEST, table)?, directory));
    let origin = own.as_ref().unwrap_or(origin);

    for ours in [HWTEST, LIBTEST].into_iter().filter(|&ours| find(package, ours).is_none()) {
        let mut keys = origin.keys(ours, directory);
        keys.extend(is_thin.then_some((DEFAULT_FEATURES, false)));
        let version = keys.get("version").filter(|_| keys.len() == 1).and_then(|it| it.as_str());
        let table = document.entry(name).or_insert(Table::new().into()).as_table_like_mut();
        table
            .ok_or(format!("`{name}` is not a table"))?
            .insert(ours.name, version.map_or(value(keys.clone()), value));
    }
    let is_serial_test = |it: &&Dependency| it.name == "serial_test" && is_replaceable(it);
    for original in package.dependencies.iter().filter(is_serial_test) {
        if let Some(table) = dev_dependencies_with(document, original) {
            replace_serial_test(table, original, origin.keys(SERIAL_TEST, directory));
        }
    }
    Ok(())
}

/// Sets `default-features = false` on a manifest's existing entries for hwtest and hwtest-libtest.
fn make_thin(document: &mut DocumentMut) {
    let name = dev_dependencies(document.as_table());
    for path in [&[name][..], &["dependencies"], &["workspace", "dependencies"]] {
        let root: &mut dyn TableLike = document.as_table_mut();
        let table =
            path.iter().try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut());
        for (name, entry) in table.into_iter().flat_map(|table| table.iter_mut()) {
            let is_ours =
                [HWTEST, LIBTEST].into_iter().any(|ours| is_entry_for(ours, &name, entry));
            let is_done = entry.get(DEFAULT_FEATURES).and_then(Item::as_bool) == Some(false);
            // Skip `workspace = true`: a member cannot turn off the workspace's default features,
            // and the workspace's entry is changed too.
            if !is_ours || is_done || entry.get("workspace").is_some() {
                continue;
            }
            if let Some(version) = entry.as_value().filter(|it| it.is_str()) {
                let mut keys =
                    InlineTable::from_iter([("version", version.as_str().unwrap_or_default())]);
                *keys.decor_mut() = version.decor().clone();
                *entry = Item::Value(keys.into());
            }
            entry[DEFAULT_FEATURES] = value(false);
            entry.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
        }
    }
}

/// Turns off debug information for our crates and their largest dependencies. It would be most of
/// each test binary, and the linker copies it after every edit.
///
/// Crates that the user depends on directly keep theirs. Crates that are not in the
/// build get no entry, since cargo would warn about it. Returns `None` if `profile.dev.package` is
/// not a table.
fn drop_debug_information(
    document: &mut DocumentMut,
    has_engine: bool,
    is_direct_dependency: impl Fn(&str) -> bool,
) -> Option<()> {
    let is_off = |profile: Option<&Item>| {
        let debug = profile.and_then(|it| it.get("debug"));
        debug.is_some_and(|it| {
            it.as_bool() == Some(false) || it.as_integer() == Some(0) || it.as_str() == Some("none")
        })
    };
    let dev = document.get("profile").and_then(|it| it.get("dev"));
    if is_off(dev) || is_off(dev.and_then(|it| it.get("package")?.get("*"))) {
        return Some(());
    }
    let mut packages: &mut dyn TableLike = document.as_table_mut();
    for key in ["profile", "dev", "package"] {
        let mut new = Table::new();
        new.set_implicit(true);
        packages = packages.entry(key).or_insert(new.into()).as_table_like_mut()?;
    }
    // Each tuple has the crate, the name by which a user would depend on it (empty for our own),
    // and whether a thin build contains it.
    let crates = [
        ("hwtest", "", true),
        ("hwtest-engine", "", false),
        ("hwtest-numbers", "", true),
        ("hwtest-runtime", "", true),
        ("clap_builder", "clap", false),
        ("regex-automata", "regex", false),
        ("regex-syntax", "regex", false),
        ("toml", "toml", false),
    ];
    for (name, _, is_in_thin) in crates.into_iter().filter(|&(name, known_as, _)| {
        known_as.is_empty() || !(is_direct_dependency(name) || is_direct_dependency(known_as))
    }) {
        if !is_in_thin && !has_engine {
            let is_as_we_wrote = |entry: &Item| {
                is_off(Some(entry)) && entry.as_table_like().is_some_and(|it| it.len() == 1)
            };
            if packages.get(name).is_some_and(is_as_we_wrote) {
                packages.remove(name);
            }
        } else if !packages.contains_key(name) {
            let mut settings = InlineTable::from_iter([("debug", false)]);
            settings.set_dotted(true);
            packages.insert(name, value(settings));
        }
    }
    Some(())
}

/// Whether hwtest-serial-test can replace this dependency on serial_test. It must not be renamed,
/// since our macros refer to `serial_test`, and only tests may depend on it.
pub(super) fn is_replaceable(serial_test: &Dependency) -> bool {
    serial_test.kind == DependencyKind::Development && serial_test.rename.is_none()
}

/// Finds the dev-dependencies table that declares `dependency`, which may be under `[target]`.
fn dev_dependencies_with<'a>(
    document: &'a mut DocumentMut,
    dependency: &Dependency,
) -> Option<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    if let Some(platform) = &dependency.target {
        let mut targets = table.get_mut("target")?.as_table_like_mut()?.iter_mut();
        let (_, own) = targets.find(|(key, _)| key.parse().ok().as_ref() == Some(platform))?;
        table = own.as_table_like_mut()?;
    }
    let name = dev_dependencies(table);
    table.get_mut(name)?.as_table_like_mut()
}

fn replace_serial_test(table: &mut dyn TableLike, original: &Dependency, source: InlineTable) {
    let mut keys = InlineTable::from_iter([("package", SERIAL_TEST.name)]);
    keys.extend(source);
    if !original.uses_default_features {
        keys.insert("default-features", false.into());
    }
    if !original.features.is_empty() {
        keys.insert("features", Array::from_iter(&original.features).into());
    }
    if let Some((mut key, entry)) = table.get_key_value_mut("serial_test") {
        // Keep the comments around the entry.
        match entry.as_value() {
            Some(old) => *keys.decor_mut() = old.decor().clone(),
            None => key.fmt(),
        }
        *entry = Item::Value(keys.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_crates_that_we_bring_lose_their_debug_information_and_only_if_they_have_any() {
        let all = "[profile.dev.package]\nhwtest.debug = false\nhwtest-engine.debug = false\nhwtest-numbers.debug = false\nhwtest-runtime.debug = false\nclap_builder.debug = false\n";
        let thin = all
            .replace("hwtest-engine.debug = false\n", "")
            .replace("clap_builder.debug = false\n", "");
        let (own, off) =
            (all.replacen("false", "true", 1), "[profile.dev.package.'*']\ndebug = 0\n");
        for (before, has_engine, after) in
            [("", true, all), (all, false, &thin), (&own, true, &own), (off, true, off)]
        {
            let mut document = before.parse().unwrap();
            drop_debug_information(&mut document, has_engine, |name| {
                name != "clap" && name != "clap_builder"
            })
            .unwrap();
            assert_eq!(document.to_string(), after);
        }
    }

    #[test]
    fn every_form_of_an_entry_becomes_thin() {
        let mut document = "[dev-dependencies]\nht = { package = 'hwtest', version = '1' }\nhwtest-libtest.workspace = true\nother = '1'\n\
            [workspace.dependencies]\nhwtest-libtest = '1' # kept\nhwtest.path = 'h'\n".parse().unwrap();
        make_thin(&mut document);
        assert_eq!(
            document.to_string(),
            "[dev-dependencies]\nht = { package = 'hwtest', version = '1', default-features = false }\nhwtest-libtest.workspace = true\nother = '1'\n\
            [workspace.dependencies]\nhwtest-libtest = { version = \"1\", default-features = false } # kept\nhwtest.path = 'h'\nhwtest.default-features = false\n"
        );
    }
}
