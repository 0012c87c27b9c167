//! Shows which incarnation of a directory a process is using, in a place that outlives the
//! directory: as a lock on one byte of its parent. The byte stands for the directory's name, and for
//! the inode of a file in it, which is not reused while that file is open.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{c_int, off_t};

/// Each name has this many bytes.
const SPAN: u64 = 1 << (off_t::BITS / 2);

pub(crate) struct Beacon {
    parent: File,
    first: u64,
    inode: u64,
}

impl Beacon {
    /// Gives `None` where the parent cannot be locked.
    pub(crate) fn light(directory: &Path, member: &File) -> Option<Self> {
        let name = directory.file_name()?.as_encoded_bytes();
        let hash = name.iter().fold(0u64, |hash, &byte| (hash * 31 + u64::from(byte)) % (SPAN / 4));
        let inode = member.metadata().ok()?.ino();
        let beacon =
            Self { parent: File::open(directory.parent()?).ok()?, first: hash * SPAN, inode };
        beacon.control(libc::F_OFD_SETLK, libc::F_RDLCK, beacon.own(), 1).map(|_| beacon)
    }

    pub(crate) fn is_for(&self, member: &File) -> bool {
        member.metadata().is_ok_and(|file| file.ino() == self.inode)
    }

    /// Whether a process still uses an earlier directory of this name.
    pub(crate) fn sees_earlier(&self) -> bool {
        let is_lit = |(start, end): (u64, u64)| {
            self.control(libc::F_OFD_GETLK, libc::F_WRLCK, start, end - start)
                .is_some_and(|kind| kind != libc::F_UNLCK)
        };
        [(self.first, self.own()), (self.own() + 1, self.first + SPAN)].into_iter().any(is_lit)
    }

    /// Never the first or the last byte, so that there is a range on each side.
    fn own(&self) -> u64 {
        self.first + 1 + self.inode % (SPAN - 2)
    }

    /// Gives the kind of lock that the call has left in its argument.
    fn control(&self, command: c_int, kind: c_int, start: u64, length: u64) -> Option<c_int> {
        // SAFETY: all zeros is a valid `flock`, and the call reads and writes only that one.
        unsafe {
            let mut lock: libc::flock = std::mem::zeroed();
            (lock.l_type, lock.l_start, lock.l_len) = (kind as _, start as off_t, length as off_t);
            (libc::fcntl(self.parent.as_raw_fd(), command, &raw mut lock) == 0)
                .then_some(lock.l_type.into())
        }
    }
}
