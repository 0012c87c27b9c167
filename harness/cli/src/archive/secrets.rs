//! Keeps the builder's secrets out. A variable that looks secret is not carried, and no file may hold its value, as a
//! binary does after `env!("API_TOKEN")`.

use std::collections::BTreeMap;
use std::path::Path;

use hwtest_runtime::secrets::is_secret;

/// A shorter value, such as the password `postgres`, is in many a binary by chance.
const SHORTEST: usize = 12;

/// The values that files are searched for, each with the name of its variable.
pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn of_this_process() -> Self {
        let mut secrets = Self(BTreeMap::new());
        for (name, value) in std::env::vars_os() {
            secrets.note(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// Says whether this variable must stay on the builder: it looks secret, or has another's secret in it.
    pub(super) fn note(&mut self, name: &str, value: &str) -> bool {
        let looks_secret = is_secret(name, value);
        // `KEY_DIR` only says where a secret is.
        if looks_secret && value.len() >= SHORTEST && !Path::new(value).exists() {
            self.0.insert(value.into(), name.into());
        }
        looks_secret || self.values().any(|(secret, _)| value.contains(secret))
    }

    /// Each value, and its variable.
    pub(super) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(value, name)| (&**value, &**name))
    }
}
