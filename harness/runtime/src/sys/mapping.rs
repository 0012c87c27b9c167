//! Memory-maps files, so that a file of any size can be searched without reading it into memory.

use std::fs::File;
use std::io;
use std::ops::Deref;

/// Maps `file` read-only. Nothing may write to the file any more.
pub fn map(file: &File) -> io::Result<impl Deref<Target = [u8]> + use<>> {
    // SAFETY: the mapping is only read. If the file were truncated meanwhile, SIGBUS would fail the
    // test that reads it.
    unsafe { memmap2::Mmap::map(file) }
}
