//! Tolerances, and descriptions of the values that `#[agree]` tests return. The crate `hwtest-numbers` compares them.
//! Journals store these types, so their serialised form is a file format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Outcome;

/// Two numbers are close if they are at most `atol + rtol * |want|` apart, or at most `ulps` steps of their type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
    pub ulps: u64,
    /// Whether a NaN is close to a NaN.
    pub equal_nan: bool,
}

/// How much of its tolerance one `assert_close!` has needed in one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    pub place: String,
    /// After `tolerance-scale`.
    pub tolerance: Tolerance,
    /// Whether that is looser than the default of the type.
    pub is_loosened: bool,
    /// The largest error, as a share of what was allowed. It is over 1 if the assertion has failed.
    pub used: f64,
}

/// The built-in type in which a file holds each value. A complex number is its real part and then its imaginary part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    F32,
    F64,
    ComplexF32,
    ComplexF64,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
}

/// What a comparison must know of a type of number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    pub encoding: Encoding,
    /// These two are as in `f32`'s constants, and give the size of an ulp. The type may have fewer digits than its encoding.
    pub mantissa_digits: u32,
    pub min_exp: i32,
}

/// What the body of an `#[agree]` test has returned in one process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// It has the values in little-endian order, and nothing else.
    pub file: PathBuf,
    pub count: usize,
    pub format: Format,
    /// Empty if the test has given none.
    pub shape: Vec<usize>,
    /// Before `tolerance-scale`.
    pub tolerance: Tolerance,
    /// The default of the type.
    pub default_tolerance: Tolerance,
    /// Absent outside an MPI test.
    pub rank: Option<u32>,
    /// Counts the passes under `--repeat`, from 1.
    pub run: u32,
}

/// All that one instance of an `#[agree]` test has returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Returned {
    /// Where the test's function is.
    pub place: String,
    /// What it may have in common with other instances, such as `variant eager`.
    pub traits: Vec<String>,
    pub tolerance_scale: f64,
    /// Those of each rank in its first run, and in the first later run that gave other values.
    pub values: Vec<Values>,
}

/// An instance that an agreement is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sibling {
    pub name: String,
    pub outcome: Outcome,
    /// Absent unless it has passed, with values in each run.
    pub returned: Option<Returned>,
}
