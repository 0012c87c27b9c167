//! The operating system. This is the only module with `unsafe`. `unix` and `windows` are twins that export the same
//! names, and `unknown` stands in for them under Miri and on other systems.

#![allow(unsafe_code)]

#[cfg(feature = "mmap")]
mod mapping;
mod single;
#[cfg_attr(all(not(miri), target_os = "linux"), path = "unix/stacks.rs")]
#[cfg_attr(not(all(not(miri), target_os = "linux")), path = "no_stacks.rs")]
mod stacks;
#[cfg_attr(all(not(miri), any(target_os = "linux", target_os = "macos")), path = "unix/mod.rs")]
#[cfg_attr(all(not(miri), windows), path = "windows/mod.rs")]
#[cfg_attr(
    not(all(not(miri), any(target_os = "linux", target_os = "macos", windows))),
    path = "unknown.rs"
)]
mod system;

use serde::{Deserialize, Serialize};

#[cfg(feature = "mmap")]
pub use self::mapping::map;
pub use self::stacks::{
    Birth, LAST_OWN_FRAME, Thread, other_stacks, prepare_to_exit, report_crash, wait_out_a_crash,
    watch_for_crashes,
};
pub use self::system::*;

/// Where a thread is.
pub struct Trace {
    pub thread: Thread,
    /// The start of its name, which is all that the system keeps.
    pub name: String,
    /// Absent if the thread takes no signal.
    pub backtrace: Option<std::backtrace::Backtrace>,
}

/// What stands between the entries of a list such as `PATH`.
pub const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

pub const HAS_POSIX_SHELL: bool = cfg!(unix);

/// Lets everyone run the file, where that takes a permission.
#[cfg_attr(not(unix), expect(unused_variables, reason = "other systems go by a file's name"))]
pub fn make_executable(path: &std::path::Path) -> std::io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}

/// How many bytes of arguments a command can safely have, counting 9 more for each.
pub const LONGEST_COMMAND: usize = if cfg!(windows) { 28_000 } else { 500_000 };

/// What the outside asks of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// End now. Holds the signal's name.
    Stop(&'static str),
    /// Ctrl-Z.
    Suspend,
}

/// Which signals a run takes over. Tests in its own process should meet as few handlers as can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Catch {
    Nothing,
    Stops,
    /// Also Ctrl-Z, and the end of a child, which only wakes the wait.
    All,
}

/// What a test has left changed in its process, so that no other test may run there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    Directory,
    /// Holds the name of one variable that has changed.
    Variable(String),
    /// Standard input, output or error.
    Descriptor,
    /// The signal of this name is now ignored, or is back at its default action.
    Signal(String),
    /// A resource limit is lower.
    Limit,
    Umask,
    User,
    Alarm,
    ChildProcess,
}

/// The first variable that this process does not have as it is in `before`.
#[cfg(all(not(miri), any(target_os = "linux", target_os = "macos", windows)))]
fn changed_variable(before: &[(std::ffi::OsString, std::ffi::OsString)]) -> Option<Change> {
    use std::collections::BTreeSet;
    let now = Vec::from_iter(std::env::vars_os());
    let (before, now) = (BTreeSet::from_iter(before), BTreeSet::from_iter(&now));
    let (name, _) = before.symmetric_difference(&now).next()?;
    Some(Change::Variable(name.to_string_lossy().into()))
}

/// Whether a child leads a process group of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Own,
    /// For when an outer runner signals our group and must reach the child too.
    Ours,
}

/// Keeps files open for as long as the process lives, which is past its exit handlers.
pub fn keep_until_exit(files: Vec<std::fs::File>) {
    // In a static, where a leak checker finds them.
    static KEPT: std::sync::OnceLock<Vec<std::fs::File>> = std::sync::OnceLock::new();
    KEPT.get_or_init(|| files);
}

/// The system's code for the error, or for the error that has caused it.
pub fn error_code(error: &std::io::Error) -> Option<i32> {
    error.raw_os_error().or_else(|| error_code(error.get_ref()?.source()?.downcast_ref()?))
}

/// Every position of `part` in `bytes`.
pub fn find_all(bytes: &[u8], part: &[u8]) -> impl Iterator<Item = usize> {
    let after = move |&last: &usize| Some(last + 1 + find(&bytes[last + 1..], part)?);
    std::iter::successors(find(bytes, part), after)
}
