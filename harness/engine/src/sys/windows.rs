//! Files that the runs of all users on a machine share, device files, and the terminal.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::System::Console::{CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo};

/// Local to the machine, and the same for every user.
pub(crate) fn shared_directory() -> PathBuf {
    std::env::var_os("ProgramData").map_or(r"C:\ProgramData".into(), PathBuf::from)
}

/// All users can add files under `ProgramData` already.
pub(crate) fn open_to_all(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn create_shared(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

/// Another user's file can only be read, which here is enough to lock it.
pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Nothing cleans `ProgramData` up, so a file is taken to stay.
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
