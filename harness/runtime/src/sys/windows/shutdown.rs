//! Detects `ExitProcess`, which Rust's `exit` calls on Windows and which runs no `atexit` handler.
//!
//! `ExitProcess` does run the destructors of the calling thread's fiber-local storage. So every
//! thread gets a fiber-local value, whose destructor calls our handler.

use std::ffi::c_void;
use std::ptr::dangling;
use std::sync::OnceLock;

use windows_sys::Win32::System::Threading::{
    FlsAlloc, FlsSetValue, GetCurrentProcess, TerminateProcess,
};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// The index of the fiber-local value, and the handler to call on exit.
static HOOK: OnceLock<(u32, extern "C" fn())> = OnceLock::new();

/// Registers `handler` to run if the calling thread, or a thread started later, exits the process.
pub(super) fn at_any_exit(handler: extern "C" fn()) {
    extern "system" fn destructor(_: *const c_void) {
        // The destructor also runs when just one thread ends, which is not an exit.
        if let Some((_, handler)) = HOOK.get().filter(|_| RtlDllShutdownInProgress() != 0) {
            handler();
        }
    }
    // SAFETY: the destructor lives as long as the process.
    HOOK.get_or_init(|| (unsafe { FlsAlloc(Some(destructor)) }, handler));
    watch_this_thread();
}

fn watch_this_thread() {
    if let Some(&(index, _)) = HOOK.get() {
        // SAFETY: nothing reads through the pointer, and a bad index is only an error.
        unsafe { FlsSetValue(index, dangling()) };
    }
}

/// A TLS callback. The loader calls the functions in the `.CRT$XL*` sections as each thread starts.
#[used]
#[unsafe(link_section = ".CRT$XLH")]
static TLS_CALLBACK: extern "system" fn(usize, u32, usize) = {
    const DLL_THREAD_ATTACH: u32 = 2;
    extern "system" fn callback(_module: usize, reason: u32, _reserved: usize) {
        if reason == DLL_THREAD_ATTACH {
            watch_this_thread();
        }
    }
    callback
};

/// Ends the exiting process with exit code 101, in place of the code that was passed to `exit`.
pub(super) fn fail_while_exiting() {
    // SAFETY: the handle stands for this process, and is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), 101) };
}
