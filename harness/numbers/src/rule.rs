//! Whether two numbers are close. Every comparison asks [`Rule::used`], and nothing else decides.

use hwtest_runtime::model::{Format, Tolerance};

use crate::number::Exact;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    /// After `tolerance-scale`.
    pub tolerance: Tolerance,
    pub format: Format,
    pub reference: Reference,
}

/// The number whose magnitude `rtol` is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    Want,
    /// Where neither is the right one, each must be close to the other.
    Smaller,
}

impl Rule {
    /// The error as a share of what is allowed, so the numbers are close if this is at most 1. It is never NaN.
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

    #[inline(always)]
    pub(crate) fn size<E: Exact>(&self, got: E, want: E) -> f64 {
        match self.reference {
            Reference::Smaller if got.magnitude() < want.magnitude() => got.magnitude(),
            _ => want.magnitude(),
        }
    }
}

/// The tolerance under `tolerance-scale`.
pub fn scaled(tolerance: Tolerance, scale: f64) -> Tolerance {
    let times = |limit: f64| (limit * scale).min(f64::MAX);
    Tolerance {
        rtol: times(tolerance.rtol),
        atol: times(tolerance.atol),
        ulps: times(tolerance.ulps as f64) as u64,
        ..tolerance
    }
}

/// Whether the tolerance allows more than the type's default. Up to a thousand ulps do not count as more.
pub fn is_loosened(tolerance: Tolerance, default: Tolerance) -> bool {
    tolerance.rtol > default.rtol || tolerance.atol > default.atol || tolerance.ulps > 1000
}
