//! Files as slices, so that one of any size can be searched without reading it into memory.

use std::fs::File;
use std::io;
use std::ops::Deref;

/// For a file whose writer has ended.
pub fn map(file: &File) -> io::Result<impl Deref<Target = [u8]> + use<>> {
    // SAFETY: the mapping is only read. Were the file cut short meanwhile, SIGBUS would fail the test that reads it.
    unsafe { memmap2::Mmap::map(file) }
}
