//! What Linux alone offers, mostly through `/proc`.

use std::fs;
use std::io::PipeWriter;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use libc::pid_t;

/// Makes descendants that lose their parent our children, so that none gets away.
pub(super) fn become_subreaper() {
    // SAFETY: this `prctl` takes only integers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

pub(super) fn children(pid: pid_t) -> Vec<pid_t> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists
        .flat_map(|list| list.split_whitespace().flat_map(str::parse).collect::<Vec<_>>())
        .collect()
}

/// In bytes. Pipes are smaller for a user who has very many.
pub(crate) fn capacity(pipe: &PipeWriter) -> usize {
    // SAFETY: the descriptor is borrowed, so it is open.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_GETPIPE_SZ) }.try_into().unwrap_or(0)
}

/// The running program, even if a build has since replaced its file.
pub(super) fn program() -> std::io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if path.exists() { path } else { "/proc/self/exe".into() })
}

pub(super) fn environ() -> *const *const libc::c_char {
    unsafe extern "C" {
        static mut environ: *const *const libc::c_char;
    }
    // SAFETY: a plain read of a pointer that the C library always defines.
    unsafe { environ }
}

pub(super) fn c_stdout() -> *mut libc::FILE {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: a plain read of a pointer that the C library always defines.
    unsafe { stdout }
}

fn status_number(process: &str, field: &str) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let number = status.lines().find_map(|line| line.strip_prefix(field))?.trim().parse().ok();
    number.filter(|&number| number != 0)
}

/// Tracers such as `strace` do not count: under them a run should behave as usual.
pub(crate) fn debugger_attached() -> bool {
    let tracer = status_number("self", "TracerPid:");
    let name = tracer.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok());
    name.is_some_and(|name| ["gdb", "lldb", "dbg", "debug"].iter().any(|part| name.contains(part)))
}

/// The command lines of our parent, its parent and so on.
pub(crate) fn ancestors() -> impl Iterator<Item = Vec<String>> {
    let parent = |pid: &u32| status_number(&pid.to_string(), "PPid:");
    std::iter::successors(parent(&std::process::id()), parent).map_while(|pid| {
        let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        Some(String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect())
    })
}

pub(crate) fn apple_chip() -> Option<String> {
    None
}
