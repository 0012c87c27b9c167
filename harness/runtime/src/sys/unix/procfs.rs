//! Reads what `/proc` says of a process.

use std::fmt::Display;
use std::fs;

/// Lossy, as several of these files hold a name that may be cut in the middle of a character.
pub(in crate::sys) fn read(process: impl Display, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{process}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The rest of the line that starts with `label`.
#[cfg(target_os = "linux")]
pub(in crate::sys) fn field(process: impl Display, file: &str, label: &str) -> Option<String> {
    Some(read(process, file)?.lines().find_map(|line| line.strip_prefix(label))?.trim().to_owned())
}
