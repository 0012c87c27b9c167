//! Reads a process's files in `/proc`.

use std::fmt::Display;
use std::fs;

/// Reads `/proc/<process>/<file>`. Invalid UTF-8 is replaced, because the kernel may truncate a
/// name in the middle of a character.
pub(in crate::sys) fn read(process: impl Display, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{process}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the trimmed rest of the line in `/proc/<process>/<file>` that starts with `label`.
#[cfg(target_os = "linux")]
pub(in crate::sys) fn field(process: impl Display, file: &str, label: &str) -> Option<String> {
    Some(read(process, file)?.lines().find_map(|line| line.strip_prefix(label))?.trim().to_owned())
}
