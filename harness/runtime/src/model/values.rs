//! Tolerances, and descriptions of the values that `#[agree]` tests return. The crate
//! `hwtest-numbers` does the comparing. Journals store these types, so their serialized form is a
//! file format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Outcome;

/// Two numbers are close if they are at most `atol + rtol * |want|` apart, or at most `ulps` steps
/// of their type.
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
    /// The tolerance, with `tolerance-scale` applied.
    pub tolerance: Tolerance,
    /// Whether the tolerance is looser than the number type's default.
    pub is_loosened: bool,
    /// The largest error, as a fraction of the allowed error. It is over 1 if the assertion failed.
    pub used: f64,
}

/// The primitive type in which a file stores each value. A complex number is stored as its real
/// part followed by its imaginary part.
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
pub struct NumberFormat {
    pub encoding: Encoding,
    /// The precision, as in `f32::MANTISSA_DIGITS`. With `min_exp` (as in `f32::MIN_EXP`) it gives
    /// the size of an ulp. The number type may have fewer digits than its encoding.
    pub mantissa_digits: u32,
    pub min_exp: i32,
}

/// What the body of an `#[agree]` test has returned in one process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// The file that holds the values, little-endian and without a header.
    pub file: PathBuf,
    pub count: usize,
    pub format: NumberFormat,
    /// The array's dimensions, or empty if the test gave no shape.
    pub shape: Vec<usize>,
    /// The tolerance, before `tolerance-scale` is applied.
    pub tolerance: Tolerance,
    /// The number type's default tolerance.
    pub default_tolerance: Tolerance,
    /// The MPI rank, or `None` outside an MPI test.
    pub rank: Option<u32>,
    /// Which repetition under `--repeat` returned the values, counting from 1.
    pub run: u32,
}

/// All that one instance of an `#[agree]` test has returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Returned {
    /// The source location of the test function.
    pub place: String,
    /// Properties that the instance may share with other instances, such as `variant eager`.
    pub traits: Vec<String>,
    pub tolerance_scale: f64,
    /// Each rank's values from the first run, and from the first later run that gave other values.
    pub values: Vec<Values>,
}

/// One of the instances that an agreement compares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sibling {
    pub name: String,
    pub outcome: Outcome,
    /// `None` unless the instance passed and returned values in every run.
    pub returned: Option<Returned>,
}
