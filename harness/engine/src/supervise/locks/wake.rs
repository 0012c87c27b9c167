//! Wakes a waiting run when another process's claim ends, so that waiting costs no CPU.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::rules::Id;
use crate::sys;

/// The most claims that are watched at once, since each takes a thread and a file descriptor. The
/// end of any other claim is noticed at the next periodic retry.
const MOST_WATCHED: usize = 16;

pub(super) struct Waker {
    pub(super) pipe: PipeReader,
    writer: Arc<PipeWriter>,
    watchers: HashMap<Id, JoinHandle<()>>,
}

impl Waker {
    pub(super) fn new() -> io::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        Ok(Self { pipe, writer: Arc::new(writer), watchers: HashMap::new() })
    }

    /// Makes the pipe readable once the claim's file can be locked.
    pub(super) fn watch(&mut self, id: Id, open: impl FnOnce(&Id) -> Option<File>) {
        self.watchers.retain(|_, watcher| !watcher.is_finished());
        if self.watchers.len() >= MOST_WATCHED || self.watchers.contains_key(&id) {
            return;
        }
        let (file, writer) = (open(&id), Arc::clone(&self.writer));
        let wait = move || {
            sys::leave_signals_to_others();
            // Without a file, the claim has ended already.
            if file.is_none_or(|file| file.lock().is_ok()) {
                let _ = (&*writer).write_all(&[0]);
            }
        };
        let watcher =
            thread::Builder::new().name("hwtest-locks".into()).stack_size(64 << 10).spawn(wait);
        self.watchers.extend(watcher.ok().map(|watcher| (id, watcher)));
    }

    /// Drains the pipe, so that it is no longer readable.
    pub(super) fn clear(&mut self) {
        let _ = self.pipe.read_exact(&mut vec![0; sys::unread(&self.pipe)]);
    }
}
