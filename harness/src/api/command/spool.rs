//! One stream of a child's output, whole: in memory while it is small, then in a nameless file.

use std::io::{self, PipeReader, Read, Seek};
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

use crate::sys;

#[derive(Debug)]
pub(super) struct Spool {
    pipe: Option<PipeReader>,
    store: Mutex<SpooledTempFile>,
}

pub(super) trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

impl Spool {
    pub(super) fn new(pipe: PipeReader) -> Self {
        Self { pipe: Some(pipe), store: Mutex::new(SpooledTempFile::new(1 << 20)) }
    }

    pub(super) fn pipe(&self) -> Option<&PipeReader> {
        self.pipe.as_ref()
    }

    /// Takes what the pipe holds now, and says how much that was.
    pub(super) fn fill(&mut self) -> io::Result<u64> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let store = self.store.get_mut().unwrap_or_else(PoisonError::into_inner);
        io::copy(&mut pipe.take(sys::unread(pipe) as u64), store)
    }

    pub(super) fn close(&mut self) {
        self.pipe = None;
    }

    /// Lends the output to `read`, from its start.
    pub(super) fn read<T>(&self, read: impl FnOnce(&mut dyn Stream) -> io::Result<T>) -> T {
        let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        store
            .rewind()
            .and_then(|()| read(&mut *store))
            .expect("the command's output can be read back")
    }
}
