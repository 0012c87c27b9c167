//! What Linux alone offers, mostly through `/proc`.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;

use libc::{c_char, pid_t};
use rustix::process::{self, Resource, Rlimit};

use super::procfs::{field, read};

/// Whether the ids in `/proc` are those that our signals go by. After `unshare --pid` it still
/// shows the outer namespace, and then lists an id of ours for each of the two.
fn has_own_proc() -> bool {
    // Not every kernel has the first field.
    let ids = field("self", "status", "NSpid:").or_else(|| field("self", "status", "Pid:"));
    ids == Some(std::process::id().to_string())
}

/// Makes descendants that lose their parent our children, so that none gets away.
pub(super) fn become_subreaper() {
    // Those that we could not find would stay zombies.
    if has_own_proc() {
        let _ = process::set_child_subreaper(Some(process::getpid()));
    }
}

/// A mark that all our later descendants inherit, whatever they do to their environment, group or
/// session. It is a value of the limit on file locks, which Linux keeps but has not used since 2.4.
pub(super) struct Mark(u64);

impl Mark {
    pub(super) fn set() -> Option<Self> {
        let mark = (1 << 30) + u64::from(std::process::id());
        let limit = Rlimit { current: Some(mark), ..process::getrlimit(Resource::Locks) };
        process::setrlimit(Resource::Locks, limit).ok().map(|()| Self(mark))
    }

    pub(super) fn is_on(&self, pid: pid_t) -> bool {
        let line = field(pid, "limits", "Max file locks");
        line.and_then(|line| line.split_whitespace().next()?.parse().ok()) == Some(self.0)
    }
}

pub(super) fn children(pid: pid_t) -> Vec<pid_t> {
    if !has_own_proc() {
        return Vec::new();
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists
        .flat_map(|list| list.split_whitespace().flat_map(str::parse).collect::<Vec<_>>())
        .collect()
}

/// A path by which other processes find the file that this one runs, even after a build has replaced it.
pub fn own_image() -> Option<PathBuf> {
    Some(Path::new("/proc").join(fs::read_link("/proc/self").ok()?).join("exe"))
}

/// The command line as the kernel has it. valgrind and QEMU disguise the one in `/proc/self`.
pub fn real_arguments() -> Vec<OsString> {
    let words = fs::read("/proc/thread-self/cmdline").unwrap_or_default();
    let words = words.strip_suffix(b"\0").unwrap_or_default().split(|&byte| byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

pub(super) fn environ() -> &'static AtomicPtr<*mut c_char> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: the C library always defines this pointer, and lets a program replace it.
    unsafe { AtomicPtr::from_ptr(&raw mut environ) }
}

pub(super) fn c_stdout() -> *mut libc::FILE {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: a plain read of a pointer that the C library always defines.
    unsafe { stdout }
}

fn status_number(process: impl Display, label: &str) -> Option<u32> {
    let number = field(process, "status", label)?.parse().ok();
    number.filter(|&number| number != 0)
}

/// Tracers such as `strace` do not count: under them a run should behave as usual.
pub fn debugger_attached() -> bool {
    let tracer = status_number("self", "TracerPid:");
    let name = tracer.and_then(|pid| read(pid, "comm"));
    name.is_some_and(|name| ["gdb", "lldb", "dbg", "debug"].iter().any(|part| name.contains(part)))
}

/// The NUL-separated words of a file in `/proc`, for our parent, its parent and so on.
fn of_ancestors(file: &str) -> impl Iterator<Item = Vec<String>> {
    let parent = status_number("self", "PPid:");
    std::iter::successors(parent, |pid| status_number(pid, "PPid:")).map(move |pid| {
        read(pid, file).unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
    })
}

/// Their command lines.
pub fn ancestors() -> impl Iterator<Item = Vec<String>> {
    of_ancestors("cmdline")
}

/// The value that the nearest of them with this variable started with.
pub fn ancestors_variable(name: &str) -> Option<String> {
    let value = |entry: String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    of_ancestors("environ").flatten().find_map(value)
}

pub fn apple_chip() -> Option<String> {
    None
}
