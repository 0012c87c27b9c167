//! Small Unix helpers for the machine, its files and the terminal.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Returns the physical memory in bytes.
pub fn memory() -> Option<u64> {
    // SAFETY: `sysconf` takes only an integer.
    let ask = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    Some(ask(libc::_SC_PHYS_PAGES)? * ask(libc::_SC_PAGESIZE)?)
}

pub fn create_private_directory(path: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// Detaches from the controlling terminal, if this process is in a background process group.
///
/// A background process that uses the terminal is stopped by the kernel, and nothing would resume
/// it. An interactive shell even stops its whole group until it is in the foreground.
pub fn leave_terminal() {
    let Ok(terminal) = fs::File::open("/dev/tty") else { return };
    // SAFETY: the descriptor is open, and these calls take only integers.
    unsafe {
        if libc::tcgetpgrp(terminal.as_raw_fd()) != libc::getpgrp() {
            libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _);
        }
    }
}

/// Returns the offset of the first `part` in `bytes`. Uses `memmem`, which is fast even when this
/// crate is built without optimization.
pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    // SAFETY: each pointer comes with its length.
    let found = unsafe {
        libc::memmem(bytes.as_ptr().cast(), bytes.len(), part.as_ptr().cast(), part.len())
    };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}
