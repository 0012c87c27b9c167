//! Caches the unused values of a long `Vec` of parameters for the worker's later instances.
//! Building the whole list again for each instance would take quadratic time.
//!
//! Each value is still used only once. Other iterators are not cached, since their values may not
//! be meant to exist all at once.

use std::any::Any;
use std::collections::HashMap;

pub(super) type Boxed = Box<dyn Any + Send>;

/// Only lists longer than this are cached. Shorter lists are cheap to build again.
const LONG: usize = 64;

/// How many copies of one value are cached. A fresh copy is needed for each combination of the
/// other parameters, and for each variant.
const MOST_COPIES: usize = 16;

/// One test's cached values with their names, keyed by the parameter's index and the value's index.
#[derive(Default)]
pub(crate) struct Spares(HashMap<(usize, usize), Vec<(String, Boxed)>>);

impl Spares {
    pub(super) fn take(&mut self, axis: usize, position: usize) -> Option<(String, Boxed)> {
        self.0.get_mut(&(axis, position))?.pop()
    }

    pub(super) fn keep(&mut self, axis: usize, position: usize, value: (String, Boxed)) {
        let copies = self.0.entry((axis, position)).or_default();
        if copies.len() < MOST_COPIES {
            copies.push(value);
        }
    }
}

/// Boxes a value for the cache, or is `None` if the list's values are not cached.
pub(super) type BoxForCache<T> = Option<fn(T) -> Boxed>;

/// Selects caching for a `Vec` and for no other list (autoref specialization). Method lookup on
/// `&List` finds [`KeepVec`] first, and [`KeepNothing`] after one more auto-reference.
pub struct List<'a, I>(pub &'a I);

pub trait KeepVec<T> {
    fn keeper(&self) -> BoxForCache<T>;
}

impl<T: Any + Send> KeepVec<T> for List<'_, Vec<T>> {
    fn keeper(&self) -> BoxForCache<T> {
        (self.0.len() > LONG).then_some(|value| Box::new(value))
    }
}

pub trait KeepNothing {
    fn keeper<T>(&self) -> BoxForCache<T> {
        None
    }
}

impl<I> KeepNothing for &List<'_, I> {}
