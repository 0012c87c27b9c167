//! Describes changes to the environment variables that a child process inherits.

use std::collections::BTreeMap;
use std::process::Command;

use serde::{Deserialize, Serialize};

/// Environment variables to set, or to remove if the value is `None`. A later change to a variable
/// replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Changes(BTreeMap<String, Option<String>>);

impl Changes {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), Some(value.into()));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.insert(name.to_owned(), None);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns the value that a child process would see in the variable `name` after these changes.
    pub fn lookup(&self, name: &str) -> Option<String> {
        match self.0.get(name) {
            Some(value) => value.clone(),
            None => variable(name),
        }
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in self.iter() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}

impl<'a> Extend<(&'a str, Option<&'a str>)> for Changes {
    fn extend<I: IntoIterator<Item = (&'a str, Option<&'a str>)>>(&mut self, changes: I) {
        for (name, value) in changes {
            self.0.insert(name.to_owned(), value.map(str::to_owned));
        }
    }
}

impl<'a> FromIterator<(&'a str, Option<&'a str>)> for Changes {
    fn from_iter<I: IntoIterator<Item = (&'a str, Option<&'a str>)>>(changes: I) -> Self {
        let mut all = Self::default();
        all.extend(changes);
        all
    }
}

/// The operation that an attribute applies to an environment variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Edit {
    Set,
    Unset,
    Prepend,
    Append,
}

/// Changes to environment variables that may extend an inherited value, such as prepending to
/// `PATH`. Inherited values are known only when a worker starts; [`Edits::resolve`] then turns the
/// edits into [`Changes`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edits(BTreeMap<String, Vec<(Edit, String)>>);

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Edit, &str)> {
        self.0.iter().flat_map(|(name, edits)| {
            edits.iter().map(move |(edit, text)| (&**name, *edit, &**text))
        })
    }

    /// Returns whether the final value of the variable `name` depends on its inherited value.
    pub fn inherits(&self, name: &str) -> bool {
        !matches!(self.0.get(name).map(Vec::as_slice), Some([(Edit::Set | Edit::Unset, _), ..]))
    }

    /// Returns the value of the variable `name` after applying its edits to `inherited`.
    pub fn value(&self, name: &str, inherited: Option<String>) -> Option<String> {
        let separator = crate::sys::LIST_SEPARATOR;
        // Add no separator to an empty list: an empty entry in `PATH` means the working directory.
        let edit = |value: Option<String>, (edit, text): &(Edit, String)| match (
            edit,
            value.filter(|list| !list.is_empty()),
        ) {
            (Edit::Unset, _) => None,
            (Edit::Set, _) | (_, None) => Some(text.clone()),
            (Edit::Prepend, Some(list)) => Some(format!("{text}{separator}{list}")),
            (Edit::Append, Some(list)) => Some(format!("{list}{separator}{text}")),
        };
        self.0.get(name).into_iter().flatten().fold(inherited, edit)
    }

    /// Computes the final value of each edited variable. `inherited` looks up its current value.
    pub fn resolve(&self, inherited: impl Fn(&str) -> Option<String>) -> Changes {
        Changes(
            self.0.keys().map(|name| (name.clone(), self.value(name, inherited(name)))).collect(),
        )
    }
}

impl<'a> Extend<(&'a str, Edit, &'a str)> for Edits {
    fn extend<I: IntoIterator<Item = (&'a str, Edit, &'a str)>>(&mut self, edits: I) {
        for (name, edit, text) in edits {
            let earlier = self.0.entry(name.to_owned()).or_default();
            if matches!(edit, Edit::Set | Edit::Unset) {
                earlier.clear();
            }
            earlier.push((edit, text.to_owned()));
        }
    }
}

impl<'a> FromIterator<(&'a str, Edit, &'a str)> for Edits {
    fn from_iter<I: IntoIterator<Item = (&'a str, Edit, &'a str)>>(edits: I) -> Self {
        let mut all = Self::default();
        all.extend(edits);
        all
    }
}

/// Returns whether a shell accepts `name=value` as an assignment.
pub fn is_assignable(name: &str) -> bool {
    !name.starts_with(char::is_numeric)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Reads an environment variable, replacing any invalid UTF-8.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Reads an environment variable that configures something. An empty value counts as unset, because
/// CI templates often leave such variables empty.
pub fn setting(name: &str) -> Option<String> {
    variable(name).filter(|value| !value.is_empty())
}

/// Returns whether the operating system can store this name and value in an environment.
pub fn is_valid(name: &str, value: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
}
