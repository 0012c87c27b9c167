//! One stream of a child's output, whole: in memory while it is small, then in a nameless file.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};

use hwtest_runtime::sys;

pub(super) const MOST_IN_MEMORY: usize = 1 << 20;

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

    /// Takes what the pipe holds now, and says how much that was.
    pub(super) fn fill(&mut self, also: impl FnOnce(&[u8])) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let mut bytes = vec![0; sys::unread(pipe)];
        (&*pipe).read_exact(&mut bytes)?;
        also(&bytes);
        self.memory.extend_from_slice(&bytes);
        if self.file.is_none() && self.memory.len() > MOST_IN_MEMORY {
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

    /// Lends all of the output to `read`.
    pub(super) fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match &self.file {
            Some(file) => read(&sys::map(file).expect("the command's output can be read back")),
            None => read(&self.memory),
        }
    }
}
