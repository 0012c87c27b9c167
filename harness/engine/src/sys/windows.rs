//! Windows calls for lock files that all users share, for device file permissions, and for the
//! terminal's width.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::System::Console::{CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo};

/// Returns a directory that is local to the machine and the same for every user.
pub(crate) fn shared_directory() -> PathBuf {
    std::env::var_os("ProgramData").map_or(r"C:\ProgramData".into(), PathBuf::from)
}

/// Does nothing: all users can already add files under `ProgramData`.
pub(crate) fn open_to_all(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn create_shared(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

/// Opens the file read-only. Another user's file cannot be written, but on Windows read access is
/// enough to lock it.
pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Whether the open file still exists. Always true, since nothing cleans up `ProgramData`.
pub(crate) fn has_name(_: &File) -> bool {
    true
}

pub(crate) fn is_denied_by_mode(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::PermissionDenied
}

pub(crate) fn group_of(_: &std::path::Path) -> Option<u32> {
    None
}

pub(crate) fn terminal_width() -> Option<usize> {
    let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: the call writes one structure.
    let status = unsafe { GetConsoleScreenBufferInfo(io::stdout().as_raw_handle(), &mut info) };
    (status != 0).then_some(())?;
    usize::try_from(info.srWindow.Right - info.srWindow.Left).ok().map(|span| span + 1)
}
