//! Linux-specific process information and control, mostly through `/proc`.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;

use libc::{c_char, pid_t};
use rustix::process::{self, Resource, Rlimit};

use super::procfs::{field, read};

/// Returns whether `/proc` shows our own PID namespace, so that its ids are safe to signal. After
/// `unshare --pid` it still shows the outer namespace, and `NSpid` then lists two ids for us.
fn has_own_proc() -> bool {
    // Not every kernel has `NSpid`.
    let ids = field("self", "status", "NSpid:").or_else(|| field("self", "status", "Pid:"));
    ids == Some(std::process::id().to_string())
}

/// Makes orphaned descendants our children, so that none escapes.
pub(super) fn become_subreaper() {
    // Without a usable `/proc` we could not find the orphans, and they would stay zombies.
    if has_own_proc() {
        let _ = process::set_child_subreaper(Some(process::getpid()));
    }
}

/// A mark that all our later descendants inherit, whatever they do to their environment, process
/// group or session. It is a special value of `RLIMIT_LOCKS`, which Linux stores but has not
/// enforced since 2.4.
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

/// Returns `/proc/PID/exe`, through which other processes can run our executable even after a
/// rebuild has replaced the file.
pub fn own_image() -> Option<PathBuf> {
    Some(Path::new("/proc").join(fs::read_link("/proc/self").ok()?).join("exe"))
}

/// Returns the command line as the kernel has it, including a tool such as valgrind or QEMU. Those
/// tools fake `/proc/self/cmdline`, but not `/proc/thread-self/cmdline`.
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

/// Returns whether a debugger is attached. Tracers such as `strace` do not count: under them a run
/// should behave as usual.
pub fn debugger_attached() -> bool {
    let tracer = status_number("self", "TracerPid:");
    let name = tracer.and_then(|pid| read(pid, "comm"));
    name.is_some_and(|name| ["gdb", "lldb", "dbg", "debug"].iter().any(|part| name.contains(part)))
}

/// Reads `/proc/PID/<file>` as NUL-separated strings for our parent, its parent and so on.
fn of_ancestors(file: &str) -> impl Iterator<Item = Vec<String>> {
    let parent = status_number("self", "PPid:");
    std::iter::successors(parent, |pid| status_number(pid, "PPid:")).map(move |pid| {
        read(pid, file).unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
    })
}

/// Returns the command lines of our parent, its parent and so on.
pub fn ancestors() -> impl Iterator<Item = Vec<String>> {
    of_ancestors("cmdline")
}

/// Finds the nearest ancestor process that started with the variable `name`, and returns the value.
pub fn ancestors_variable(name: &str) -> Option<String> {
    let value = |entry: String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    of_ancestors("environ").flatten().find_map(value)
}

pub fn apple_chip() -> Option<String> {
    None
}
