//! Detects a thread that hangs while unwinding, as when a destructor waits for other MPI ranks.

use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::sys;

const LONGEST_UNWINDING: Duration = Duration::from_secs(1);

/// A background thread that watches for a hang. Dropping the watcher cancels the watch.
pub(super) struct Watcher {
    /// Never sends. Dropping it wakes the background thread and ends it.
    keep_watching: Sender<Infallible>,
    thread: JoinHandle<()>,
}

impl Watcher {
    /// Calls `if_stuck` if the calling thread is still unwinding after `LONGEST_UNWINDING`. Returns
    /// `None` if no thread can be started; the test's time limit then still ends a hang.
    pub(super) fn start(if_stuck: impl FnOnce() + Send + 'static) -> Option<Self> {
        let (watched, (keep_watching, cancellation)) = (sys::Thread::current(), mpsc::channel());
        let watch = move || {
            if cancellation.recv_timeout(LONGEST_UNWINDING) == Err(RecvTimeoutError::Timeout)
                && watched.is_unwinding()
                && cancellation.try_recv() == Err(TryRecvError::Empty)
            {
                if_stuck();
            }
        };
        let thread = thread::Builder::new().name("hwtest-watch".into()).spawn(watch).ok()?;
        Some(Self { keep_watching, thread })
    }

    /// Cancels the watch and joins the background thread, which a leak checker would otherwise
    /// report.
    pub(super) fn stop(self) {
        drop(self.keep_watching);
        let _ = self.thread.join();
    }
}
