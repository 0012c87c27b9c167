//! A command's variables, written to a file before it starts.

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
    pub(super) form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// All of them, quoted for a shell.
    Script,
    /// Those that were set, as they are.
    Set,
    /// Those that begin with this, as they are.
    Prefixed(String),
}

impl EnvFile {
    /// The test's output names what is left out.
    pub(super) fn write(
        &self,
        directory: &Path,
        inherits: bool,
        changes: &Changes,
    ) -> io::Result<()> {
        let mut all = Changes::default();
        for (name, value) in std::env::vars_os().filter(|_| inherits && self.form != Form::Set) {
            all.set(&name.to_string_lossy(), value.to_string_lossy());
        }
        all.extend(changes.iter());
        let (path, is_script, mut text) =
            (directory.join(&self.path), self.form == Form::Script, String::new());
        let prefix = if let Form::Prefixed(prefix) = &self.form { prefix } else { "" };
        for (name, value) in all.iter().filter(|(name, _)| name.starts_with(prefix)) {
            let left_out =
                |why| say(format!("note: {} lacks {name}, {why}\n", self.path.display()));
            match value {
                None => {}
                Some(value) if is_secret(name, value) => left_out("which looks secret"),
                Some(_) if is_script && !is_assignable(name) => {
                    left_out("which a shell cannot have")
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
