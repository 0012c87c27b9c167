//! The schema of a configuration file's top-level keys and of its tiers.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::entry::{OverrideTable, QuarantineTable, XfailTable};
use super::shapes::OneOrMany;
use super::source::INCLUDE_GOES_FIRST;
use super::{Error, MAX_FILE_MIB, SourceText};
use crate::environment::Changes;
use crate::model::{Quoted, Scale};
use crate::options::{Denied, Isolation, Keep, Limit};
use crate::pattern::Pattern;
use crate::text;

/// Declares [`Settings`], and the TOML tables that accept its keys in addition to their own. This
/// is a macro because serde's `flatten` would let unknown keys pass.
macro_rules! settings {
    ($settings:tt $(struct $table:ident $own:tt)*) => {
        settings!(@settings $settings);
        $(settings!(@table $table $own $settings);)*
    };
    (@settings { $($key:ident: $type:ty,)* }) => {
        /// The run-wide settings that a file or a tier can set.
        #[derive(Default)]
        pub(crate) struct Settings {
            $(pub(crate) $key: Option<$type>,)*
            pub(super) env: Changes,
        }

        impl Settings {
            /// Merges `later` into these settings. Values that `later` sets win.
            pub(super) fn add(&mut self, later: &Self) {
                $(self.$key = later.$key.or(self.$key);)*
                self.env.extend(later.env.iter());
            }
        }
    };
    (@table $table:ident { $($own:tt)* } { $($key:ident: $type:ty,)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub(super) struct $table {
            $($key: Option<$type>,)*
            env: BTreeMap<String, Spanned<String>>,
            $($own)*
        }

        impl $table {
            pub(super) fn settings(&self, source: &SourceText) -> Result<Settings, Error> {
                let mut env = Changes::default();
                for (name, value) in &self.env {
                    source.check_variable(name, value.get_ref(), value)?;
                    env.set(name, value.get_ref());
                }
                Ok(Settings { $($key: self.$key,)* env })
            }
        }
    };
}

settings! {
    {
        timeout: Limit,
        timeout_scale: Scale,
        isolation: Isolation,
        retries: u32,
        keep_output: Keep,
        tests_per_device: NonZeroUsize,
        lease_by_index: bool,
    }

    struct File {
        pub(super) include: Option<Spanned<Vec<Spanned<String>>>>,
        pub(super) allow_lost_tests: Option<bool>,
        pub(super) static_locks: StaticLocksTable,
        pub(super) archive: ArchiveTable,
        pub(super) tiers: BTreeMap<String, TierTable>,
        #[serde(rename = "override")]
        pub(super) overrides: Vec<Spanned<OverrideTable>>,
        pub(super) xfail: Vec<Spanned<XfailTable>>,
        pub(super) quarantine: Vec<Spanned<QuarantineTable>>,
    }

    struct TierTable {
        include: Option<Spanned<Vec<Pattern>>>,
        exclude: Option<Vec<Pattern>>,
        include_tags: Option<Vec<Pattern>>,
        exclude_tags: Option<Vec<Pattern>>,
        add_tags: Option<Vec<String>>,
        deny: Option<OneOrMany<Denied>>,
        require: Option<Spanned<OneOrMany<String>>>,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StaticLocksTable {
    pub(super) find: Option<bool>,
    pub(super) files: BTreeSet<PathBuf>,
    pub(super) targets: BTreeSet<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ArchiveTable {
    pub(super) data: Vec<Spanned<String>>,
}

/// A named set of tests, and the settings that apply when `--tier` selects it.
#[derive(Default)]
pub(crate) struct Tier {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    include_tags: Vec<Pattern>,
    exclude_tags: Vec<Pattern>,
    pub(crate) add_tags: Vec<String>,
    pub(crate) deny: Vec<Denied>,
    pub(super) require: Vec<Quoted>,
    pub(super) settings: Settings,
}

impl Tier {
    /// Merges a later file's definition of this tier. Each key that the file sets replaces the
    /// earlier value, except that `env` is merged by variable.
    pub(super) fn add(&mut self, table: TierTable, source: &SourceText) -> Result<(), Error> {
        fn replace<T>(earlier: &mut T, later: Option<T>) {
            later.into_iter().for_each(|later| *earlier = later);
        }
        self.settings.add(&table.settings(source)?);
        if let Some(include) = table.include {
            refuse_file_names(&include, source)?;
            self.include = include.into_inner();
        }
        replace(&mut self.exclude, table.exclude);
        replace(&mut self.include_tags, table.include_tags);
        replace(&mut self.exclude_tags, table.exclude_tags);
        replace(&mut self.add_tags, table.add_tags);
        replace(&mut self.deny, table.deny.map(OneOrMany::into_vec));
        if let Some(require) = table.require {
            let (at, texts) = (require.span().start, require.into_inner().into_vec());
            let conditions = texts.into_iter().map(|text| source.condition(text, at));
            self.require = conditions.collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// Returns the tier's tag patterns that match none of the `known` tags.
    pub(crate) fn unknown_tags<'a>(
        &'a self,
        known: &'a HashSet<&str>,
    ) -> impl Iterator<Item = &'a str> {
        let patterns = self.include_tags.iter().chain(&self.exclude_tags);
        patterns.filter(|it| !known.iter().any(|tag| it.is_match(tag))).map(Pattern::as_str)
    }

    pub(crate) fn excludes_name(&self, name: &str) -> bool {
        self.exclude.iter().any(|pattern| pattern.is_match(name))
    }

    /// Whether a test with this name and these tags belongs to the tier. An empty include list
    /// accepts every test, and any exclude wins.
    pub(crate) fn contains(&self, name: &str, tags: &[&str]) -> bool {
        let names = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.is_match(name));
        let tagged = |patterns: &[Pattern]| {
            patterns.iter().any(|pattern| tags.iter().any(|tag| pattern.is_match(tag)))
        };
        (self.include.is_empty() || names(&self.include))
            && (self.include_tags.is_empty() || tagged(&self.include_tags))
            && !self.excludes_name(name)
            && !tagged(&self.exclude_tags)
    }
}

/// Refuses a tier's `include` that names a configuration file. It was meant as the top-level key,
/// and as a regex it would leave the tier without tests, so that its runs pass.
fn refuse_file_names(include: &Spanned<Vec<Pattern>>, source: &SourceText) -> Result<(), Error> {
    let is_config = |name: &&str| {
        name.ends_with(".toml")
            && text::read(&source.path.with_file_name(name), MAX_FILE_MIB)
                .is_ok_and(|text| toml::from_str::<File>(&text).is_ok())
    };
    match include.get_ref().iter().map(Pattern::as_str).find(is_config) {
        Some(name) => Err(source.error(
            include.span().start,
            format!("a tier's `include` takes regexes for test names, but {name} is a file; {INCLUDE_GOES_FIRST}"),
        )),
        None => Ok(()),
    }
}
