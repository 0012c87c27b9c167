//! Decides where a package gets hwtest's crates from: a registry, a git repository or a local
//! checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml_edit::{InlineTable, TableLike};

/// One of our crates.
#[derive(Clone, Copy)]
pub(crate) struct Crate {
    pub(crate) name: &'static str,
    /// The crate's directory, relative to the root of a checkout.
    folder: &'static str,
}

pub(crate) const HWTEST: Crate = Crate { name: "hwtest", folder: "harness" };
pub(crate) const LIBTEST: Crate = Crate { name: "hwtest-libtest", folder: "libtest" };
pub(crate) const SERIAL_TEST: Crate = Crate { name: "hwtest-serial-test", folder: "serial-test" };
pub(crate) const COMMAND: Crate = Crate { name: "cargo-hwtest", folder: "harness/cli" };

/// The source of a dependency on hwtest's crates.
#[derive(Clone, Debug)]
pub(crate) enum CrateSource {
    /// A local checkout. `root` is absolute; `write_relative` says whether Cargo.toml gets a
    /// relative path to it.
    Checkout { root: PathBuf, write_relative: bool },
    /// A registry or a git repository, as the dependency keys (`version`, `git` and so on) that
    /// serve for all our crates.
    Keys(InlineTable),
}

impl CrateSource {
    /// Returns the origin that `--path` or `--git` gives, or else that this program was installed
    /// from.
    pub(crate) fn of(path: Option<&Path>, git: Option<&str>) -> Result<Self, String> {
        match (path, git) {
            (Some(path), _) => Self::checkout(path, path.is_relative())
                .ok_or_else(|| format!("{} is not a checkout of hwtest", path.display())),
            (None, Some(url)) => Ok(Self::Keys(InlineTable::from_iter([("git", url)]))),
            (None, None) => Ok(match Self::installed() {
                // An absolute path in Cargo.toml would work on this machine only.
                Self::Checkout { root, .. } => Self::Checkout { root, write_relative: true },
                keys => keys,
            }),
        }
    }

    /// Finds the checkout at `path`, which is its root or the directory of one of our crates.
    fn checkout(path: &Path, write_relative: bool) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let root = path
            .ancestors()
            .take(3)
            .find(|root| root.join(LIBTEST.folder).join("Cargo.toml").exists())?;
        Some(Self::Checkout { root: root.into(), write_relative })
    }

    /// Returns the origin of an existing dependency on hwtest, so that the crates we add can match
    /// it. `entry` is from the Cargo.toml in `directory`.
    pub(crate) fn of_entry(entry: &toml_edit::Item, directory: &Path) -> Option<Self> {
        let Some(table) = entry.as_table_like() else {
            return Some(Self::Keys(InlineTable::from_iter([("version", entry.as_str()?)])));
        };
        match table.get("path").and_then(|path| path.as_str()).map(Path::new) {
            Some(path) => Self::checkout(&directory.join(path), path.is_relative()),
            None => {
                Some(Self::Keys(source_keys(table))).filter(|_| !table.contains_key("workspace"))
            }
        }
    }

    /// Returns the origin of this program: the git repository that `cargo install` has recorded, or
    /// else the checkout that it was built in, or else the registry.
    pub(crate) fn installed() -> Self {
        #[derive(Deserialize)]
        struct InstallRecord {
            v1: BTreeMap<String, Vec<String>>,
        }
        let program = std::env::current_exe().unwrap_or_default();
        let record = program.ancestors().nth(2).and_then(|root| {
            toml::from_str::<InstallRecord>(
                &std::fs::read_to_string(root.join(".crates.toml")).ok()?,
            )
            .ok()
        });
        let mut packages = record.iter().flat_map(|record| record.v1.keys());
        let source = packages.find_map(|package| {
            package.strip_prefix("cargo-hwtest ")?.split_once('(')?.1.strip_suffix(')')
        });
        source
            .and_then(Self::git)
            .or_else(|| Self::checkout(env!("CARGO_MANIFEST_DIR").as_ref(), false))
            .unwrap_or_else(|| {
                Self::Keys(InlineTable::from_iter([("version", env!("CARGO_PKG_VERSION"))]))
            })
    }

    /// Parses a cargo source id of the form `git+URL?branch=NAME#COMMIT`.
    fn git(source: &str) -> Option<Self> {
        let (address, _commit) = source.strip_prefix("git+")?.rsplit_once('#')?;
        let (url, query) = address.split_once('?').unwrap_or((address, ""));
        let reference = query.split_once('=').map(|(key, value)| (key, value.replace("%2F", "/")));
        Some(Self::Keys([("git", url.to_owned())].into_iter().chain(reference).collect()))
    }

    /// Returns the keys with which the Cargo.toml in `directory` depends on the crate `ours`.
    pub(crate) fn keys(&self, ours: Crate, directory: &Path) -> InlineTable {
        match self {
            Self::Keys(keys) => keys.clone(),
            Self::Checkout { root, write_relative } => {
                let path = root.join(ours.folder);
                let base = directory.canonicalize().ok().filter(|_| *write_relative);
                let path = base.and_then(|base| pathdiff::diff_paths(&path, base)).unwrap_or(path);
                InlineTable::from_iter([("path", &*path.to_string_lossy())])
            }
        }
    }
}

fn source_keys(table: &dyn TableLike) -> InlineTable {
    let keys = ["version", "registry", "git", "branch", "tag", "rev"].into_iter();
    keys.filter_map(|key| Some((key, table.get(key)?.as_str()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installation_from_git_keeps_its_branch() {
        let keys = |source| Some(CrateSource::git(source)?.keys(LIBTEST, ".".as_ref()).to_string());
        assert_eq!(keys("git+file:///r#0123").unwrap(), r#"{ git = "file:///r" }"#);
        assert_eq!(
            keys("git+file:///r?branch=a%2Fb#0123").unwrap(),
            r#"{ git = "file:///r", branch = "a/b" }"#
        );
        assert_eq!(keys("path+file:///r"), None);
    }
}
