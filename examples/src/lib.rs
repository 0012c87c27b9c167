//! The code under test in the example suites, which are in `tests/`.

pub mod store;
pub mod sys;
pub mod tensor;
pub mod trace;
