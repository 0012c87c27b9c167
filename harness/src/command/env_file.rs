//! Writes a command's environment variables to a file before the command starts.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hwtest_runtime::environment::{Changes, is_assignable};
use hwtest_runtime::secrets::is_secret;
use hwtest_runtime::text::cannot_write;
use hwtest_runtime::text::shell_word;
use hwtest_runtime::worker::echo::say;

#[derive(Clone, Debug)]
pub(super) struct EnvFile {
    pub(super) path: PathBuf,
    pub(super) form: EnvFileFormat,
}

/// Which variables go into the file, and how they are quoted.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum EnvFileFormat {
    /// All variables, quoted for a shell.
    Script,
    /// The variables of the suite, test and call layers, unquoted.
    Set,
    /// All variables whose names start with this prefix, unquoted.
    Prefixed(String),
}

impl EnvFile {
    /// Writes the file, and prints a note for each variable that had to be left out.
    pub(super) fn write(
        &self,
        directory: &Path,
        inherits: bool,
        changes: &Changes,
    ) -> io::Result<()> {
        let mut all = Changes::default();
        for (name, value) in
            std::env::vars_os().filter(|_| inherits && self.form != EnvFileFormat::Set)
        {
            all.set(&name.to_string_lossy(), value.to_string_lossy());
        }
        all.extend(changes.iter());
        let (path, is_script, mut text) =
            (directory.join(&self.path), self.form == EnvFileFormat::Script, String::new());
        let prefix = if let EnvFileFormat::Prefixed(prefix) = &self.form { prefix } else { "" };
        for (name, value) in all.iter().filter(|(name, _)| name.starts_with(prefix)) {
            let left_out =
                |why| say(format!("note: {} lacks {name}, {why}\n", self.path.display()));
            match value {
                None => {}
                Some(value) if is_secret(name, value) => left_out("which looks secret"),
                Some(_) if is_script && !is_assignable(name) => {
                    left_out("which is not a valid shell variable name")
                }
                Some(value) if is_script => text += &format!("{name}={}\n", shell_word(value)),
                Some(value) if value.contains(['\n', '\r']) => {
                    left_out("whose value has several lines")
                }
                Some(value) => text += &format!("{name}={value}\n"),
            }
        }
        fs::write(&path, text).map_err(cannot_write(&path))
    }
}
