//! Defines when two numbers are close. Every comparison goes through [`ToleranceRule::used`].

use hwtest_runtime::model::{NumberFormat, Tolerance};

use crate::number::Exact;

/// Everything needed to decide whether two numbers are close.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToleranceRule {
    /// The tolerance, already multiplied by `tolerance-scale`.
    pub tolerance: Tolerance,
    pub format: NumberFormat,
    pub reference: Reference,
}

/// Selects the number whose magnitude `rtol` is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    /// The expected value, as in `assert_close!`.
    Want,
    /// The number of smaller magnitude. `#[agree]` has no expected value, so each number must be
    /// close to the other.
    Smaller,
}

impl ToleranceRule {
    /// Returns the error as a fraction of the allowed error, so the numbers are close if the result
    /// is at most 1. Never returns NaN.
    #[inline(always)]
    pub fn used<E: Exact>(&self, got: E, want: E) -> f64 {
        let error = got.distance(want);
        if error == 0.0 {
            0.0
        } else if error < f64::INFINITY {
            let allowed = self.tolerance.atol + self.tolerance.rtol * self.size(got, want);
            let by_distance = if allowed > 0.0 { error / allowed } else { f64::INFINITY };
            if self.tolerance.ulps == 0 {
                return by_distance;
            }
            let by_steps = got.steps(want, self.format) / self.tolerance.ulps as f64;
            if by_steps < by_distance { by_steps } else { by_distance }
        } else if got == want
            || (self.tolerance.equal_nan && got.value().is_nan() && want.value().is_nan())
        {
            0.0
        } else {
            f64::INFINITY
        }
    }

    /// Returns the magnitude that `rtol` is multiplied by.
    #[inline(always)]
    pub(crate) fn size<E: Exact>(&self, got: E, want: E) -> f64 {
        match self.reference {
            Reference::Smaller if got.magnitude() < want.magnitude() => got.magnitude(),
            _ => want.magnitude(),
        }
    }
}

/// Multiplies a tolerance by the `tolerance-scale` setting.
pub fn scaled(tolerance: Tolerance, scale: f64) -> Tolerance {
    let times = |limit: f64| (limit * scale).min(f64::MAX);
    Tolerance {
        rtol: times(tolerance.rtol),
        atol: times(tolerance.atol),
        ulps: times(tolerance.ulps as f64) as u64,
        ..tolerance
    }
}

/// Whether `tolerance` is looser than the type's default. Up to 1000 ulps do not count as looser.
pub fn is_loosened(tolerance: Tolerance, default: Tolerance) -> bool {
    tolerance.rtol > default.rtol || tolerance.atol > default.atol || tolerance.ulps > 1000
}
