//! Ends of this process. A test that runs in the supervisor's own must not end the run with `exit(0)`.

use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

#[cfg(windows)]
use super::shutdown::{at_any_exit, fail_while_exiting};

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(code: c_int) -> !;
}

/// Where to complain, and the process that may not exit; the child of a `fork` may.
static GUARD: Mutex<Option<(File, u32)>> = Mutex::new(None);

extern "C" fn on_exit() {
    if let Ok(Some((stderr, process))) = GUARD.try_lock().as_deref_mut()
        && *process == std::process::id()
    {
        let _ =
            stderr.write_all(b"\nerror: a test called `exit`, which ends a run without workers\n");
        fail_while_exiting();
    }
}

/// `handler` runs on the thread that calls `exit`.
pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

/// Runs no exit handler, and flushes no buffer.
pub fn exit_at_once(code: u8) -> ! {
    _exit(code.into())
}

pub fn forbid_exit(stderr: File) {
    *GUARD.lock().unwrap_or_else(PoisonError::into_inner) = Some((stderr, std::process::id()));
    at_any_exit(on_exit);
}

pub fn allow_exit() {
    *GUARD.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

#[cfg(unix)]
fn at_any_exit(handler: extern "C" fn()) {
    at_exit(handler);
}

#[cfg(unix)]
fn fail_while_exiting() {
    _exit(101)
}
