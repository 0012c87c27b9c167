//! The unused values of long `Vec`s of parameters, which a worker keeps for later instances. Making
//! the whole list for each instance would cost the square of its length.
//!
//! Each value is still used once. Other lists are not kept, since all their values were never
//! meant to exist at one time.

use std::any::Any;
use std::collections::HashMap;

pub(super) type Boxed = Box<dyn Any + Send>;

/// Shorter lists are cheap to make again.
const LONG: usize = 64;

/// An instance needs its value anew for each value of the other parameters, and for each variant.
const MOST_COPIES: usize = 16;

/// Of one test: by parameter and position, the values with their names.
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

/// How to keep a list's values, if it is one whose values are kept.
pub(super) type Keeper<T> = Option<fn(T) -> Boxed>;

/// Method lookup on `&List` tries [`KeepVec`] first, and [`KeepNothing`] after one more auto-reference.
pub struct List<'a, I>(pub &'a I);

pub trait KeepVec<T> {
    fn keeper(&self) -> Keeper<T>;
}

impl<T: Any + Send> KeepVec<T> for List<'_, Vec<T>> {
    fn keeper(&self) -> Keeper<T> {
        (self.0.len() > LONG).then_some(|value| Box::new(value))
    }
}

pub trait KeepNothing {
    fn keeper<T>(&self) -> Keeper<T> {
        None
    }
}

impl<I> KeepNothing for &List<'_, I> {}
