//! Unix calls for lock files that all users share, for device file permissions, and for the
//! terminal's width.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

/// Returns a directory that is local to the node and the same for every process, whatever its
/// `TMPDIR`. `/dev/shm` is preferred: sandboxes such as Bazel's give each test a private `/tmp`,
/// but share `/dev/shm`.
pub(crate) fn shared_directory() -> PathBuf {
    let has_shm = rustix::fs::access("/dev/shm", Access::WRITE_OK).is_ok();
    if has_shm { "/dev/shm" } else { "/tmp" }.into()
}

/// Lets other users add files to a directory that we made, whatever our umask.
pub(crate) fn open_to_all(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, Permissions::from_mode(0o1777))
}

/// Creates a new file that every user can write.
pub(crate) fn create_shared(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    file.set_permissions(Permissions::from_mode(0o666)).map(|()| file)
}

/// Opens a file that another user may have created. Follows no symbolic link, and does not block if
/// the path is a FIFO.
pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32)
        .open(path)
}

/// Whether the open file still has a directory entry, that is, has not been unlinked.
pub(crate) fn has_name(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() > 0)
}

/// Whether the error is `EACCES`, a refusal by the file's permission bits. `ErrorKind` cannot tell
/// that from a refusal by a cgroup.
pub(crate) fn is_denied_by_mode(error: &std::io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::ACCESS)
}

/// Returns the id of the group that owns the file.
pub(crate) fn group_of(path: &Path) -> Option<u32> {
    fs::metadata(path).ok().map(|file| file.gid())
}

pub(crate) fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|&width| width > 0)
}
