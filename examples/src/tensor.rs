//! A small lazy tensor library. Like real ones, it reads its mode from environment variables once,
//! so a process can test only one mode.

use std::cell::RefCell;
use std::env;
use std::rc::Rc;
use std::sync::LazyLock;

pub struct Mode {
    /// Each operation runs at once, instead of when its result is read.
    pub eager: bool,
    /// An in-place update allocates new storage, so pending operations still see the old values.
    pub functionalize: bool,
    experimental: Vec<String>,
}

pub static MODE: LazyLock<Mode> = LazyLock::new(|| {
    let is_set = |name| env::var(name).is_ok_and(|value| value == "1");
    Mode {
        eager: is_set("TENSOR_EAGER"),
        functionalize: !is_set("TENSOR_DISABLE_FUNCTIONALIZATION"),
        experimental: env::var("TENSOR_EXPERIMENTAL")
            .unwrap_or_default()
            .split(':')
            .map(Into::into)
            .collect(),
    }
});

#[derive(Debug, PartialEq)]
pub struct Disabled(pub &'static str);

enum Node {
    Values(Vec<f32>),
    Pending(fn(f32, f32) -> f32, Tensor, Tensor),
}

/// A vector of numbers, or a pending operation that will compute one.
pub struct Tensor(Rc<RefCell<Node>>);

impl Tensor {
    pub fn new(values: impl Into<Vec<f32>>) -> Self {
        Self(Rc::new(RefCell::new(Node::Values(values.into()))))
    }

    pub fn add(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    pub fn mul(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a * b)
    }

    fn combine(&self, other: &Self, operation: fn(f32, f32) -> f32) -> Self {
        let node = Node::Pending(operation, Self(Rc::clone(&self.0)), Self(Rc::clone(&other.0)));
        let result = Self(Rc::new(RefCell::new(node)));
        // Without functionalization, an input could be overwritten before the result is read.
        if MODE.eager || !MODE.functionalize {
            result.values();
        }
        result
    }

    pub fn scale_in_place(&mut self, factor: f32) {
        let scaled: Vec<f32> = self.values().iter().map(|value| value * factor).collect();
        match MODE.functionalize {
            true => *self = Self::new(scaled),
            false => *self.0.borrow_mut() = Node::Values(scaled),
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(*self.0.borrow(), Node::Pending(..))
    }

    /// Returns the values, after running any pending operations.
    pub fn values(&self) -> Vec<f32> {
        let values = match &*self.0.borrow() {
            Node::Values(values) => return values.clone(),
            Node::Pending(operation, left, right) => {
                let (left, right) = (left.values(), right.values());
                assert_eq!(left.len(), right.len(), "the shapes differ");
                left.into_iter().zip(right).map(|(a, b)| operation(a, b)).collect::<Vec<_>>()
            }
        };
        *self.0.borrow_mut() = Node::Values(values.clone());
        values
    }

    pub fn nonzero(&self) -> Result<Vec<usize>, Disabled> {
        experimental("nonzero")?;
        Ok(self
            .values()
            .iter()
            .enumerate()
            .filter(|(_, value)| **value != 0.0)
            .map(|(at, _)| at)
            .collect())
    }

    pub fn masked_select(&self, mask: &Self) -> Result<Self, Disabled> {
        experimental("masked_select")?;
        let values = self.values();
        Ok(Self::new(mask.nonzero()?.into_iter().map(|at| values[at]).collect::<Vec<_>>()))
    }
}

fn experimental(name: &'static str) -> Result<(), Disabled> {
    if MODE.experimental.iter().any(|enabled| enabled == name) {
        Ok(())
    } else {
        Err(Disabled(name))
    }
}
