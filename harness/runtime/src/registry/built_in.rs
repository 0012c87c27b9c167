//! Registers the tests that use the built-in `#[test]`, from the list that rustc hands to
//! hwtest-libtest.

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::OnceLock;

use super::{DeclaredBody, DeclaredTest, collect};
use crate::text::without_raw;

static LIST: OnceLock<(Vec<DeclaredTest>, Panics)> = OnceLock::new();

/// The panic strategy of the test binary. hwtest itself may be compiled with the other strategy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Panics {
    Unwind,
    Abort,
}

/// Adds rustc's list to the registry, except for the tests that hwtest's macros also registered.
/// Must be called before anything reads the registry.
pub fn adopt(mut list: Vec<DeclaredTest>, panics: Panics) {
    let ours = collect::<DeclaredTest>();
    if !ours.is_empty() {
        // Match on the location of the function's name, which both lists have, as well as on the
        // path: a nested function or a library's function may have the same path.
        let ours: HashSet<_> =
            ours.iter().map(|test| (without_raw(without_crate(test.path)), test.place)).collect();
        let in_both =
            list.iter().filter(|test| ours.contains(&(without_raw(test.path), test.place)));
        let in_both: HashSet<&str> = in_both.map(|test| test.path).collect();
        list.retain(|test| !in_both.contains(test.path));
    }
    // The list is sorted, and has a function twice if two macros have each added `#[test]`.
    list.dedup_by(|a, b| a.path == b.path);
    LIST.get_or_init(|| (list, panics));
}

fn without_crate(path: &str) -> &str {
    path.split_once("::").map_or(path, |(_, rest)| rest)
}

pub(super) fn tests() -> &'static [DeclaredTest] {
    LIST.get().map_or(&[], |(list, _)| list)
}

pub(super) fn has_doctests() -> bool {
    matches!(tests().first(), Some(DeclaredTest { body: DeclaredBody::Doctest { .. }, .. }))
}

/// Returns whether a panic aborts the process instead of unwinding.
pub(crate) fn panics_abort() -> bool {
    cfg!(panic = "abort") || LIST.get().is_some_and(|&(_, panics)| panics == Panics::Abort)
}

/// The argument of a `#[bench]` function.
#[derive(Default)]
#[non_exhaustive]
pub struct Bencher {
    /// How many bytes an iteration handles. hwtest ignores this field.
    pub bytes: u64,
}

impl Bencher {
    /// Calls `iteration` once.
    pub fn iter<T, F: FnMut() -> T>(&mut self, mut iteration: F) {
        black_box(iteration());
    }
}
