//! Descriptors: waiting on them, handing them to a child, and the standard three.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags};

use super::{kernel, signals};

pub type Handle<'a> = BorrowedFd<'a>;

pub fn handle(file: &impl AsFd) -> Handle<'_> {
    file.as_fd()
}

/// From a file to an end of a pipe, or back.
pub fn convert<T: From<OwnedFd>>(file: impl Into<OwnedFd>) -> T {
    file.into().into()
}

/// The word by which a child finds an inherited handle.
pub fn token(handle: Handle) -> String {
    handle.as_raw_fd().to_string()
}

/// Takes over an inherited handle, and keeps it from our own children.
pub fn adopt(token: &str) -> io::Result<File> {
    let fd = token.parse().ok().filter(|&fd| fd > 2).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the first call proves the descriptor open. The supervisor passed it for this one call.
    unsafe {
        keep_across_exec(BorrowedFd::borrow_raw(fd), false)?;
        Ok(File::from_raw_fd(fd))
    }
}

pub(super) fn keep_across_exec(handle: Handle, keep: bool) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(handle, if keep { FdFlags::empty() } else { FdFlags::CLOEXEC })?)
}

/// Makes this end of a pipe give `WouldBlock` where it would wait.
pub fn never_wait(end: &impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(end, true)?)
}

/// Reads from a pipe that was given to [`never_wait`].
pub fn read_now(mut pipe: &PipeReader, buffer: &mut [u8]) -> io::Result<usize> {
    pipe.read(buffer)
}

/// How many bytes a read would give at once.
pub fn unread(pipe: &PipeReader) -> usize {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize
}

/// Whether standard output is a pipe from which all has been read. Only Linux tells a writer.
pub fn stdout_is_drained() -> bool {
    cfg!(target_os = "linux") && rustix::io::ioctl_fionread(rustix::stdio::stdout()) == Ok(0)
}

/// Waits until a pipe has data or has ended, a signal comes, or the time is up. Says for each pipe
/// whether it has.
pub fn wait(pipes: &[Option<&PipeReader>], limit: Duration) -> io::Result<Vec<bool>> {
    let mut watched: Vec<PollFd> =
        pipes.iter().flatten().map(|pipe| PollFd::new(*pipe, PollFlags::IN)).collect();
    poll_for(&mut watched, limit)?;
    let mut ready = watched.iter().map(|pipe| !pipe.revents().is_empty());
    Ok(pipes.iter().map(|pipe| pipe.is_some() && ready.next() == Some(true)).collect())
}

pub(super) fn poll_for(watched: &mut [PollFd], limit: Duration) -> io::Result<usize> {
    match poll(watched, Timespec::try_from(limit).ok().as_ref()) {
        Err(Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}

/// Like `write_all`, except that it gives up on a reader who takes nothing once the run has been
/// told to stop, and that it copes with a file which another process has made non-blocking.
pub fn write_unless_stopped(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let was_stopped = signals::is_stopped();
        if poll_for(&mut [PollFd::new(file, PollFlags::OUT)], Duration::from_secs(1))? == 0 {
            if was_stopped {
                return Err(io::Error::other("nothing reads it"));
            }
            continue;
        }
        // A pipe that is ready has room for this much.
        match file.write(&bytes[..bytes.len().min(libc::PIPE_BUF)]) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) => match error.kind() {
                io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => {}
                _ => return Err(error),
            },
        }
    }
    Ok(())
}

pub fn copy_of_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub fn copy_of_stderr() -> io::Result<File> {
    io::stderr().as_fd().try_clone_to_owned().map(File::from)
}

pub fn redirect_stdio(stdout: Handle, stderr: Handle) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(stdout).and_then(|()| rustix::stdio::dup2_stderr(stderr))?)
}

/// So that C's output keeps its order among Rust's, and survives a crash.
pub fn unbuffer_c_stdio() {
    // SAFETY: the stream is the C library's own, and no buffer is given.
    unsafe { libc::setvbuf(kernel::c_stdout(), std::ptr::null_mut(), libc::_IONBF, 0) };
}

pub fn flush_stdio() {
    // A test may have closed the descriptor, which `Baseline` notices.
    let _ = io::stdout().flush();
    // SAFETY: the stream is the C library's own.
    unsafe { libc::fflush(kernel::c_stdout()) };
}
