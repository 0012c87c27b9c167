//! Holds a configuration file's text, and turns byte offsets into errors with line and column.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::model::{Place, Quoted};
use crate::{condition, environment, text};

/// In TOML, a line that is appended to a file becomes a key of the file's last table.
pub(super) const INCLUDE_GOES_FIRST: &str =
    "to include a file, move this line above the first table";

/// The path and text of one configuration file.
pub(super) struct SourceText {
    pub(super) path: PathBuf,
    /// The canonical path, which identifies the file however its path was spelled.
    pub(super) id: Arc<Path>,
    /// The path as error messages show it.
    name: String,
    text: String,
    /// The offset at which each line starts.
    lines: Vec<usize>,
    /// The byte range of the value of `include`.
    pub(super) include: Option<Range<usize>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Read(String),
    #[error("{place}: {message}")]
    Invalid { place: Place, message: String },
}

impl SourceText {
    pub(super) fn new(path: PathBuf, text: String) -> Self {
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        // A pipe has no canonical path.
        let id = path.canonicalize().unwrap_or(path.clone()).into();
        Self { id, name: path.display().to_string(), path, text, lines, include: None }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            self.error(error.span().map_or(0, |span| span.start), with_suggestion(error.message()))
        })
    }

    /// Converts a byte offset to a file, line and column.
    pub(super) fn place(&self, at: usize) -> Place {
        let line = self.lines.partition_point(|&start| start <= at);
        let before = self.text.get(self.lines[line - 1]..at).unwrap_or_default();
        let column = before.chars().count() + 1;
        Place { file: self.name.clone().into(), line: line as u32, column: column as u32 }
    }

    pub(super) fn error(&self, at: usize, message: impl ToString) -> Error {
        Error::Invalid { place: self.place(at), message: message.to_string() }
    }

    /// Checks a condition's syntax, and returns the condition with its place. Its names are checked
    /// later, per binary, since they may be probes that only one of the binaries sharing this file
    /// defines.
    pub(super) fn condition(&self, text: String, at: usize) -> Result<Quoted, Error> {
        condition::parse(&text).map_err(|mistake| self.error(at, mistake))?;
        Ok(Quoted { text: text.into(), place: self.place(at) })
    }

    /// Checks that an environment variable can have this name and text. `value` gives the error's
    /// place.
    pub(super) fn check_variable<T>(
        &self,
        name: &str,
        text: &str,
        value: &Spanned<T>,
    ) -> Result<(), Error> {
        if environment::is_valid(name, text) {
            return Ok(());
        }
        let problem = format!(
            "the environment variable {name:?} cannot be set: its name must not be empty or \
             contain `=`, and neither name nor value may contain NUL"
        );
        Err(self.error(value.span().start, problem))
    }

    /// Returns the file's text with its `include` list replaced by `names`, which must need no TOML
    /// escapes.
    pub(super) fn including(&self, names: &[String]) -> String {
        let mut text = self.text.clone();
        self.include
            .iter()
            .for_each(|span| text.replace_range(span.clone(), &format!("{names:?}")));
        text
    }
}

/// Appends a "did you mean" suggestion to serde's "unknown field `a`, expected one of `b`, `c`".
fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some("include") if message.starts_with("unknown ") => {
            format!("unknown key `include`; {INCLUDE_GOES_FIRST}")
        }
        Some(unknown) if message.starts_with("unknown ") => {
            let message = message.replacen("unknown field", "unknown key", 1);
            message + &text::suggestion(unknown, quoted)
        }
        _ => message.to_owned(),
    }
}
