//! One configuration file's text, and errors that name a place in it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::model::{Place, Quoted};
use crate::{condition, environment, text};

pub(super) struct Source {
    pub(super) path: PathBuf,
    /// The same under any spelling of the path.
    pub(super) id: Arc<Path>,
    /// The path as places show it.
    name: String,
    text: String,
    /// The offset at which each line starts.
    lines: Vec<usize>,
    /// Where the value of `include` stands.
    pub(super) include: Option<Range<usize>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Read(String),
    #[error("{place}: {message}")]
    Invalid { place: Place, message: String },
}

impl Source {
    pub(super) fn new(path: PathBuf, text: String) -> Self {
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        // A pipe has no canonical path.
        let id = path.canonicalize().unwrap_or(path.clone()).into();
        Self { id, name: path.display().to_string(), path, text, lines, include: None }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            self.error(error.span().map_or(0, |span| span.start), with_nearest(error.message()))
        })
    }

    pub(super) fn place(&self, at: usize) -> Place {
        let line = self.lines.partition_point(|&start| start <= at);
        let before = self.text.get(self.lines[line - 1]..at).unwrap_or_default();
        let column = before.chars().count() + 1;
        Place { file: self.name.clone().into(), line: line as u32, column: column as u32 }
    }

    pub(super) fn error(&self, at: usize, message: impl ToString) -> Error {
        Error::Invalid { place: self.place(at), message: message.to_string() }
    }

    /// Checks a condition's syntax. Its names are checked only where it is used, since they may be the probes of one
    /// binary among the many that share this file.
    pub(super) fn condition(&self, text: String, at: usize) -> Result<Quoted, Error> {
        condition::parse(&text).map_err(|mistake| self.error(at, mistake))?;
        Ok(Quoted { text: text.into(), place: self.place(at) })
    }

    pub(super) fn check_variable<T>(
        &self,
        name: &str,
        text: &str,
        value: &Spanned<T>,
    ) -> Result<(), Error> {
        match environment::is_valid(name, text) {
            true => Ok(()),
            false => Err(self.error(value.span().start, format!("{name:?} cannot be set to this"))),
        }
    }

    /// The text, with these files in place of those that it includes. The names need no escapes.
    pub(super) fn including(&self, names: &[String]) -> String {
        let mut text = self.text.clone();
        self.include
            .iter()
            .for_each(|span| text.replace_range(span.clone(), &format!("{names:?}")));
        text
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
