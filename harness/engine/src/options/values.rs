//! Parsers for flag values that have their own syntax. `hwtest.toml` uses some of them too.

use std::convert::Infallible;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::condition::{self, Expr, Mistake};
use crate::model::{BadShard, Shard, Text};
use crate::text::shell_word;

/// A timeout above zero, such as `500ms` or `5m`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Limit(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("expected a time above zero with its unit, such as 500ms, 30s or 5m")]
pub(crate) struct BadLimit;

impl FromStr for Limit {
    type Err = BadLimit;

    fn from_str(text: &str) -> Result<Self, BadLimit> {
        humantime::parse_duration(text).ok().filter(|t| !t.is_zero()).map(Self).ok_or(BadLimit)
    }
}

impl TryFrom<String> for Limit {
    type Error = BadLimit;

    fn try_from(text: String) -> Result<Self, BadLimit> {
        text.parse()
    }
}

/// A command line, split into words as a POSIX shell would. It has at least one word.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CommandWords(pub Vec<Text>);

#[derive(Debug, thiserror::Error)]
#[error("expected a command, with its quotes closed")]
pub struct BadCommand;

impl FromStr for CommandWords {
    type Err = BadCommand;

    fn from_str(text: &str) -> Result<Self, BadCommand> {
        let words = shlex::split(text).filter(|words| !words.is_empty()).ok_or(BadCommand)?;
        Ok(Self(words.into_iter().map(Text::from).collect()))
    }
}

impl TryFrom<String> for CommandWords {
    type Error = BadCommand;

    fn try_from(text: String) -> Result<Self, BadCommand> {
        text.parse()
    }
}

impl std::fmt::Display for CommandWords {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|word| shell_word(word))).join(" "))
    }
}

/// The value of `--shard`.
#[derive(Clone, Copy, Debug)]
pub enum ShardFlag {
    Given(Shard),
    /// Take the shard from this task's position in a Slurm job array.
    Auto,
}

impl FromStr for ShardFlag {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let (range, total) = text.split_once('/').ok_or(BadShard)?;
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.trim().parse().map_err(|_| BadShard);
        Shard::new(number(first)?, number(last)?, number(total)?).map(Self::Given)
    }
}

/// The value of `--seed`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SeedFlag {
    Given(u64),
    Random,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a whole number from 0 to {}, or `random`", u64::MAX)]
pub(crate) struct BadSeed;

impl FromStr for SeedFlag {
    type Err = BadSeed;

    fn from_str(text: &str) -> Result<Self, BadSeed> {
        if text == "random" {
            Ok(Self::Random)
        } else {
            text.parse().map(Self::Given).map_err(|_| BadSeed)
        }
    }
}

/// A boolean expression over tag names, such as `sampling and not slow`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Tags(Expr);

impl Tags {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.atoms().into_iter().map(|atom| &*atom.name.text)
    }

    pub(crate) fn are_met_by(&self, tags: &[&str]) -> bool {
        self.0.holds(&mut |atom| Ok::<_, Infallible>(tags.contains(&&*atom.name.text))) == Ok(true)
    }
}

impl std::fmt::Display for Tags {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Tags {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let expr = condition::parse(text)?;
        let extra = expr.atoms().into_iter().find_map(|atom| {
            let inner = atom.inner.as_ref().map(|inner| &inner.atoms()[0].name);
            inner.or(atom.comparison.as_ref().map(|(_, value)| value)).map(|word| word.at)
        });
        match extra {
            Some(at) => Err(Mistake::new(
                text,
                at,
                "a tag is only a name; join tags with `and`, `or`, `not`",
            )),
            None => Ok(Self(expr)),
        }
    }
}

impl TryFrom<String> for Tags {
    type Error = Mistake;

    fn try_from(text: String) -> Result<Self, Mistake> {
        text.parse()
    }
}
