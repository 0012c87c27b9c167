//! Exiting this process, and guarding against a test's `exit`. A test that runs in the host process
//! must not make the run look successful by calling `exit(0)`.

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

/// Set while `exit` is forbidden: the real stderr for the error message, and the id of the guarded
/// process. A forked child has another id, and may exit.
static GUARD: Mutex<Option<(File, u32)>> = Mutex::new(None);

extern "C" fn on_exit() {
    if let Ok(Some((stderr, process))) = GUARD.try_lock().as_deref_mut()
        && *process == std::process::id()
    {
        let _ =
            stderr.write_all(b"\nerror: a test called `exit`, which ends the whole run when tests run in its own process\n");
        fail_while_exiting();
    }
}

/// Registers `handler` with `atexit`. It runs on the thread that calls `exit`.
pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

/// Exits without running exit handlers or flushing buffers.
pub fn exit_at_once(code: u8) -> ! {
    _exit(code.into())
}

/// Makes any `exit` before [`allow_exit`] print an error to `stderr` and exit with code 101.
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
