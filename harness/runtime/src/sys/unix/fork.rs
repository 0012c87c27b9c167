//! Notices a test's `fork`.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Returns whether this process has forked since the last call. The first call starts the tracking.
pub fn take_forked() -> bool {
    extern "C" fn note() {
        FORKED.store(true, Ordering::Relaxed);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler only stores a flag, and lives as long as the process.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(note), None, None) });
    FORKED.swap(false, Ordering::Relaxed)
}
