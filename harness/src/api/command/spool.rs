//! One stream of a child's output, whole: in memory while it is small, then in a nameless file.

use std::io::{self, PipeReader, Read, Seek, Write};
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
    pub(super) fn fill(&mut self, also: impl FnOnce(&[u8])) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let store = self.store.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; sys::unread(pipe)];
        (&*pipe).read_exact(&mut bytes)?;
        also(&bytes);
        store.write_all(&bytes).map(|()| bytes.len())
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
