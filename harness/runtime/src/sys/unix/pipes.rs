//! File descriptors: polling pipes, passing them to a child, and redirecting stdout and stderr.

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

/// Converts between a `File` and an end of a pipe.
pub fn convert<T: From<OwnedFd>>(file: impl Into<OwnedFd>) -> T {
    file.into().into()
}

/// Formats a file descriptor as text, which a child process passes to [`adopt`].
pub fn token(handle: Handle) -> String {
    handle.as_raw_fd().to_string()
}

/// Takes ownership of the inherited file descriptor that `token` names, and sets close-on-exec so
/// that our own children do not inherit it.
pub fn adopt(token: &str) -> io::Result<File> {
    let fd = token.parse().ok().filter(|&fd| fd > 2).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the first call proves the descriptor open. The supervisor passed it for this one
    // call.
    unsafe {
        keep_across_exec(BorrowedFd::borrow_raw(fd), false)?;
        Ok(File::from_raw_fd(fd))
    }
}

pub(super) fn keep_across_exec(handle: Handle, keep: bool) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(handle, if keep { FdFlags::empty() } else { FdFlags::CLOEXEC })?)
}

/// Makes this end of a pipe non-blocking.
pub fn never_wait(end: &impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(end, true)?)
}

/// Reads without blocking, from a pipe that was given to [`never_wait`].
pub fn read_now(mut pipe: &PipeReader, buffer: &mut [u8]) -> io::Result<usize> {
    pipe.read(buffer)
}

/// Returns how many bytes are waiting in the pipe.
pub fn unread(pipe: &PipeReader) -> usize {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize
}

/// Returns whether stdout is a pipe with no unread bytes. Only Linux tells the writer that, so the
/// answer is `false` elsewhere.
pub fn stdout_is_drained() -> bool {
    cfg!(target_os = "linux") && rustix::io::ioctl_fionread(rustix::stdio::stdout()) == Ok(0)
}

/// Waits until a pipe has data or is at end of file, a signal arrives, or `limit` has passed.
/// Returns for each pipe whether it is ready to read.
pub fn wait(pipes: &[Option<&PipeReader>], limit: Duration) -> io::Result<Vec<bool>> {
    let mut watched: Vec<PollFd> =
        pipes.iter().flatten().map(|pipe| PollFd::new(*pipe, PollFlags::IN)).collect();
    poll_for(&mut watched, limit)?;
    let mut ready = watched.iter().map(|pipe| !pipe.revents().is_empty());
    Ok(pipes.iter().map(|pipe| pipe.is_some() && ready.next() == Some(true)).collect())
}

/// Polls for up to `limit`, and returns how many descriptors are ready. A signal counts as a
/// timeout.
pub(super) fn poll_for(watched: &mut [PollFd], limit: Duration) -> io::Result<usize> {
    match poll(watched, Timespec::try_from(limit).ok().as_ref()) {
        Err(Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}

/// Like `write_all`, but gives up on a stalled reader once the run has been told to stop. Also
/// copes with a file that another process has made non-blocking.
pub fn write_unless_stopped(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let was_stopped = signals::is_stopped();
        if poll_for(&mut [PollFd::new(file, PollFlags::OUT)], Duration::from_secs(1))? == 0 {
            if was_stopped {
                return Err(io::Error::other(
                    "the run was stopped while nothing was reading the output",
                ));
            }
            continue;
        }
        // A pipe that polls as writable has room for `PIPE_BUF` bytes, so this write cannot block.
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

/// Turns off buffering of C's `stdout`, so that C output stays in order with Rust's and survives a
/// crash.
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
