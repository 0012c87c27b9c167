//! The tests that count on a static lock. Such a lock holds within one process, so they take turns in one worker.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Which tests of a binary take turns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turns {
    pub is_for_all: bool,
    /// The source files whose tests take turns, with their paths as the compiler gives them.
    pub files: BTreeSet<PathBuf>,
}

impl Turns {
    pub(crate) fn has_tests_of(&self, file: &str) -> bool {
        self.is_for_all || (!self.files.is_empty() && self.files.contains(Path::new(file)))
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.is_for_all |= other.is_for_all;
        self.files.extend(other.files);
    }
}
