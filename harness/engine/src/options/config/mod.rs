//! Finds, loads and merges `hwtest.toml`, the files that it includes, and `hwtest.local.toml`.

mod entry;
mod file;
mod rules;
mod shapes;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::file::File;
pub(crate) use self::file::{Settings, Tier};
pub(crate) use self::rules::{Rule, Rules};
pub use self::source::Error;
use self::source::SourceText;
use crate::environment::Changes;
use crate::model::{Quoted, Turns};
use crate::text;

const MAIN_FILE: &str = "hwtest.toml";
const LOCAL_FILE: &str = "hwtest.local.toml";
const MAX_FILE_MIB: u64 = 16;
const MAX_INCLUDE_DEPTH: usize = 32;

/// The merged configuration. A later file overrides an earlier one, and a file overrides the files
/// that it includes.
#[derive(Default)]
pub struct Config {
    /// The top-level settings, overridden by those of the selected tiers.
    pub(crate) settings: Settings,
    pub(crate) allow_lost_tests: bool,
    pub static_locks: StaticLocks,
    /// Patterns for the data files that go into an archive. Each is relative to the configuration
    /// file that declares it.
    pub data: Vec<Quoted>,
    pub(crate) tiers: BTreeMap<String, Tier>,
    pub(crate) rules: Rules,
    /// The `require` conditions of the selected tiers.
    pub(crate) require: Vec<Quoted>,
    /// The names of the selected tiers that set environment variables.
    pub(crate) tiers_with_env: Vec<String>,
    /// `hwtest.toml` and its includes, in the order in which they apply. The main file is last.
    shared_files: Vec<SourceText>,
    /// `hwtest.local.toml` and its includes, in the same order.
    local_files: Vec<SourceText>,
}

/// The `[static-locks]` table: the tests that rely on a `static` lock, and so must run one after
/// another in a single worker. Paths are relative to the workspace.
#[derive(Default)]
pub struct StaticLocks {
    find: Option<bool>,
    /// Source files whose tests rely on a static lock.
    files: BTreeSet<PathBuf>,
    /// The root files of targets in which all tests rely on a static lock.
    targets: BTreeSet<PathBuf>,
}

impl StaticLocks {
    /// Whether to scan the sources for further static locks.
    pub fn are_searched_for(&self) -> bool {
        self.find.unwrap_or(true)
    }

    /// Returns the tests that the configuration serializes in the target with this root file.
    pub fn turns(&self, root: &Path) -> Turns {
        Turns { is_for_all: self.targets.contains(root), files: self.files.clone() }
    }
}

/// The paths of a package's `hwtest.toml` and `hwtest.local.toml`, where they exist.
#[derive(Clone, PartialEq)]
pub struct Roots {
    shared: Option<PathBuf>,
    local: Option<PathBuf>,
}

impl Roots {
    /// Searches for each file in `package` and then in its ancestors. `given`, from `--config`,
    /// replaces `hwtest.toml`, and its directory is the last place searched for the local file.
    pub fn find(given: Option<&Path>, package: Option<&Path>) -> Self {
        let nearest = |name, last: Option<&Path>| {
            let directories = package.into_iter().flat_map(Path::ancestors).chain(last);
            directories.map(|directory| directory.join(name)).find(|path| path.exists())
        };
        Self {
            shared: given.map(Path::to_owned).or_else(|| nearest(MAIN_FILE, None)),
            local: nearest(LOCAL_FILE, given.and_then(Path::parent)),
        }
    }

    /// Removes the path of `hwtest.local.toml` and returns it, so that the file is not loaded.
    pub fn take_local(&mut self) -> Option<PathBuf> {
        self.local.take()
    }
}

/// Loads configuration files. A file is applied after the files that it includes.
#[derive(Default)]
struct Loader {
    config: Config,
    files: Vec<SourceText>,
    rules: Vec<Rule>,
    /// The stack of files that are being read, outermost first, for detecting include cycles.
    open: Vec<Arc<Path>>,
    /// Every file seen so far. A file that is included twice is applied only once.
    done: Vec<Arc<Path>>,
}

impl Loader {
    /// Reads and applies one file. `by` is the including file and the byte offset of the include,
    /// for error messages.
    fn read(&mut self, path: PathBuf, by: Option<(&SourceText, usize)>) -> Result<(), Error> {
        let refuse = |problem: String| match by {
            Some((source, at)) => source.error(at, problem),
            None => Error::Read(problem),
        };
        let text = text::read(&path, MAX_FILE_MIB)
            .map_err(|cause| refuse(format!("cannot read {}: {cause}", path.display())))?;
        let source = SourceText::new(path, text);
        let id = Arc::clone(&source.id);
        if let Some(first) = self.open.iter().position(|open| *open == id) {
            let ring = self.open[first..].iter().chain([&id]).map(|it| it.display().to_string());
            let ring = Vec::from_iter(ring).join(" -> ");
            return Err(refuse(format!("these files include each other in a cycle: {ring}")));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!(
                "includes may nest at most {MAX_INCLUDE_DEPTH} levels deep"
            )));
        }
        if !self.done.contains(&id) {
            self.done.push(Arc::clone(&id));
            self.open.push(id);
            self.add(source)?;
            self.open.pop();
        }
        Ok(())
    }

    /// Parses a file, loads its includes, and then merges the file into the configuration.
    fn add(&mut self, mut source: SourceText) -> Result<(), Error> {
        let mut file: File = source.parse()?;
        if let Some(include) = file.include.take() {
            source.include = Some(include.span());
            for name in include.into_inner() {
                let path = source.path.parent().unwrap_or(&source.path).join(name.get_ref());
                self.read(path, Some((&source, name.span().start)))?;
            }
        }
        let config = &mut self.config;
        config.settings.add(&file.settings(&source)?);
        config.allow_lost_tests = file.allow_lost_tests.unwrap_or(config.allow_lost_tests);
        config.static_locks.find = file.static_locks.find.or(config.static_locks.find);
        config.static_locks.files.append(&mut file.static_locks.files);
        config.static_locks.targets.append(&mut file.static_locks.targets);
        config.data.extend(file.archive.data.into_iter().map(|pattern| Quoted {
            place: source.place(pattern.span().start),
            text: pattern.into_inner().into(),
        }));
        for (name, table) in file.tiers {
            config.tiers.entry(name).or_default().add(table, &source)?;
        }
        let rules = &mut self.rules;
        file.overrides.into_iter().try_for_each(|it| entry::add(it, &source, rules))?;
        file.xfail.into_iter().try_for_each(|it| entry::add(it, &source, rules))?;
        file.quarantine.into_iter().try_for_each(|it| entry::add(it, &source, rules))?;
        self.files.push(source);
        Ok(())
    }

    /// Loads the local file, checks the rules for contradictions, and applies the selected tiers.
    /// Shared and local rules are checked separately, since the local file exists to override the
    /// shared ones.
    fn finish(mut self, local: Option<PathBuf>, tiers: &[String]) -> Result<Config, Error> {
        let shared_rules = self.rules.len();
        self.config.shared_files = std::mem::take(&mut self.files);
        local.into_iter().try_for_each(|path| self.read(path, None))?;
        let Self { mut config, files, rules, .. } = self;
        let (shared, local) = rules.split_at(shared_rules);
        [shared, local].into_iter().try_for_each(rules::check_consistent)?;
        for (name, tier) in tiers.iter().filter_map(|name| config.tiers.get_key_value(name)) {
            config.tiers_with_env.extend((!tier.settings.env.is_empty()).then(|| name.clone()));
            config.settings.add(&tier.settings);
            config.require.extend_from_slice(&tier.require);
        }
        Ok(Config { rules: Rules::new(rules), local_files: files, ..config })
    }
}

impl Config {
    /// Loads the configuration, and applies the settings of the selected `tiers`.
    pub fn load(Roots { shared, local }: Roots, tiers: &[String]) -> Result<Self, Error> {
        let mut loader = Loader::default();
        shared.into_iter().try_for_each(|path| loader.read(path, None))?;
        loader.finish(local, tiers)
    }

    /// Loads a configuration from `text`, as if it were the file at `path`.
    pub fn parse(path: PathBuf, text: String) -> Result<Self, Error> {
        let mut loader = Loader::default();
        loader.add(SourceText::new(path, text))?;
        loader.finish(None, &[])
    }

    /// Whether there is any `[[override]]`, `[[xfail]]` or `[[quarantine]]` entry.
    pub fn has_entries(&self) -> bool {
        !self.rules.all.is_empty()
    }

    pub(crate) fn tests_per_device(&self) -> usize {
        self.settings.tests_per_device.map_or(8, usize::from)
    }

    /// The path of `hwtest.toml`, or of the file that replaces it.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.shared_files.last()?.path)
    }

    /// Returns the paths of all loaded files, in the order in which they apply.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.shared_files.iter().chain(&self.local_files).map(|source| &*source.path)
    }

    /// Returns the shared files as pairs of name and content, rewritten to sit together in one
    /// directory. The last is `{stem}.toml`, and includes the others.
    pub(crate) fn copy(&self, stem: &str) -> Vec<(String, String)> {
        let Some((main, included)) = self.shared_files.split_last() else { return Vec::new() };
        let names =
            Vec::from_iter((1..=included.len()).map(|number| format!("{stem}.{number}.toml")));
        let main = (format!("{stem}.toml"), main.including(&names));
        names.into_iter().zip(included.iter().map(|it| it.including(&[]))).chain([main]).collect()
    }

    pub fn environment(&self) -> Changes {
        self.settings.env.clone()
    }
}
