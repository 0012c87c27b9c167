//! Stores one output stream of a child process in full: in memory while it is small, then in an
//! anonymous temporary file.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};

use hwtest_runtime::sys;

pub(super) const MAX_BYTES_IN_MEMORY: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Spool {
    pipe: Option<PipeReader>,
    memory: Vec<u8>,
    file: Option<File>,
}

impl Spool {
    pub(super) fn new(pipe: PipeReader) -> Self {
        Self { pipe: Some(pipe), memory: Vec::new(), file: None }
    }

    pub(super) fn pipe(&self) -> Option<&PipeReader> {
        self.pipe.as_ref()
    }

    /// Reads the bytes that are waiting in the pipe, without blocking, and returns their number.
    /// The bytes are also passed to `also`.
    pub(super) fn fill(&mut self, also: impl FnOnce(&[u8])) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let mut bytes = vec![0; sys::unread(pipe)];
        (&*pipe).read_exact(&mut bytes)?;
        also(&bytes);
        self.memory.extend_from_slice(&bytes);
        if self.file.is_none() && self.memory.len() > MAX_BYTES_IN_MEMORY {
            self.file = Some(tempfile::tempfile()?);
        }
        if let Some(file) = &mut self.file {
            file.write_all(&std::mem::take(&mut self.memory))?;
        }
        Ok(bytes.len())
    }

    pub(super) fn close(&mut self) {
        self.pipe = None;
    }

    /// Calls `read` with all output stored so far.
    pub(super) fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match &self.file {
            Some(file) => read(&sys::map(file).expect("the command's output can be read back")),
            None => read(&self.memory),
        }
    }
}
