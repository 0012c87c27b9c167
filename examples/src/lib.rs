//! The code under test in the example suites, which are in `tests/`.

#[cfg(test)]
#[macro_use]
extern crate hwtest;
#[cfg(test)]
hwtest::main!();

pub mod store;
pub mod sys;
pub mod tensor;
pub mod trace;
