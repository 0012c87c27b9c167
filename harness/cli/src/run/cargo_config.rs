//! Reads cargo's configuration: the runner, rustdoc, the target platforms and `[env]`.
//!
//! The cargo-config2 crate reads the usual files and environment variables. It supports neither
//! `--config` nor `include`, so those are read here.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_config2::{Config, Walk};
use cargo_metadata::cargo_platform::{Cfg, Platform};
use serde::Deserialize;

use hwtest_engine::text;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Cargo's configuration for one command line.
pub(crate) struct Configuration {
    /// The usual configuration files and environment variables.
    usual: Config,
    /// The layers from `--config`, highest precedence first.
    given: Vec<Layer>,
    /// The files that the usual configuration files include, highest precedence first.
    included: Vec<Layer>,
    /// The platforms that `--target` or `build.target` name.
    targets: Vec<String>,
}

/// One configuration file, or one `--config` value.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer {
    include: Vec<Include>,
    build: TargetTable,
    target: BTreeMap<String, TargetTable>,
    env: BTreeMap<String, EnvEntry>,
    /// The directory that relative paths in this layer start from.
    #[serde(skip)]
    root: PathBuf,
}

/// The keys that we need from a `[build]` or `[target.*]` table.
#[derive(Default, Deserialize)]
struct TargetTable {
    runner: Option<StringOrList>,
    target: Option<StringOrList>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum EnvEntry {
    Value(String),
    Table { value: Option<String>, force: Option<bool>, relative: Option<bool> },
}

/// An entry of `[env]`.
pub(crate) struct Setting {
    pub(crate) value: String,
    /// Whether the value overrides a variable that is already set, as with `force = true`.
    pub(crate) is_forced: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Include {
    Path(PathBuf),
    Table { path: PathBuf },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StringOrList {
    Line(String),
    List(Vec<String>),
}

impl Layer {
    fn variables(&self) -> impl Iterator<Item = (String, Setting)> {
        self.env.iter().filter_map(|(name, entry)| {
            let (value, force, relative) = match entry {
                EnvEntry::Value(value) => (value, None, None),
                EnvEntry::Table { value, force, relative } => (value.as_ref()?, *force, *relative),
            };
            let value = match relative {
                Some(true) => self.root.join(value).to_string_lossy().into(),
                _ => value.clone(),
            };
            Some((name.clone(), Setting { value, is_forced: force == Some(true) }))
        })
    }
}

impl StringOrList {
    fn split(&self) -> Vec<String> {
        match self {
            Self::Line(line) => line.split_whitespace().map(Into::into).collect(),
            Self::List(words) => words.clone(),
        }
    }
}

/// Reads a configuration file and the files that it includes. Cargo has already rejected include
/// cycles, and missing files that are not optional.
fn layers_of_file(path: &Path) -> Result<Vec<Layer>> {
    let (Some(folder), true) = (path.parent(), path.exists()) else { return Ok(Vec::new()) };
    layers(&text::read(path, 16)?, folder, folder.parent().unwrap_or(folder))
}

fn layers(text: &str, folder: &Path, root: &Path) -> Result<Vec<Layer>> {
    let layer = Layer { root: root.into(), ..toml::from_str(text)? };
    let included =
        layer.include.iter().rev().map(|(Include::Path(path) | Include::Table { path })| {
            layers_of_file(&folder.join(path))
        });
    let included = included.collect::<Result<Vec<_>>>()?;
    Ok([layer].into_iter().chain(included.into_iter().flatten()).collect())
}

impl Configuration {
    /// Loads the configuration for the current directory. `arguments` are the user's arguments for
    /// cargo.
    pub(crate) fn load(arguments: &[String]) -> Result<Self> {
        let (here, usual) = (std::env::current_dir()?, Config::load()?);
        let (mut given, mut included) = (Vec::new(), Vec::new());
        for value in values_of("--config", arguments).into_iter().rev() {
            let path = here.join(value);
            given.extend(if path.is_file() {
                layers_of_file(&path)?
            } else {
                layers(value, &here, &here)?
            });
        }
        for file in Walk::new(&here) {
            included.extend(layers_of_file(&file)?.into_iter().skip(1));
        }
        let mut targets =
            Vec::from_iter(values_of("--target", arguments).into_iter().map(str::to_owned));
        targets.extend(
            given
                .iter()
                .chain(&included)
                .flat_map(|it| &it.build.target)
                .flat_map(StringOrList::split),
        );
        targets.extend(usual.build_target_for_cli([""; 0])?);
        Ok(Self { usual, given, included, targets })
    }

    pub(crate) fn rustdoc(&self) -> String {
        self.usual
            .build
            .rustdoc
            .as_ref()
            .map_or("rustdoc".into(), |path| path.to_string_lossy().into())
    }

    /// Returns the environment variables of `[env]`.
    pub(crate) fn variables(&self) -> BTreeMap<String, Setting> {
        let of_layers = |layers: &[Layer]| {
            Vec::from_iter(layers.iter().rev().flat_map(|layer| layer.variables()))
        };
        let usual = self.usual.env.iter().map(|(name, entry)| {
            let value = entry.value.to_string_lossy().into();
            (name.clone(), Setting { value, is_forced: entry.force })
        });
        of_layers(&self.included).into_iter().chain(usual).chain(of_layers(&self.given)).collect()
    }

    pub(crate) fn host(&self) -> Result<&str> {
        Ok(self.usual.host_triple()?)
    }

    /// Returns the value of `--target` for `platform`, which may be the path of a JSON file.
    pub(crate) fn target<'a>(&'a self, platform: &'a str) -> &'a str {
        self.targets
            .iter()
            .find(|it| platform_name(it) == platform)
            .map_or(platform, String::as_str)
    }

    /// Returns the `cfg` options that every crate has on `platform`, as `rustc --print=cfg` prints
    /// them.
    pub(crate) fn cfg(&self, platform: &str) -> Result<Vec<String>> {
        let target = self.target(platform);
        let flags = self.usual.rustflags(target)?.unwrap_or_default().flags;
        let mut rustc = Command::from(self.usual.rustc());
        let printed = rustc.args(["--print=cfg", "--target", target]).args(flags).output()?.stdout;
        Ok(String::from_utf8_lossy(&printed).lines().map(Into::into).collect())
    }

    /// Returns the platform that a binary was built for. Cargo builds for each `--target` in a
    /// directory of that name; any other binary is for the host.
    pub(crate) fn platform_of(&self, program: &Path) -> Result<String> {
        let names = self.targets.iter().map(|it| platform_name(it));
        let mut own = names.filter(|name| program.iter().any(|folder| folder == *name));
        Ok(own.next().map_or_else(|| self.usual.host_triple(), Ok)?.to_owned())
    }

    /// Returns the command of cargo's runner for `platform`, which is empty if there is none.
    pub(crate) fn runner(&self, platform: &str) -> Result<Vec<String>> {
        if let Some(words) = self.runner_in(&self.given, platform)? {
            return Ok(words);
        }
        let Some(runner) = self.usual.runner(self.target(platform))? else {
            return Ok(self.runner_in(&self.included, platform)?.unwrap_or_default());
        };
        let words =
            [runner.path.as_os_str()].into_iter().chain(runner.args.iter().map(|word| &**word));
        Ok(words.map(|word| word.to_string_lossy().into()).collect())
    }

    /// Finds the runner for `platform` in `layers`. `[target.TRIPLE]` takes precedence over
    /// `[target.'cfg(..)']`.
    fn runner_in(&self, layers: &[Layer], platform: &str) -> Result<Option<Vec<String>>> {
        let tables = layers
            .iter()
            .flat_map(|layer| layer.target.iter().map(move |(key, table)| (key, table, layer)));
        let mut runners = Vec::from_iter(
            tables.filter_map(|(key, it, layer)| Some((key, it.runner.as_ref()?, layer))),
        );
        if runners.is_empty() {
            return Ok(None);
        }
        runners.sort_by_key(|(key, ..)| *key != platform);
        let cfgs: Vec<Cfg> = self.cfg(platform)?.iter().flat_map(|it| it.parse()).collect();
        let applies = |key: &str| key.parse().is_ok_and(|it: Platform| it.matches(platform, &cfgs));
        Ok(runners.into_iter().find(|(key, ..)| applies(key)).map(|(_, words, layer)| {
            let mut words = words.split();
            if let Some(program) =
                words.first_mut().filter(|it| it.contains(std::path::is_separator))
            {
                *program = layer.root.join(&program).to_string_lossy().into();
            }
            words
        }))
    }
}

/// Returns the platform that a `--target` value names: a triple, or the stem of a JSON file.
fn platform_name(target: &str) -> &str {
    target.rsplit(['/', '\\']).next().unwrap_or(target).trim_end_matches(".json")
}

/// Returns the values of `--flag VALUE` and `--flag=VALUE` among `arguments`.
pub(crate) fn values_of<'a>(flag: &str, arguments: &'a [String]) -> Vec<&'a str> {
    let value = |(position, word): (usize, &'a String)| match word.strip_prefix(flag)? {
        "" => arguments.get(position + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    };
    arguments.iter().enumerate().filter_map(value).collect()
}
