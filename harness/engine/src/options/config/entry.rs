//! `[[override]]`, `[[xfail]]` and `[[quarantine]]` as they are written, and the attributes that each stands for.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::rules::{Choice, Rule, Selector};
use super::shapes::{Either, OneOrMany};
use super::{Error, Source};
use crate::environment::{Edit, Edits};
use crate::model::{
    self, Attribute, Class, Count, Dependency, Given, Gpu, Lock, Mpi, Quoted, Scale, Text, Variant,
};
use crate::options::{Limit, Tags, Words};
use crate::pattern::Pattern;

pub(super) trait Entry {
    /// The name of its table.
    const TABLE: &str;

    /// Gives the reader its attributes. Returns the tests that it is for, and its `when`.
    fn read(self, reader: &mut Reader) -> Result<(Selector, Key<String>), Error>;
}

/// A key that may be absent.
type Key<T> = Option<Spanned<T>>;

/// Gathers the attributes of one entry.
pub(super) struct Reader<'a> {
    source: &'a Source,
    /// The offset of the entry's heading.
    start: usize,
    given: Vec<Given>,
    choices: Vec<Choice>,
}

pub(super) fn add<E: Entry>(
    entry: Spanned<E>,
    source: &Source,
    rules: &mut Vec<Rule>,
) -> Result<(), Error> {
    let start = entry.span().start;
    let mut reader = Reader { source, start, given: Vec::new(), choices: Vec::new() };
    let (selector, when) = entry.into_inner().read(&mut reader)?;
    let when = when.map(split).map(|(text, at)| source.condition(text, at)).transpose()?;
    let Reader { mut given, choices, .. } = reader;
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
        choices,
    });
    Ok(())
}

/// A value, and its offset in the file.
fn split<T>(value: Spanned<T>) -> (T, usize) {
    let at = value.span().start;
    (value.into_inner(), at)
}

impl Reader<'_> {
    fn push(&mut self, attribute: Attribute, at: usize) {
        self.given.push(Given::new(attribute, self.source.place(at)));
    }

    /// Adds the attribute that `make` makes of a key's value and its offset, if the key is there.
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
pub(super) struct Quarantine {
    #[serde(rename = "match")]
    name: Pattern,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    when: Key<String>,
    reason: String,
}

impl Entry for Quarantine {
    const TABLE: &str = "quarantine";

    fn read(self, reader: &mut Reader) -> Result<(Selector, Key<String>), Error> {
        let Self { name, binary, tag, when, reason } = self;
        reader.push(Attribute::Quarantine { reason: reason.into() }, reader.start);
        reader.choices.push(Choice::new(Choice::RUNNING, false));
        Ok((Selector { name: Some(name), binary, tag, takes_stems: false }, when))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Xfail {
    #[serde(rename = "match")]
    name: Pattern,
    binary: Option<Pattern>,
    tag: Option<Tags>,
    when: Key<String>,
    matches: Option<Pattern>,
    reason: Option<String>,
    strict: Option<bool>,
}

impl Entry for Xfail {
    const TABLE: &str = "xfail";

    fn read(self, reader: &mut Reader) -> Result<(Selector, Key<String>), Error> {
        let Self { name, binary, tag, when, matches, reason, strict } = self;
        let quoted = |pattern: Pattern| Quoted {
            text: pattern.as_str().to_owned().into(),
            place: reader.source.place(reader.start),
        };
        let may_pass = strict == Some(false);
        let xfail =
            model::Xfail { reason: reason.map(Text::from), matches: matches.map(quoted), may_pass };
        reader.push(Attribute::Xfail(xfail), reader.start);
        reader.choices =
            vec![Choice::new(Choice::RUNNING, true), Choice::new("`strict`", may_pass)];
        Ok((Selector { name: Some(name), binary, tag, takes_stems: true }, when))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Override {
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
    /// Of `requires`.
    reason: Key<String>,
    timeout: Key<Limit>,
    tolerance_scale: Key<Scale>,
    retries: Key<u32>,
    cpus: Key<NonZeroU32>,
    exclusive: Key<Either<Switch, Vec<String>>>,
    isolated: Key<Switch>,
    wrap: Key<Words>,
}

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

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum EditTable {
    Unset(bool),
    Prepend(String),
    Append(String),
}

impl Entry for Override {
    const TABLE: &str = "override";

    fn read(self, reader: &mut Reader) -> Result<(Selector, Key<String>), Error> {
        let source = reader.source;
        let texts =
            |list: OneOrMany<String>| Vec::from_iter(list.into_vec().into_iter().map(Text::from));
        reader.key(self.hw, |name, at| {
            name.parse::<Class>().map(Attribute::Class).map_err(|error| source.error(at, error))
        })?;
        reader.key(self.gpu, |value, at| {
            Ok(Attribute::Gpu(match value {
                Either::Short(is_needed) => is_needed.then(Arc::default),
                Either::Long(table) => Some(gpu(table, source, at)?.into()),
            }))
        })?;
        reader.key(self.variants, |table, at| variants(table, source, at))?;
        reader.key(self.mpi, |table, at| mpi(table, source, at))?;
        reader.key(self.tags, |tags, _| Ok(Attribute::Tags(texts(tags))))?;
        reader.key(self.depends_on, |paths, at| {
            let dependency =
                |text| Dependency { module: None, path: Quoted { text, place: source.place(at) } };
            Ok(Attribute::DependsOn(texts(paths).into_iter().map(dependency).collect()))
        })?;
        reader.key(self.preserve, |files, at| {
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
        reader.key(self.env, |table, _| edits(&table, source).map(Attribute::Env))?;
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
                    reader.push(Attribute::Requires { condition, reason: reason.clone() }, at);
                }
            }
        }
        reader.key(self.timeout, |limit, _| Ok(Attribute::Timeout(limit.0)))?;
        reader.key(self.tolerance_scale, |scale, _| Ok(Attribute::ToleranceScale(scale.0)))?;
        reader.key(self.retries, |retries, _| Ok(Attribute::Retries(retries)))?;
        reader.key(self.cpus, |cpus, _| Ok(Attribute::Cpus(cpus.get())))?;
        reader.key(self.exclusive, |value, at| {
            let lock = |name: String| Lock { name: name.into(), shared: false };
            match value {
                Either::Short(Switch::Plain(true)) => Ok(Attribute::Alone),
                Either::Short(Switch::With(name)) => Ok(Attribute::Locks(vec![lock(name)])),
                Either::Long(names) => Ok(Attribute::Locks(names.into_iter().map(lock).collect())),
                Either::Short(_) => Err(source.error(at, "expected `true` or the names of locks")),
            }
        })?;
        reader.key(self.isolated, |value, at| match value {
            Switch::Plain(true) => Ok(Attribute::Isolated { main_thread: false }),
            Switch::With(word) if word.replace('_', "-") == "main-thread" => {
                Ok(Attribute::Isolated { main_thread: true })
            }
            _ => Err(source.error(at, "expected `true` or \"main-thread\"")),
        })?;
        reader.key(self.wrap, |words, _| Ok(Attribute::Wrap(words.0)))?;
        reader.choices.extend(reader.given.iter().filter_map(|given| Choice::of(&given.attribute)));
        let Self { name, binary, tag, when, .. } = self;
        Ok((Selector { name, binary, tag, takes_stems: false }, when))
    }
}

fn gpu(table: GpuTable, source: &Source, at: usize) -> Result<Gpu, Error> {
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
    source: &Source,
    at: usize,
) -> Result<Attribute, Error> {
    let variant = |name: &str| {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            let problem =
                format!("{name:?} cannot name a variant; use letters, digits, `_` and `-`");
            return Err(source.error(at, problem));
        }
        Ok(Arc::new(Variant {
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
    source: &Source,
    at: usize,
) -> Result<Attribute, Error> {
    let is_list = matches!(ranks, Either::Long(_));
    let ranks = Vec::from_iter(ranks.into_vec().into_iter().map(NonZeroU32::get));
    match ranks.is_empty() || (0..ranks.len()).any(|at| ranks[..at].contains(&ranks[at])) {
        true => Err(source.error(at, "`ranks` needs one or more different numbers")),
        false => Ok(Attribute::Mpi(Mpi { ranks, is_list, optional })),
    }
}

fn edits(variables: &Variables, source: &Source) -> Result<Edits, Error> {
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
