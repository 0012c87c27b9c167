//! Compares two lists of numbers element by element, and collects the statistics for a failure
//! message.

use crate::number::{AnyNumber, Exact, Number};
use crate::rule::ToleranceRule;

/// How many differing pairs a failure message lists.
const FIRST_PAIRS: usize = 3;

/// Running statistics of a comparison. Long lists can be added in chunks.
pub struct Comparison {
    pub rule: ToleranceRule,
    /// The number of pairs compared so far.
    pub count: usize,
    /// The largest fraction of the tolerance that any pair used. It exceeds 1 if a pair differs.
    pub used: f64,
    /// The number of pairs that are not close. The fields below describe only those pairs.
    pub differing: usize,
    pub(crate) first: Vec<Pair>,
    /// The pair that is furthest outside the tolerance.
    pub(crate) worst: Option<Pair>,
    /// `None` unless a pair of finite numbers differs.
    pub(crate) finite: Option<FiniteExtremes>,
    /// The number of NaNs in `got` and in `want`.
    pub(crate) nans: [usize; 2],
    /// The number of infinities in `got` and in `want`.
    pub(crate) infinities: [usize; 2],
    /// The number of pairs of two NaNs, which `equal_nan = true` would accept.
    pub(crate) both_nan: usize,
    /// The number of pairs that no tolerance would accept, such as a NaN and a finite number.
    pub(crate) never_close: usize,
}

/// Two numbers at the same index that are not close.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub(crate) index: usize,
    pub(crate) got: AnyNumber,
    pub(crate) want: AnyNumber,
    /// The absolute difference. It is NaN or infinite if either number is.
    pub(crate) error: f64,
    /// The magnitude that `rtol` applies to.
    pub(crate) size: f64,
    /// The difference in ulps.
    pub(crate) steps: f64,
}

/// The extremes among the differing pairs of finite numbers.
#[derive(Clone, Copy)]
pub(crate) struct FiniteExtremes {
    pub(crate) most_absolute: Pair,
    pub(crate) most_relative: Pair,
    /// The smallest `rtol` that would accept all these pairs, with the other tolerances unchanged.
    /// `needed_atol` and `needed_ulps` are defined likewise.
    pub(crate) needed_rtol: f64,
    pub(crate) needed_atol: f64,
    pub(crate) needed_ulps: f64,
}

impl Pair {
    pub(crate) fn relative_error(&self) -> f64 {
        self.error / self.size
    }
}

impl Comparison {
    pub fn new(rule: ToleranceRule) -> Self {
        Self {
            rule,
            count: 0,
            used: 0.0,
            differing: 0,
            first: Vec::new(),
            worst: None,
            finite: None,
            nans: [0; 2],
            infinities: [0; 2],
            both_nan: 0,
            never_close: 0,
        }
    }

    /// Compares the next chunk of the two lists. The slices must have the same length.
    pub fn add<T: Number>(&mut self, got: &[T], want: &[T]) {
        self.add_with(
            got,
            want,
            #[inline(always)]
            |it| it.exact(),
        );
    }

    /// Like [`add`](Self::add), but converts each value with `exact`.
    ///
    /// In the dev profile a function call costs as much as the comparison itself. So the loop uses
    /// no iterator, and `exact` should be an `#[inline(always)]` closure.
    pub(crate) fn add_with<T: Copy, E: Exact>(
        &mut self,
        got: &[T],
        want: &[T],
        exact: impl Fn(T) -> E,
    ) {
        let (rule, mut index) = (self.rule, 0);
        while index < got.len() {
            let used = rule.used(exact(got[index]), exact(want[index]));
            if used > 1.0 {
                let pair = self.describe(self.count + index, exact(got[index]), exact(want[index]));
                self.add_differing(pair, used);
            }
            if used > self.used {
                self.used = used;
            }
            index += 1;
        }
        self.count += got.len();
    }

    fn describe<E: Exact>(&self, index: usize, got: E, want: E) -> Pair {
        Pair {
            index,
            got: got.value(),
            want: want.value(),
            error: got.distance(want),
            size: self.rule.size(got, want),
            steps: got.steps(want, self.rule.format),
        }
    }

    fn add_differing(&mut self, pair: Pair, used: f64) {
        self.differing += 1;
        if self.differing <= FIRST_PAIRS {
            self.first.push(pair);
        }
        // With a tolerance of zero, `used` is infinite for all differing pairs, so the error breaks
        // the tie.
        let is_worse =
            |worst: Pair| used > self.used || (used == self.used && pair.error > worst.error);
        if self.worst.is_none_or(is_worse) {
            self.worst = Some(pair);
        }
        if pair.error < f64::INFINITY {
            return self.add_finite(pair);
        }
        for (side, value) in [pair.got, pair.want].into_iter().enumerate() {
            self.nans[side] += usize::from(value.is_nan());
            self.infinities[side] += usize::from(value.is_infinite());
        }
        match pair.got.is_nan() && pair.want.is_nan() {
            true => self.both_nan += 1,
            false => self.never_close += 1,
        }
    }

    fn add_finite(&mut self, pair: Pair) {
        let finite = self.finite.get_or_insert(FiniteExtremes {
            most_absolute: pair,
            most_relative: pair,
            needed_rtol: 0.0,
            needed_atol: 0.0,
            needed_ulps: 0.0,
        });
        if pair.error > finite.most_absolute.error {
            finite.most_absolute = pair;
        }
        if pair.relative_error() > finite.most_relative.relative_error() {
            finite.most_relative = pair;
        }
        // Enlarge the error by a few ulps, so that the advised tolerance still passes after the
        // rounding in `atol + rtol * size`.
        let (error, tolerance) = (pair.error * (1.0 + 8.0 * f64::EPSILON), self.rule.tolerance);
        finite.needed_rtol = finite.needed_rtol.max((error - tolerance.atol) / pair.size);
        finite.needed_atol = finite.needed_atol.max(error - tolerance.rtol * pair.size);
        finite.needed_ulps = finite.needed_ulps.max(pair.steps);
    }
}
