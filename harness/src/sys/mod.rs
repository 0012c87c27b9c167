//! The operating system. This is the only module with `unsafe` or an OS `cfg`; `unix` and `windows`
//! are twins that export the same names.

#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "unix/beacon.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_beacon.rs")]
mod beacon;
mod exit;
mod library;
#[cfg(feature = "nvidia")]
pub(crate) mod nvml;
mod single;
#[cfg_attr(target_os = "linux", path = "unix/stacks.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_stacks.rs")]
mod stacks;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::*;

pub(crate) use self::beacon::Beacon;
pub(crate) use self::exit::{allow_exit, at_exit, exit_at_once, forbid_exit};
pub(crate) use self::library::can_load;
pub(crate) use self::stacks::{
    Birth, LAST_OWN_FRAME, Thread, other_stacks, prepare_to_exit, report_crash, wait_out_a_crash,
    watch_for_crashes,
};

/// Where a thread is.
pub(crate) struct Trace {
    pub(crate) thread: Thread,
    /// The start of its name, which is all that the system keeps.
    pub(crate) name: String,
    /// Absent if the thread takes no signal.
    pub(crate) backtrace: Option<std::backtrace::Backtrace>,
}

/// What stands between the entries of a list such as `PATH`.
pub(crate) const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

#[cfg(feature = "cli")]
pub(crate) const HAS_POSIX_SHELL: bool = cfg!(unix);

/// Lets everyone run the file, where that takes a permission.
#[cfg(feature = "cli")]
#[cfg_attr(windows, expect(unused_variables, reason = "Windows goes by a file's name"))]
pub(crate) fn make_executable(path: &std::path::Path) -> std::io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}

/// How many bytes of arguments a command can safely have, counting 9 more for each.
#[cfg(feature = "cli")]
pub(crate) const LONGEST_COMMAND: usize = if cfg!(windows) { 28_000 } else { 500_000 };

/// What the outside asks of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// End now. Holds the signal's name.
    Stop(&'static str),
    /// Ctrl-Z.
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no job control"))]
    Suspend,
}

/// Which signals a run takes over. Tests in its own process should meet as few handlers as can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Catch {
    Nothing,
    Stops,
    /// Also Ctrl-Z, and the end of a child, which only wakes the wait.
    All,
}

/// Whether a child leads a process group of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    Own,
    /// For when an outer runner signals our group and must reach the child too.
    Ours,
}

/// Keeps files open for as long as the process lives, which is past its exit handlers.
pub(crate) fn keep_until_exit(files: Vec<std::fs::File>) {
    // In a static, where a leak checker finds them.
    static KEPT: std::sync::OnceLock<Vec<std::fs::File>> = std::sync::OnceLock::new();
    KEPT.get_or_init(|| files);
}

/// Every position of `part` in `bytes`.
pub(crate) fn find_all(bytes: &[u8], part: &[u8]) -> impl Iterator<Item = usize> {
    let after = move |&last: &usize| Some(last + 1 + find(&bytes[last + 1..], part)?);
    std::iter::successors(find(bytes, part), after)
}
