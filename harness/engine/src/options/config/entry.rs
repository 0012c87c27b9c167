//! Parses `[[override]]`, `[[xfail]]` and `[[quarantine]]` entries, and converts each to a rule
//! with the equivalent test attributes.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::rules::{Rule, RuleSetting, Selector};
use super::shapes::{Either, OneOrMany};
use super::{Error, SourceText};
use crate::environment::{Edit, Edits};
use crate::model::{
    self, Attribute, Class, Count, Dependency, Given, Gpu, Lock, Mpi, Quoted, Scale, Text,
    VariantSpec,
};
use crate::options::{CommandWords, Limit, Tags};
use crate::pattern::Pattern;

/// One kind of entry, as deserialized from TOML.
pub(super) trait EntryTable {
    /// The name of the TOML table, such as `xfail`.
    const TABLE: &str;

    /// Adds the entry's attributes to `collector`. Returns the entry's test selector and its `when`
    /// condition.
    fn read(self, collector: &mut AttributeCollector) -> Result<(Selector, Key<String>), Error>;
}

/// The value of an optional key, with its position in the file.
type Key<T> = Option<Spanned<T>>;

/// Gathers the attributes of one entry.
pub(super) struct AttributeCollector<'a> {
    source: &'a SourceText,
    /// The byte offset of the entry's `[[...]]` header.
    start: usize,
    given: Vec<Given>,
    settings: Vec<RuleSetting>,
}

/// Converts an entry to a rule, and appends the rule to `rules`.
pub(super) fn add<E: EntryTable>(
    entry: Spanned<E>,
    source: &SourceText,
    rules: &mut Vec<Rule>,
) -> Result<(), Error> {
    let start = entry.span().start;
    let mut collector =
        AttributeCollector { source, start, given: Vec::new(), settings: Vec::new() };
    let (selector, when) = entry.into_inner().read(&mut collector)?;
    let when = when.map(split).map(|(text, at)| source.condition(text, at)).transpose()?;
    let AttributeCollector { mut given, settings, .. } = collector;
    let is_structural = given.iter().any(|given| given.attribute.is_structural());
    for given in &mut given {
        given.entry = Some(rules.len());
        given.when = when.as_ref().filter(|_| !is_structural).cloned();
    }
    let place = source.place(start);
    rules.push(Rule {
        table: E::TABLE,
        file: Arc::clone(&source.id),
        place,
        selector,
        when,
        given,
        is_structural,
        settings,
    });
    Ok(())
}

/// Splits a spanned value into the value and its byte offset in the file.
fn split<T>(value: Spanned<T>) -> (T, usize) {
    let at = value.span().start;
    (value.into_inner(), at)
}

impl AttributeCollector<'_> {
    fn push(&mut self, attribute: Attribute, at: usize) {
        self.given.push(Given::new(attribute, self.source.place(at)));
    }

    /// If the key is present, converts its value and offset with `make`, and adds the resulting
    /// attribute.
    fn key<T>(
        &mut self,
        key: Key<T>,
        make: impl FnOnce(T, usize) -> Result<Attribute, Error>,
    ) -> Result<(), Error> {
        let Some((value, at)) = key.map(split) else { return Ok(()) };
        make(value, at).map(|attribute| self.push(attribute, at))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct QuarantineTable {
    #[serde(rename = "match")]
    name: Pattern,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    when: Key<String>,
    reason: String,
}

impl EntryTable for QuarantineTable {
    const TABLE: &str = "quarantine";

    fn read(self, collector: &mut AttributeCollector) -> Result<(Selector, Key<String>), Error> {
        let Self { name, binary, tag, when, reason } = self;
        collector.push(Attribute::Quarantine { reason: reason.into() }, collector.start);
        collector.settings.push(RuleSetting::new(RuleSetting::RUNNING, false));
        Ok((Selector { name: Some(name), binary, tag, matches_without_device: false }, when))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct XfailTable {
    #[serde(rename = "match")]
    name: Pattern,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    when: Key<String>,
    matches: Option<Pattern>,
    reason: Option<String>,
    strict: Option<bool>,
}

impl EntryTable for XfailTable {
    const TABLE: &str = "xfail";

    fn read(self, collector: &mut AttributeCollector) -> Result<(Selector, Key<String>), Error> {
        let Self { name, binary, tag, when, matches, reason, strict } = self;
        let quoted = |pattern: Pattern| Quoted {
            text: pattern.as_str().to_owned().into(),
            place: collector.source.place(collector.start),
        };
        let may_pass = strict == Some(false);
        let xfail =
            model::Xfail { reason: reason.map(Text::from), matches: matches.map(quoted), may_pass };
        collector.push(Attribute::Xfail(xfail), collector.start);
        collector.settings = vec![
            RuleSetting::new(RuleSetting::RUNNING, true),
            RuleSetting::new("`strict`", may_pass),
        ];
        Ok((Selector { name: Some(name), binary, tag, matches_without_device: true }, when))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct OverrideTable {
    #[serde(rename = "match")]
    name: Option<Pattern>,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    when: Key<String>,
    hw: Key<String>,
    gpu: Key<Either<bool, GpuTable>>,
    variants: Key<HashMap<String, Variables>>,
    mpi: Key<MpiTable>,
    tags: Key<OneOrMany<String>>,
    depends_on: Key<OneOrMany<String>>,
    preserve: Key<OneOrMany<String>>,
    env: Key<Variables>,
    requires: Key<OneOrMany<String>>,
    /// The explanation that is shown when `requires` is not met.
    reason: Key<String>,
    timeout: Key<Limit>,
    tolerance_scale: Key<Scale>,
    retries: Key<u32>,
    cpus: Key<NonZeroU32>,
    exclusive: Key<Either<Switch, Vec<String>>>,
    isolated: Key<Switch>,
    wrap: Key<CommandWords>,
}

/// The value of a key that takes `true` or a string, such as `isolated = "main-thread"`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `true` or a string")]
enum Switch {
    Plain(bool),
    With(String),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct GpuTable {
    count: Option<CountValue>,
    when: Option<String>,
    shared: bool,
    from: Option<String>,
    memory: Option<String>,
    each: bool,
    #[serde(alias = "also_cpu")]
    also_cpu: bool,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a whole number from 1 up, or \"all\"")]
enum CountValue {
    Number(NonZeroUsize),
    Word(All),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum All {
    All,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MpiTable {
    ranks: OneOrMany<NonZeroU32>,
    #[serde(default)]
    optional: bool,
}

type Variables = HashMap<String, Spanned<Either<String, EditTable>>>;

/// The long form of an environment variable's value, such as `{ prepend = "lib" }`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum EditTable {
    Unset(bool),
    Prepend(String),
    Append(String),
}

impl EntryTable for OverrideTable {
    const TABLE: &str = "override";

    fn read(self, collector: &mut AttributeCollector) -> Result<(Selector, Key<String>), Error> {
        let source = collector.source;
        let texts =
            |list: OneOrMany<String>| Vec::from_iter(list.into_vec().into_iter().map(Text::from));
        collector.key(self.hw, |name, at| {
            name.parse::<Class>().map(Attribute::Class).map_err(|error| source.error(at, error))
        })?;
        collector.key(self.gpu, |value, at| {
            Ok(Attribute::Gpu(match value {
                Either::Short(is_needed) => is_needed.then(Arc::default),
                Either::Long(table) => Some(gpu(table, source, at)?.into()),
            }))
        })?;
        collector.key(self.variants, |table, at| variants(table, source, at))?;
        collector.key(self.mpi, |table, at| mpi(table, source, at))?;
        collector.key(self.tags, |tags, _| Ok(Attribute::Tags(texts(tags))))?;
        collector.key(self.depends_on, |paths, at| {
            let dependency =
                |text| Dependency { module: None, path: Quoted { text, place: source.place(at) } };
            Ok(Attribute::DependsOn(texts(paths).into_iter().map(dependency).collect()))
        })?;
        collector.key(self.preserve, |files, at| {
            let files = texts(files);
            match files
                .iter()
                .flat_map(|file| file.split('/'))
                .any(|part| matches!(part, "" | ".."))
            {
                true => Err(source.error(at, "expected a path inside the test's directory")),
                false => Ok(Attribute::Preserve(files)),
            }
        })?;
        collector.key(self.env, |table, _| edits(&table, source).map(Attribute::Env))?;
        match (self.requires.map(split), self.reason.map(split)) {
            (None, None) => {}
            (None, Some((_, at))) => {
                return Err(
                    source.error(at, "`reason` explains `requires`, which this entry lacks")
                );
            }
            (Some((conditions, at)), reason) => {
                let reason = reason.map(|(text, _)| Text::from(text));
                for text in conditions.into_vec() {
                    let condition = source.condition(text, at)?;
                    collector.push(Attribute::Requires { condition, reason: reason.clone() }, at);
                }
            }
        }
        collector.key(self.timeout, |limit, _| Ok(Attribute::Timeout(limit.0)))?;
        collector.key(self.tolerance_scale, |scale, _| Ok(Attribute::ToleranceScale(scale.0)))?;
        collector.key(self.retries, |retries, _| Ok(Attribute::Retries(retries)))?;
        collector.key(self.cpus, |cpus, _| Ok(Attribute::Cpus(cpus.get())))?;
        collector.key(self.exclusive, |value, at| {
            let lock = |name: String| Lock { name: name.into(), shared: false };
            match value {
                Either::Short(Switch::Plain(true)) => Ok(Attribute::Alone),
                Either::Short(Switch::With(name)) => Ok(Attribute::Locks(vec![lock(name)])),
                Either::Long(names) => Ok(Attribute::Locks(names.into_iter().map(lock).collect())),
                Either::Short(_) => Err(source.error(at, "expected `true` or the names of locks")),
            }
        })?;
        collector.key(self.isolated, |value, at| match value {
            Switch::Plain(true) => Ok(Attribute::Isolated { main_thread: false }),
            Switch::With(word) if word.replace('_', "-") == "main-thread" => {
                Ok(Attribute::Isolated { main_thread: true })
            }
            _ => Err(source.error(at, "expected `true` or \"main-thread\"")),
        })?;
        collector.key(self.wrap, |words, _| Ok(Attribute::Wrap(words.0)))?;
        collector
            .settings
            .extend(collector.given.iter().filter_map(|given| RuleSetting::of(&given.attribute)));
        let Self { name, binary, tag, when, .. } = self;
        Ok((Selector { name, binary, tag, matches_without_device: false }, when))
    }
}

fn gpu(table: GpuTable, source: &SourceText, at: usize) -> Result<Gpu, Error> {
    let GpuTable { count, when, shared, from, memory, each, also_cpu } = table;
    let count = match count {
        None => Count::ONE,
        Some(CountValue::Number(count)) => Count::Exactly(count.get()),
        Some(CountValue::Word(All::All)) => Count::All,
    };
    let when = when.map(|text| source.condition(text, at)).transpose()?;
    let quoted = |text: String| Quoted { text: text.into(), place: source.place(at) };
    Ok(Gpu {
        count,
        when,
        shared,
        from: from.map(quoted),
        memory: memory.map(quoted),
        each,
        also_cpu,
    })
}

fn variants(
    table: HashMap<String, Variables>,
    source: &SourceText,
    at: usize,
) -> Result<Attribute, Error> {
    let variant = |name: &str| {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            let problem =
                format!("{name:?} cannot name a variant; use letters, digits, `_` and `-`");
            return Err(source.error(at, problem));
        }
        Ok(Arc::new(VariantSpec {
            name: name.to_owned().into(),
            changes: edits(&table[name], source)?,
        }))
    };
    let mut names = Vec::from_iter(table.keys().map(String::as_str));
    names.sort_unstable();
    names.into_iter().map(variant).collect::<Result<_, _>>().map(Attribute::Variants)
}

fn mpi(
    MpiTable { ranks, optional }: MpiTable,
    source: &SourceText,
    at: usize,
) -> Result<Attribute, Error> {
    let is_list = matches!(ranks, Either::Long(_));
    let ranks = Vec::from_iter(ranks.into_vec().into_iter().map(NonZeroU32::get));
    match ranks.is_empty() || (0..ranks.len()).any(|at| ranks[..at].contains(&ranks[at])) {
        true => Err(source.error(at, "`ranks` needs one or more different numbers")),
        false => Ok(Attribute::Mpi(Mpi { ranks, is_list, optional })),
    }
}

/// Converts an `env` table, or the table of one variant, to environment edits.
fn edits(variables: &Variables, source: &SourceText) -> Result<Edits, Error> {
    let mut edits = Edits::default();
    for (name, value) in variables {
        let (edit, text) = match value.get_ref() {
            Either::Short(text) => (Edit::Set, &**text),
            Either::Long(EditTable::Prepend(text)) => (Edit::Prepend, &**text),
            Either::Long(EditTable::Append(text)) => (Edit::Append, &**text),
            Either::Long(EditTable::Unset(true)) => (Edit::Unset, ""),
            Either::Long(EditTable::Unset(false)) => continue,
        };
        source.check_variable(name, text, value)?;
        edits.extend([(&**name, edit, text)]);
    }
    Ok(edits)
}
