//! Tracks the tests that rely on a static lock, such as a `static Mutex`. That lock works only
//! within one process, so these tests "take turns": they run one after another in a single worker.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The source files that use a static lock, directly or indirectly.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LockUsers {
    /// Each lock's name and place, for messages.
    pub locks: Vec<String>,
    /// The files that declare or name a lock.
    pub direct: BTreeSet<PathBuf>,
    /// The files that use a public item which a `direct` file wraps around a lock, such as a
    /// function that acquires it.
    pub indirect: BTreeSet<PathBuf>,
}

impl LockUsers {
    /// Returns the tests that must take turns: those in the files that use a lock. A direct user
    /// without tests is a helper that any test may call, so then all tests take turns.
    pub fn turns(&self, has_tests: impl Fn(&Path) -> bool) -> Turns {
        if !self.direct.iter().all(|path| has_tests(path)) {
            return Turns { is_for_all: true, ..Turns::default() };
        }
        let files = self.direct.union(&self.indirect).filter(|path| has_tests(path));
        Turns { is_for_all: false, files: files.cloned().collect() }
    }
}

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
