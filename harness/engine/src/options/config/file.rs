//! The keys at the top of a configuration file, and those of a tier.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::entry::{Override, Quarantine, Xfail};
use super::shapes::OneOrMany;
use super::{Error, Source};
use crate::environment::Changes;
use crate::model::{Quoted, Scale};
use crate::options::{Denied, Isolation, Keep, Limit};
use crate::pattern::Pattern;

/// Declares [`Settings`], and the tables that have its keys beside their own. serde's `flatten` would let unknown keys
/// pass.
macro_rules! settings {
    ($settings:tt $(struct $table:ident $own:tt)*) => {
        settings!(@settings $settings);
        $(settings!(@table $table $own $settings);)*
    };
    (@settings { $($key:ident: $type:ty,)* }) => {
        /// What a file, or a tier, says of the whole run.
        #[derive(Default)]
        pub(crate) struct Settings {
            $(pub(crate) $key: Option<$type>,)*
            pub(super) env: Changes,
        }

        impl Settings {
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
            pub(super) fn settings(&self, source: &Source) -> Result<Settings, Error> {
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
        pub(super) overrides: Vec<Spanned<Override>>,
        pub(super) xfail: Vec<Spanned<Xfail>>,
        pub(super) quarantine: Vec<Spanned<Quarantine>>,
    }

    struct TierTable {
        include: Option<Vec<Pattern>>,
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

/// A named selection of tests, and the settings of a run that chooses it.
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
    /// Takes the keys that a later file gives to this tier.
    pub(super) fn add(&mut self, table: TierTable, source: &Source) -> Result<(), Error> {
        fn replace<T>(earlier: &mut T, later: Option<T>) {
            later.into_iter().for_each(|later| *earlier = later);
        }
        self.settings.add(&table.settings(source)?);
        replace(&mut self.include, table.include);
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

    /// Its patterns for tags that match none of these.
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
