//! Descriptors: waiting on them, handing them to a child, and the standard three.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use super::{checked, kernel};

pub(crate) type Handle<'a> = BorrowedFd<'a>;

pub(crate) fn handle(file: &impl AsFd) -> Handle<'_> {
    file.as_fd()
}

pub(crate) fn into_file(pipe: impl Into<OwnedFd>) -> File {
    File::from(pipe.into())
}

pub(crate) fn into_pipe<T: From<OwnedFd>>(file: File) -> T {
    OwnedFd::from(file).into()
}

/// The argument by which a child finds an inherited handle.
pub(crate) fn token(handle: Handle) -> String {
    handle.as_raw_fd().to_string()
}

/// Takes over an inherited handle, and keeps it from our own children.
pub(crate) fn adopt(token: &str) -> io::Result<File> {
    let fd = token.parse().ok().filter(|&fd| fd > 2).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: `fcntl` proves the descriptor open. The supervisor passed it for this one call.
    unsafe {
        checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(File::from_raw_fd(fd))
    }
}

pub(crate) fn keep_across_exec(handle: Handle, keep: bool) -> io::Result<()> {
    let flags = if keep { 0 } else { libc::FD_CLOEXEC };
    // SAFETY: the descriptor is borrowed, so it is open.
    checked(unsafe { libc::fcntl(handle.as_raw_fd(), libc::F_SETFD, flags) }).map(drop)
}

/// How many bytes a read would give at once.
pub(crate) fn unread(pipe: &PipeReader) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: this `ioctl` writes one `int`.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// Whether standard output is a pipe from which all has been read. Only Linux tells a writer.
pub(crate) fn stdout_is_drained() -> bool {
    let mut count: libc::c_int = 1;
    // SAFETY: this `ioctl` writes one `int`, or fails and leaves it.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::FIONREAD, &mut count) };
    cfg!(target_os = "linux") && count == 0
}

/// A set of pipes to wait on, each at a fixed position.
pub(crate) struct Poller(Vec<libc::pollfd>);

impl Poller {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    /// The pipe must stay open until its position is set again.
    pub(crate) fn set(&mut self, position: usize, pipe: Option<&PipeReader>) {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        if position >= self.0.len() {
            self.0.resize(position + 1, entry(-1));
        }
        self.0[position] = entry(pipe.map_or(-1, AsRawFd::as_raw_fd));
    }

    /// Waits until a pipe has data or has ended, a signal comes, or the time is up.
    pub(crate) fn wait(&mut self, limit: Duration) -> io::Result<()> {
        let milliseconds = limit.as_millis().min(60_000) as libc::c_int + 1;
        loop {
            // SAFETY: the pointer and the length are those of one vector.
            let status =
                unsafe { libc::poll(self.0.as_mut_ptr(), self.0.len() as _, milliseconds) };
            match checked(status) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => return other.map(drop),
            }
        }
    }

    /// Whether, after the last wait, one read would return at once.
    pub(crate) fn ready(&self, position: usize) -> bool {
        self.0[position].revents != 0
    }
}

pub(crate) fn copy_of_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub(crate) fn copy_of_stderr() -> io::Result<File> {
    io::stderr().as_fd().try_clone_to_owned().map(File::from)
}

pub(crate) fn redirect_stdio(pipe: &PipeWriter) -> io::Result<()> {
    for fd in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: the standard descriptors stay open; only what they lead to changes.
        checked(unsafe { libc::dup2(pipe.as_raw_fd(), fd) })?;
    }
    Ok(())
}

/// So that C's output keeps its order among Rust's, and survives a crash.
pub(crate) fn unbuffer_c_stdio() {
    // SAFETY: the stream is the C library's own, and no buffer is given.
    unsafe { libc::setvbuf(kernel::c_stdout(), std::ptr::null_mut(), libc::_IONBF, 0) };
}

pub(crate) fn flush_stdio() {
    // A test may have closed the descriptor, which `Baseline` notices.
    let _ = io::stdout().flush();
    // SAFETY: the stream is the C library's own.
    unsafe { libc::fflush(kernel::c_stdout()) };
}
