//! Implements `assert_close!`.

#[cfg(test)]
mod tests;

use std::fmt;
use std::panic::Location;

use hwtest_runtime::worker::numbers::{note_margin, tolerance_scale};

use crate::arguments::Arguments;
use crate::comparison::Comparison;
use crate::number::{Number, format_of};
use crate::rule::{Reference, ToleranceRule, is_loosened, scaled};
use crate::wording;

/// Views a number or a list of numbers as a slice. The macro uses method-call syntax, so auto-deref
/// makes this work for references, arrays, vectors and anything else that dereferences to a slice.
pub trait Numbers {
    type Item: Number;

    fn hwtest_numbers(&self) -> &[Self::Item];
}

impl<T: Number> Numbers for T {
    type Item = T;

    fn hwtest_numbers(&self) -> &[T] {
        std::slice::from_ref(self)
    }
}

impl<T: Number> Numbers for [T] {
    type Item = T;

    fn hwtest_numbers(&self) -> &[T] {
        self
    }
}

/// Panics unless `got` and `want` are close, and records for the report how much of the tolerance
/// was used. `remark` is the caller's custom message.
#[track_caller]
pub fn assert_close<T: Number>(
    got: &[T],
    want: &[T],
    arguments: Arguments,
    remark: Option<fmt::Arguments>,
) {
    let remark = || remark.map(|text| format!(": {text}")).unwrap_or_default();
    if got.len() != want.len() {
        let (got, want) = (wording::values(got.len()), want.len());
        panic!("assert_close! failed: the lengths differ: {got} against {want}{}", remark());
    }
    let shape = match arguments.shape_of(got.len()) {
        Ok(shape) => shape,
        Err(problem) => panic!("assert_close! failed: {problem}{}", remark()),
    };
    let scale = tolerance_scale();
    let tolerance = scaled(arguments.tolerance::<T>(), scale);
    let mut comparison = Comparison::new(ToleranceRule {
        tolerance,
        format: format_of::<T>(),
        reference: Reference::Want,
    });
    comparison.add(got, want);

    let is_loosened = is_loosened(tolerance, Arguments::NONE.tolerance::<T>());
    // The margin is capped because it is stored as JSON, which has no infinity.
    note_margin(Location::caller(), tolerance, is_loosened, comparison.used.min(1e9));
    if comparison.differing > 0 {
        panic!("{}", wording::failure(&comparison, shape, scale, &remark()));
    }
}
