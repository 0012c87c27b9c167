//! Changes to the environment that a process inherits.

use std::collections::BTreeMap;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::text::shell_word;

/// Variables to set, and with `None` to remove. A later change to a name replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Changes(BTreeMap<String, Option<String>>);

impl Changes {
    pub(crate) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), Some(value.into()));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.insert(name.to_owned(), None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    /// What a child would find in `name`.
    pub(crate) fn lookup(&self, name: &str) -> Option<String> {
        match self.0.get(name) {
            Some(value) => value.clone(),
            None => variable(name),
        }
    }

    pub(crate) fn apply_to(&self, command: &mut Command) {
        for (name, value) in self.iter() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// For people: `A=1`, `unset B`, and `TOKEN=***`.
    pub(crate) fn shown(&self) -> Vec<String> {
        let show = |(name, value): (&str, Option<&str>)| match value {
            Some(_) if looks_secret(name) => format!("{name}=***"),
            Some(value) => format!("{name}={}", shell_word(value)),
            None => format!("unset {name}"),
        };
        self.iter().map(show).collect()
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

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// A variable that configures something. CI templates often leave these empty, to mean unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    variable(name).filter(|value| !value.is_empty())
}

pub(crate) fn is_valid(name: &str, value: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
}

pub(crate) fn looks_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_secret = |word: &str| {
        ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "KEY", "CREDENTIAL"]
            .iter()
            .any(|secret| word.trim_end_matches('S').ends_with(secret))
            || matches!(word, "AUTH" | "AUTHORIZATION" | "PASS" | "COOKIE")
    };
    name.split(['_', '-', '.']).any(is_secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_other_values_quoted() {
        let changes = Changes::from_iter([
            ("AWS_SECRET_ACCESS_KEY", Some("x")),
            ("GONE", None),
            ("PGPASSWORD", Some("x")),
            ("TOKENIZERS_PARALLELISM", Some("a b")),
        ]);
        let expected =
            "AWS_SECRET_ACCESS_KEY=***|unset GONE|PGPASSWORD=***|TOKENIZERS_PARALLELISM='a b'";
        assert_eq!(changes.shown().join("|"), expected);
    }
}
