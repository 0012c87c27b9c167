//! The operating system. This is the only module with `unsafe` or an OS `cfg`; `unix` and `windows`
//! are twins that export the same names.

#![allow(unsafe_code)]

mod exit;
#[cfg(feature = "nvidia")]
pub(crate) mod nvml;
mod single;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::*;

use std::ffi::OsStr;

pub(crate) use self::exit::{allow_exit, forbid_exit};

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

/// Every position of `part` in `bytes`.
pub(crate) fn find_all(bytes: &[u8], part: &[u8]) -> impl Iterator<Item = usize> {
    let after = move |&last: &usize| Some(last + 1 + find(&bytes[last + 1..], part)?);
    std::iter::successors(find(bytes, part), after)
}

/// Changes this process's environment. Call it only while no test runs in this process.
pub(crate) fn set_variable(name: &OsStr, value: Option<&OsStr>) {
    // SAFETY: the harness's own threads read the environment through `std`, which locks it, and
    // no test's code is running.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
