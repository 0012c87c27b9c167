//! Handles: polling pipes, passing them to a child, and redirecting stdout and stderr.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::windows::io::{
    AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, IntoRawHandle, OwnedHandle, RawHandle,
};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use super::checked;

// The C runtime, which keeps descriptors and streams of its own.
unsafe extern "C" {
    safe fn __acrt_iob_func(index: u32) -> *mut c_void;
    fn setvbuf(stream: *mut c_void, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn _open_osfhandle(handle: isize, flags: c_int) -> c_int;
    fn _dup2(from: c_int, to: c_int) -> c_int;
}

pub type Handle<'a> = BorrowedHandle<'a>;

pub fn handle(file: &impl AsHandle) -> Handle<'_> {
    file.as_handle()
}

/// Converts between a `File` and an end of a pipe.
pub fn convert<T: From<OwnedHandle>>(file: impl Into<OwnedHandle>) -> T {
    file.into().into()
}

/// Formats a handle as text, which a child process passes to [`adopt`].
pub fn token(handle: Handle) -> String {
    handle.as_raw_handle().addr().to_string()
}

/// Takes ownership of the inherited handle that `token` names, and keeps our own children from
/// inheriting it.
pub fn adopt(token: &str) -> io::Result<File> {
    let raw: RawHandle = std::ptr::without_provenance_mut(token.parse().map_err(io::Error::other)?);
    // SAFETY: the first call proves the handle open. The supervisor passed it for this one call.
    unsafe {
        checked(SetHandleInformation(raw, HANDLE_FLAG_INHERIT, 0))?;
        Ok(File::from_raw_handle(raw))
    }
}

pub(super) fn keep_across_exec(handle: Handle, keep: bool) -> io::Result<()> {
    // SAFETY: the handle is borrowed, so it is open.
    checked(unsafe {
        SetHandleInformation(handle.as_raw_handle(), HANDLE_FLAG_INHERIT, keep.into())
    })
}

/// Returns how many bytes are waiting in the pipe, or `None` at end of file.
fn peek(pipe: RawHandle) -> Option<usize> {
    let mut count = 0;
    // SAFETY: with no buffer, the call writes only the count.
    let peeked = unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut count, null_mut()) };
    checked(peeked).ok().map(|()| count as usize)
}

/// Returns how many bytes are waiting in the pipe.
pub fn unread(pipe: &PipeReader) -> usize {
    peek(pipe.as_raw_handle()).unwrap_or(0)
}

/// Returns `false`, since a pipe does not tell its writer whether everything has been read.
pub fn stdout_is_drained() -> bool {
    false
}

/// Does nothing, since an anonymous pipe has no non-blocking mode. [`read_now`] peeks first
/// instead, and writes do not block for long because a worker reads all that it is sent.
pub fn never_wait(_: &impl AsHandle) -> io::Result<()> {
    Ok(())
}

pub fn read_now(mut pipe: &PipeReader, buffer: &mut [u8]) -> io::Result<usize> {
    match peek(pipe.as_raw_handle()) {
        None => Ok(0),
        Some(0) => Err(io::ErrorKind::WouldBlock.into()),
        Some(_) => pipe.read(buffer),
    }
}

/// Waits until a pipe has data or is at end of file, or `limit` has passed. Returns for each pipe
/// whether it is ready to read.
///
/// Windows cannot wait on anonymous pipes, so this polls them. It spins at first, since most tests
/// are short, and then backs off.
pub fn wait(pipes: &[Option<&PipeReader>], limit: Duration) -> io::Result<Vec<bool>> {
    let start = Instant::now();
    loop {
        let is_ready = |pipe: &PipeReader| peek(pipe.as_raw_handle()) != Some(0);
        let ready: Vec<bool> = pipes.iter().map(|pipe| pipe.is_some_and(is_ready)).collect();
        match start.elapsed() {
            waited if waited > limit || ready.contains(&true) => return Ok(ready),
            waited if waited < Duration::from_millis(1) => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 8).max(Duration::from_millis(1))),
        }
    }
}

/// Calls `write_all`. Unlike on Unix, a blocked write cannot be abandoned.
pub fn write_unless_stopped(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)
}

pub fn copy_of_stdout() -> io::Result<File> {
    io::stdout().as_handle().try_clone_to_owned().map(File::from)
}

pub fn copy_of_stderr() -> io::Result<File> {
    io::stderr().as_handle().try_clone_to_owned().map(File::from)
}

pub fn redirect_stdio(stdout: Handle, stderr: Handle) -> io::Result<()> {
    for (descriptor, standard, target) in
        [(1, STD_OUTPUT_HANDLE, stdout), (2, STD_ERROR_HANDLE, stderr)]
    {
        let raw = target.try_clone_to_owned()?.into_raw_handle();
        // SAFETY: the handle is ours to give away, and is never closed.
        unsafe {
            _dup2(_open_osfhandle(raw.addr() as isize, 0), descriptor);
            checked(SetStdHandle(standard, raw))?;
        }
    }
    Ok(())
}

/// Turns off buffering of C's `stdout`, so that C output stays in order with Rust's and survives a
/// crash.
pub fn unbuffer_c_stdio() {
    const UNBUFFERED: c_int = 4;
    // SAFETY: the stream is the C runtime's own, and no buffer is given.
    unsafe { setvbuf(__acrt_iob_func(1), null_mut(), UNBUFFERED, 0) };
}

pub fn flush_stdio() {
    // A test may have closed the handle.
    let _ = io::stdout().flush();
    // SAFETY: the stream is the C runtime's own.
    unsafe { fflush(__acrt_iob_func(1)) };
}
