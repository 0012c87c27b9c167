//! Notices a thread that does not get out of its unwinding, as when a destructor waits for other ranks.

use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::sys;

const LONGEST_UNWINDING: Duration = Duration::from_secs(1);

/// Dropping it ends the watch.
pub(super) struct Watcher {
    wanted: Sender<Infallible>,
    thread: JoinHandle<()>,
}

impl Watcher {
    /// Watches the calling thread. Without a thread to do so, the test's time limit still ends it.
    pub(super) fn start(if_stuck: impl FnOnce() + Send + 'static) -> Option<Self> {
        let (watched, (wanted, wish)) = (sys::Thread::current(), mpsc::channel());
        let watch = move || {
            if wish.recv_timeout(LONGEST_UNWINDING) == Err(RecvTimeoutError::Timeout)
                && watched.is_unwinding()
                && wish.try_recv() == Err(TryRecvError::Empty)
            {
                if_stuck();
            }
        };
        let thread = thread::Builder::new().name("hwtest-watch".into()).spawn(watch).ok()?;
        Some(Self { wanted, thread })
    }

    /// Also waits for its thread, which a leak checker would report.
    pub(super) fn stop(self) {
        drop(self.wanted);
        let _ = self.thread.join();
    }
}
