//! Goes through two lists of numbers, and gathers what a message says of their differences.

use crate::number::{Exact, Number, Value};
use crate::rule::Rule;

/// How many of the first differing pairs are kept.
const FIRST_PAIRS: usize = 3;

pub struct Comparison {
    pub rule: Rule,
    /// How many pairs it has seen.
    pub count: usize,
    /// The most of the tolerance that a pair has used. It is over 1 if any pair differs.
    pub used: f64,
    /// The rest is about the pairs that are not close.
    pub differing: usize,
    pub(crate) first: Vec<Pair>,
    /// The pair that is furthest outside the tolerance.
    pub(crate) worst: Option<Pair>,
    /// Absent unless two finite numbers differ.
    pub(crate) finite: Option<Finite>,
    /// In `got`, and in `want`.
    pub(crate) nans: [usize; 2],
    pub(crate) infinities: [usize; 2],
    /// How many pairs are both NaN, and so lack only `equal_nan`.
    pub(crate) both_nan: usize,
    /// How many pairs no argument would make close.
    pub(crate) hopeless: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub(crate) index: usize,
    pub(crate) got: Value,
    pub(crate) want: Value,
    /// It is not finite if either number is not.
    pub(crate) error: f64,
    /// The magnitude that `rtol` applies to.
    pub(crate) size: f64,
    pub(crate) steps: f64,
}

/// The extremes among the differing pairs of finite numbers.
#[derive(Clone, Copy)]
pub(crate) struct Finite {
    pub(crate) most_absolute: Pair,
    pub(crate) most_relative: Pair,
    /// The least value of each that makes all these pairs close, if the others stay.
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
    pub fn new(rule: Rule) -> Self {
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
            hopeless: 0,
        }
    }

    /// Goes on with two lists of the same length.
    pub fn add<T: Number>(&mut self, got: &[T], want: &[T]) {
        self.add_with(
            got,
            want,
            #[inline(always)]
            |it| it.exact(),
        );
    }

    /// In the dev profile a call costs as much as the rule itself. So this has no iterator, and `exact` should be a closure
    /// that is always inlined.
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
        // Without any tolerance, all pairs are infinitely far outside it.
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
            false => self.hopeless += 1,
        }
    }

    fn add_finite(&mut self, pair: Pair) {
        let finite = self.finite.get_or_insert(Finite {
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
        // The few steps up make up for the rounding in the rule's own sum.
        let (error, tolerance) = (pair.error * (1.0 + 8.0 * f64::EPSILON), self.rule.tolerance);
        finite.needed_rtol = finite.needed_rtol.max((error - tolerance.atol) / pair.size);
        finite.needed_atol = finite.needed_atol.max(error - tolerance.rtol * pair.size);
        finite.needed_ulps = finite.needed_ulps.max(pair.steps);
    }
}
