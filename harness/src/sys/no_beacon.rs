//! The twin of `unix/beacon.rs` for systems that cannot lock a byte of a directory. There a run
//! that starts just after the lock directory was removed may not see the others.

use std::fs::File;
use std::path::Path;

pub(crate) enum Beacon {}

impl Beacon {
    pub(crate) fn light(_: &Path, _: &File) -> Option<Self> {
        None
    }

    pub(crate) fn is_for(&self, _: &File) -> bool {
        match *self {}
    }

    pub(crate) fn sees_earlier(&self) -> bool {
        match *self {}
    }
}
