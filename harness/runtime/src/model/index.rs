//! Typed indices. Each kind of list has its own index type, so that they cannot be mixed up.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

use serde::{Deserialize, Serialize};

/// A `Vec<T>` that is indexed by the id type `I`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ById<I, T>(Vec<T>, PhantomData<I>);

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $id(pub usize);

        impl From<usize> for $id {
            fn from(position: usize) -> Self {
                Self(position)
            }
        }

        impl<T> Index<$id> for ById<$id, T> {
            type Output = T;

            fn index(&self, id: $id) -> &T {
                &self.0.as_slice()[id.0]
            }
        }

        impl<T> IndexMut<$id> for ById<$id, T> {
            fn index_mut(&mut self, id: $id) -> &mut T {
                &mut self.0.as_mut_slice()[id.0]
            }
        }
    )*};
}

ids! {
    /// A test binary of the run.
    BinaryId,
    /// A test function in its binary. The index is the same in every process of that binary.
    TestIndex,
    /// A set of attributes in a manifest.
    SpecId,
    /// A selected instance, by its position in the order of the run.
    JobId,
    /// The set of jobs that one `depends_on` path refers to.
    SetId,
    /// A group of jobs that have the same needs, and so can share a worker.
    GroupId,
    /// A slot that holds one worker at a time. There are as many slots as test threads.
    SlotId,
}

impl<I: From<usize>, T> ById<I, T> {
    pub fn push(&mut self, item: T) -> I {
        self.0.push(item);
        I::from(self.0.len() - 1)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.0.len()).map(I::from)
    }

    pub fn entries(&self) -> impl Iterator<Item = (I, &T)> {
        self.ids().zip(&self.0)
    }
}

impl<I, T> Default for ById<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for ById<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self(items, PhantomData)
    }
}

impl<I, T> FromIterator<T> for ById<I, T> {
    fn from_iter<All: IntoIterator<Item = T>>(items: All) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I, T> Extend<T> for ById<I, T> {
    fn extend<All: IntoIterator<Item = T>>(&mut self, items: All) {
        self.0.extend(items);
    }
}

impl<I, T> IntoIterator for ById<I, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<I, T> Deref for ById<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for ById<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
