//! Notices `ExitProcess`, which is what Rust's `exit` calls here, and which runs no `atexit` handler.
//!
//! It does run the destructors of the calling thread's fiber-local values. So every thread gets such a value.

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

/// The index of the value, and what to call.
static HOOK: OnceLock<(u32, extern "C" fn())> = OnceLock::new();

/// `handler` runs if the calling thread, or one that starts later, ends the process.
pub(super) fn at_any_exit(handler: extern "C" fn()) {
    extern "system" fn destructor(_: *const c_void) {
        // It also runs when only a thread ends.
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

/// The loader calls the functions in these sections as each thread starts.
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

/// Replaces the code with which the process is exiting.
pub(super) fn fail_while_exiting() {
    // SAFETY: the handle stands for this process, and is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), 101) };
}
