//! The interface to the operating system, and the only module with `unsafe`. `unix` and `windows`
//! export the same names, and `unknown` has stubs for Miri and other systems.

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
    LAST_OWN_FRAME, Thread, ThreadStartTime, other_stacks, prepare_to_exit, report_crash,
    wait_out_a_crash, watch_for_crashes,
};
pub use self::system::*;

/// The raw stack trace of one thread.
pub struct Trace {
    pub thread: Thread,
    /// The thread's name, as truncated by the kernel.
    pub name: String,
    /// `None` if the thread did not respond to our signal.
    pub backtrace: Option<std::backtrace::Backtrace>,
}

/// The separator between the entries of a list such as `PATH`.
pub const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

pub const HAS_POSIX_SHELL: bool = cfg!(unix);

/// Makes the file executable for all users. Does nothing on systems without such a permission.
#[cfg_attr(not(unix), expect(unused_variables, reason = "other systems go by a file's name"))]
pub fn make_executable(path: &std::path::Path) -> std::io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}

/// A safe limit on the bytes in a command's arguments. Count 9 bytes of overhead for each argument.
pub const LONGEST_COMMAND: usize = if cfg!(windows) { 28_000 } else { 500_000 };

/// A signal that was sent to the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A request to stop, such as SIGINT. Holds the signal's name.
    Stop(&'static str),
    /// Ctrl-Z.
    Suspend,
}

/// Which signals a run catches. When tests run in the same process, it should catch as few as
/// possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Catch {
    Nothing,
    /// The signals that ask the run to stop: SIGINT, SIGTERM and SIGHUP, or Ctrl-C on Windows.
    Stops,
    /// Also Ctrl-Z, and SIGCHLD, which only wakes up the supervisor's wait.
    All,
}

/// Process state that a test left changed, so that no other test may run in that process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    Directory,
    /// Holds the name of one variable that has changed.
    Variable(String),
    /// Standard input, output or error was closed, redirected or given other flags.
    Descriptor,
    /// The signal of this name is now ignored, or is back at its default action.
    Signal(String),
    /// A resource limit was lowered.
    Limit,
    Umask,
    User,
    Alarm,
    ChildProcess,
}

/// Finds the first environment variable that was added, removed or changed since `before`.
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
    /// The child stays in our group, so that an outer runner that signals the group reaches it too.
    Ours,
}

/// Keeps `files` open until the process has ended, even during its exit handlers.
pub fn keep_until_exit(files: Vec<std::fs::File>) {
    // Store the files in a static, so that a leak checker sees them as reachable.
    static KEPT: std::sync::OnceLock<Vec<std::fs::File>> = std::sync::OnceLock::new();
    KEPT.get_or_init(|| files);
}

/// Returns the OS error code of `error`, or of the error that caused it.
pub fn error_code(error: &std::io::Error) -> Option<i32> {
    error.raw_os_error().or_else(|| error_code(error.get_ref()?.source()?.downcast_ref()?))
}

/// Returns every offset at which `part` occurs in `bytes`.
pub fn find_all(bytes: &[u8], part: &[u8]) -> impl Iterator<Item = usize> {
    let after = move |&last: &usize| Some(last + 1 + find(&bytes[last + 1..], part)?);
    std::iter::successors(find(bytes, part), after)
}
