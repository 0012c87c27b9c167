//! Ends of this process. A test that runs in the supervisor's own must not end the run with `exit(0)`.

use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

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

#[cfg(unix)]
fn fail_while_exiting() {
    _exit(101)
}

#[cfg(windows)]
fn fail_while_exiting() {
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
    // SAFETY: the handle stands for this process, and is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), 101) };
}

/// On Windows, Rust's `exit` runs no exit handler. But the loader tells a program's TLS callbacks of it.
#[cfg(windows)]
#[used]
#[unsafe(link_section = ".CRT$XLH")]
static TLS_CALLBACK: extern "system" fn(usize, u32, usize) = {
    const DLL_PROCESS_DETACH: u32 = 0;
    extern "system" fn callback(_module: usize, reason: u32, _reserved: usize) {
        if reason == DLL_PROCESS_DETACH {
            on_exit();
        }
    }
    callback
};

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
    atexit(on_exit);
}

pub fn allow_exit() {
    *GUARD.lock().unwrap_or_else(PoisonError::into_inner) = None;
}
