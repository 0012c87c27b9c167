//! The arguments that `assert_close!` and `#[agree]` share.

use hwtest_runtime::model::Tolerance;

use crate::number::Number;

/// A builder for the `key = value` arguments. The setters are `const`, so that an invalid argument
/// of `#[agree]` is a compile error.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    rtol: Option<f64>,
    atol: Option<f64>,
    ulps: Option<u64>,
    equal_nan: Option<bool>,
    shape: Option<&'a [usize]>,
}

impl<'a> Arguments<'a> {
    pub const NONE: Self =
        Self { rtol: None, atol: None, ulps: None, equal_nan: None, shape: None };

    #[track_caller]
    pub const fn rtol(self, rtol: f64) -> Self {
        assert!(self.rtol.is_none(), "`rtol` is given twice");
        assert!(rtol >= 0.0 && rtol.is_finite(), "`rtol` must not be negative, NaN or infinite");
        Self { rtol: Some(rtol), ..self }
    }

    #[track_caller]
    pub const fn atol(self, atol: f64) -> Self {
        assert!(self.atol.is_none(), "`atol` is given twice");
        assert!(atol >= 0.0 && atol.is_finite(), "`atol` must not be negative, NaN or infinite");
        Self { atol: Some(atol), ..self }
    }

    #[track_caller]
    pub const fn ulps(self, ulps: f64) -> Self {
        assert!(self.ulps.is_none(), "`ulps` is given twice");
        assert!(ulps as u64 as f64 == ulps, "`ulps` must be a whole number, and not negative");
        Self { ulps: Some(ulps as u64), ..self }
    }

    #[track_caller]
    pub const fn equal_nan(self, equal_nan: bool) -> Self {
        assert!(self.equal_nan.is_none(), "`equal_nan` is given twice");
        Self { equal_nan: Some(equal_nan), ..self }
    }

    #[track_caller]
    pub const fn shape(self, shape: &'a [usize]) -> Self {
        assert!(self.shape.is_none(), "`shape` is given twice");
        Self { shape: Some(shape), ..self }
    }

    /// Returns the tolerance, with `T`'s defaults for missing arguments. If `ulps` is given, `rtol`
    /// and `atol` default to zero, because the default `atol` would allow any number of ulps near
    /// zero.
    pub(crate) fn tolerance<T: Number>(&self) -> Tolerance {
        let (rtol, atol) = if self.ulps.is_some() { (0.0, 0.0) } else { (T::RTOL, T::ATOL) };
        Tolerance {
            rtol: self.rtol.unwrap_or(rtol),
            atol: self.atol.unwrap_or(atol),
            ulps: self.ulps.unwrap_or(0),
            equal_nan: self.equal_nan.unwrap_or(false),
        }
    }

    /// Returns the `shape` argument, or an empty shape if there is none. Fails if the shape does
    /// not hold exactly `count` values.
    pub(crate) fn shape_of(&self, count: usize) -> Result<&'a [usize], String> {
        let Some(shape) = self.shape else { return Ok(&[]) };
        match shape.iter().fold(1, |size: usize, &length| size.saturating_mul(length)) {
            size if size == count => Ok(shape),
            size => Err(format!("the shape {shape:?} is for {size} values, and there are {count}")),
        }
    }
}
