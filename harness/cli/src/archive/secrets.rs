//! Keeps the build machine's secrets out of an archive. An environment variable that looks secret
//! is not stored. No archived file may contain its value either, as a binary does after
//! `env!("API_TOKEN")`.

use std::collections::BTreeMap;
use std::path::Path;

use hwtest_runtime::secrets::is_secret;

/// Files are searched only for secrets of at least this many bytes. A shorter value, such as the
/// password `postgres`, occurs in many binaries by chance.
const MIN_SECRET_LENGTH: usize = 12;

/// The secret values to search files for, each mapped to the name of its environment variable.
pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn of_this_process() -> Self {
        let mut secrets = Self(BTreeMap::new());
        for (name, value) in std::env::vars_os() {
            secrets.note(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// Remembers the variable's value if it looks secret. Returns whether the variable must stay
    /// out of the archive, because it looks secret or contains another variable's secret.
    pub(super) fn note(&mut self, name: &str, value: &str) -> bool {
        let looks_secret = is_secret(name, value);
        // An existing path, as in `KEY_DIR`, only says where a secret is.
        if looks_secret && value.len() >= MIN_SECRET_LENGTH && !Path::new(value).exists() {
            self.0.insert(value.into(), name.into());
        }
        looks_secret || self.values().any(|(secret, _)| value.contains(secret))
    }

    /// Returns each secret value with the name of its variable.
    pub(super) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(value, name)| (&**value, &**name))
    }
}
