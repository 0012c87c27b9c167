//! `hwtest.toml`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::{Isolation, Keep, Limit, Scale, Tags, Words};
use crate::condition::{self, Mistake};
use crate::environment::{self, Changes, Edit};
use crate::model::{TestId, Turns};
use crate::text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub(crate) timeout: Option<Limit>,
    pub(crate) timeout_scale: Option<Scale>,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) retries: Option<u32>,
    pub(crate) keep_output: Option<Keep>,
    tests_per_device: Option<NonZeroUsize>,
    pub(crate) lease_by_index: bool,
    pub(crate) allow_lost_tests: bool,
    pub static_locks: StaticLocks,
    env: Variables,
    pub(crate) tiers: BTreeMap<String, Tier>,
    pub quarantine: Vec<Quarantine>,
    #[serde(rename = "override")]
    pub(crate) overrides: Vec<Override>,
    #[serde(skip)]
    source: Source,
}

/// The tests that take turns in one worker. Paths are relative to the workspace.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StaticLocks {
    /// Whether to search the sources for more.
    pub find: bool,
    /// The tests in these files.
    files: BTreeSet<PathBuf>,
    /// All tests of the targets that have these root files.
    targets: BTreeSet<PathBuf>,
}

impl Default for StaticLocks {
    fn default() -> Self {
        Self { find: true, files: BTreeSet::new(), targets: BTreeSet::new() }
    }
}

impl StaticLocks {
    /// For the target with this root file.
    pub fn turns(&self, root: &Path) -> Turns {
        Turns { is_for_all: self.targets.contains(root), files: self.files.clone() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Tier {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    include_tags: Vec<Pattern>,
    exclude_tags: Vec<Pattern>,
    pub(crate) add_tags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quarantine {
    #[serde(rename = "match")]
    pattern: Pattern,
    binary: Option<Pattern>,
    pub when: Option<When>,
    pub reason: String,
}

/// Settings for the tests that meet all its conditions. They beat the tests' own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Override {
    #[serde(rename = "match")]
    pattern: Option<Pattern>,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    pub when: Option<When>,
    pub(crate) timeout: Option<Limit>,
    pub(crate) retries: Option<u32>,
    pub wrap: Option<Words>,
    env: Variables,
}

/// A condition on the machine.
type When = Spanned<String>;

type Variables = BTreeMap<String, Spanned<String>>;

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self)
    }
}

#[derive(Default)]
struct Source {
    path: Option<PathBuf>,
    text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{}:{line}:{column}: {message}", path.display())]
    Invalid { path: PathBuf, line: usize, column: usize, message: String },
}

impl Source {
    fn error(&self, at: usize, message: impl ToString) -> Error {
        let before = self.text.get(..at).unwrap_or_default();
        Error::Invalid {
            path: self.path.clone().unwrap_or_default(),
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            message: message.to_string(),
        }
    }
}

impl Config {
    /// Reads `given`, or else the nearest `hwtest.toml` from `package` upward, if there is one.
    pub fn load(given: Option<&Path>, package: Option<&Path>) -> Result<Self, Error> {
        let mut upward =
            package.into_iter().flat_map(Path::ancestors).map(|d| d.join("hwtest.toml"));
        let Some(path) = given.map(Path::to_owned).or_else(|| upward.find(|path| path.exists()))
        else {
            return Ok(Self::default());
        };
        match text::read(&path, 16) {
            Ok(text) => Self::parse(path, text),
            Err(cause) => Err(Error::Read { path, cause }),
        }
    }

    pub fn parse(path: PathBuf, text: String) -> Result<Self, Error> {
        let source = Source { path: Some(path), text };
        let config: Self = toml::from_str(&source.text).map_err(|error| {
            source.error(error.span().map_or(0, |span| span.start), with_nearest(error.message()))
        })?;
        let mut variables = config.overrides.iter().flat_map(|entry| &entry.env).chain(&config.env);
        if let Some((name, value)) = variables.find(|(n, v)| !environment::is_valid(n, v.get_ref()))
        {
            return Err(source.error(value.span().start, format!("{name:?} cannot be set to this")));
        }
        let quarantines = config.quarantine.iter().flat_map(|entry| &entry.when);
        for when in quarantines.chain(config.overrides.iter().flat_map(|entry| &entry.when)) {
            condition::parse(when.get_ref()).map_err(|e| source.error(when.span().start, e))?;
        }
        Ok(Self { source, ..config })
    }

    pub(crate) fn tests_per_device(&self) -> usize {
        self.tests_per_device.map_or(8, usize::from)
    }

    pub fn path(&self) -> Option<&Path> {
        self.source.path.as_deref()
    }

    pub fn environment(&self) -> Changes {
        self.env
            .iter()
            .map(|(name, value)| (name.as_str(), Some(value.get_ref().as_str())))
            .collect()
    }

    /// An entry's condition. Its names are checked only where the entry matches a test, since they
    /// may be the probes of one binary among the many that share this file.
    pub fn condition<T>(
        &self,
        when: &When,
        parse: impl FnOnce(&str) -> Result<T, Mistake>,
    ) -> Result<T, Error> {
        parse(when.get_ref()).map_err(|error| self.source.error(when.span().start, error))
    }
}

/// Adds the nearest key to serde's "unknown field `a`, expected one of `b`, `c`".
fn with_nearest(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(unknown) if message.starts_with("unknown ") => {
            let message = message.replacen("unknown field", "unknown key", 1);
            message + &text::suggestion(unknown, quoted)
        }
        _ => message.to_owned(),
    }
}

impl Tier {
    /// Its patterns for tags that match none of these.
    pub(crate) fn unknown_tags<'a>(
        &'a self,
        known: &'a HashSet<&str>,
    ) -> impl Iterator<Item = &'a str> {
        let patterns = self.include_tags.iter().chain(&self.exclude_tags).map(|pattern| &pattern.0);
        patterns.filter(|pattern| !known.iter().any(|tag| pattern.is_match(tag))).map(Regex::as_str)
    }

    pub(crate) fn contains(&self, name: &str, tags: &[&str]) -> bool {
        let names = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.0.is_match(name));
        let tagged = |patterns: &[Pattern]| {
            patterns.iter().any(|pattern| tags.iter().any(|tag| pattern.0.is_match(tag)))
        };
        (self.include.is_empty() || names(&self.include))
            && (self.include_tags.is_empty() || tagged(&self.include_tags))
            && !names(&self.exclude)
            && !tagged(&self.exclude_tags)
    }
}

impl Override {
    /// All but `when`, which needs the machine.
    pub(crate) fn matches(&self, test: &TestId, tags: &[&str]) -> bool {
        let fits =
            |pattern: &Option<Pattern>, text| pattern.as_ref().is_none_or(|it| it.0.is_match(text));
        fits(&self.pattern, &test.name)
            && fits(&self.binary, &test.binary)
            && self.tag.as_ref().is_none_or(|wanted| wanted.are_met_by(tags))
    }

    pub(crate) fn edits(&self) -> impl Iterator<Item = (&str, Edit, &str)> {
        self.env.iter().map(|(name, value)| (&**name, Edit::Set, &**value.get_ref()))
    }
}

impl Quarantine {
    pub fn matches(&self, test: &TestId) -> bool {
        self.pattern.0.is_match(&test.name)
            && self.binary.as_ref().is_none_or(|it| it.0.is_match(&test.binary))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, Error> {
        Config::parse("hwtest.toml".into(), text.to_owned())
    }

    #[test]
    fn errors_give_line_cause_and_the_nearest_key() {
        for (text, place, cause) in [
            ("\r\ntimout = '1s'", "2:1", "did you mean `timeout`?"),
            ("[tiers.a]\nexclude_tags = []", "2:1", "did you mean `exclude-tags`?"),
            ("isolation = 'proces'", "1:13", "did you mean `process`?"),
            ("timeout = '30'", "1:11", "with its unit"),
            ("[tiers.a]\ninclude = ['(']", "2:", "unclosed group"),
            ("[[quarantine]]\nmatch = 'a'", "1:1", "missing field `reason`"),
            ("[[quarantine]]\nmatch = 'a'\nreason = ''\nwhen = 'a &'", "4:8", "write `and`"),
            ("[env]\n'A=B' = ''", "2:9", "cannot be set"),
            ("tests-per-device = 0", "1:20", "nonzero"),
            ("[[override]]\nretry = 1", "2:1", "did you mean `retries`?"),
            ("[[override]]\ntag = 'a > 1'", "2:7", "a tag is only a name"),
            ("[[override]]\nwrap = '\"a'", "2:8", "quotes closed"),
            ("[[override]]\nwhen = 'a &'", "2:8", "write `and`"),
            ("[[override]]\nenv.'' = ''", "2:10", "cannot be set"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.starts_with(&format!("hwtest.toml:{place}")), "{error}");
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_tier_ors_within_a_list_ands_across_lists_and_lets_excludes_veto() {
        let text = "[tiers.t]\ninclude = ['^a', '^b']\ninclude-tags = ['x']\nexclude = ['big']\nexclude-tags = ['slow']";
        let tier = &parse(text).unwrap().tiers["t"];
        assert!(tier.contains("a", &["x"]) && tier.contains("b", &["y", "x"]));
        assert!(!tier.contains("c", &["x"]) && !tier.contains("a", &[]));
        assert!(!tier.contains("a_big", &["x"]) && !tier.contains("a", &["x", "slow"]));
    }
}
