//! Tests `assert_close!` against a simple reference implementation, on seeded random lists with
//! many edge cases.

use std::panic::catch_unwind;

use fastrand::Rng;
use hwtest_runtime::model::Tolerance;

use super::assert_close;
use crate::arguments::Arguments;
use crate::number::{Exact, Number, format_of};

/// Runs the assertion, and returns its panic message if it fails.
fn failure<T: Number + std::panic::RefUnwindSafe>(
    got: &[T],
    want: &[T],
    arguments: Arguments,
) -> Option<String> {
    let panic = catch_unwind(|| assert_close(got, want, arguments, None)).err()?;
    Some(
        panic
            .downcast::<String>()
            .map_or_else(|it| it.downcast::<&str>().unwrap().to_string(), |it| *it),
    )
}

fn arguments(Tolerance { rtol, atol, ulps, equal_nan }: Tolerance) -> Arguments<'static> {
    let arguments = Arguments::NONE.rtol(rtol).atol(atol).equal_nan(equal_nan);
    if ulps > 0 { arguments.ulps(ulps as f64) } else { arguments }
}

fn random_tolerance(rng: &mut Rng) -> Tolerance {
    let mut limit = || {
        rng.choice([0.0, -0.0, 5e-324, 1e-45, 1e-7, 1.3e-6, 1e-3, 0.5, 1.0, 3.0, 1e300]).unwrap()
    };
    let (rtol, atol) = (limit(), limit());
    Tolerance { rtol, atol, ulps: rng.choice([0, 0, 1, 2, 5]).unwrap(), equal_nan: rng.bool() }
}

/// Parses the advice in a failure message, and returns one tolerance for each suggested change.
fn advised(message: &str, tolerance: Tolerance) -> Vec<Tolerance> {
    let Some((_, advice)) = message.split_once("it would pass with ") else { return Vec::new() };
    let tolerance =
        Tolerance { equal_nan: tolerance.equal_nan || advice.contains("equal_nan"), ..tolerance };
    let change = |choice: &str| match choice.split_once(" = ").unwrap() {
        ("rtol", value) => Tolerance { rtol: value.parse().unwrap(), ..tolerance },
        ("atol", value) => Tolerance { atol: value.parse().unwrap(), ..tolerance },
        ("ulps", value) => Tolerance { ulps: value.parse().unwrap(), ..tolerance },
        _ => tolerance,
    };
    advice.trim_start_matches("equal_nan = true, and ").split(" or ").map(change).collect()
}

macro_rules! against_the_reference {
    ($($name:ident: $float:ident from $bits:ident,)*) => {$(
        #[test]
        fn $name() {
            fn is_close(got: $float, want: $float, Tolerance { rtol, atol, ulps, equal_nan }: Tolerance) -> bool {
                if got.is_nan() || want.is_nan() {
                    return equal_nan && got.is_nan() && want.is_nan();
                }
                let error = (f64::from(got) - f64::from(want)).abs();
                let reached = (0..ulps).fold(got.min(want), |number, _| number.next_up());
                got == want
                    || (error.is_finite() && (error <= atol + rtol * f64::from(want.abs()) || reached >= got.max(want)))
            }
            fn random_pair(rng: &mut Rng) -> ($float, $float) {
                let least = $float::from_bits(1);
                let edges = [0.0, least, 3.0 * least, $float::MIN_POSITIVE, 1.0, 2.0, $float::MAX, $float::INFINITY, $float::NAN];
                let mut number = || match rng.u8(..4) {
                    0 => $float::from_bits(rng.$bits(..)),
                    1 => rng.$float() * 10.0,
                    _ => rng.choice(edges).unwrap() * rng.choice([1.0, -1.0]).unwrap(),
                };
                let (want, other) = (number(), number());
                let got = match rng.u8(..8) {
                    0 => other,
                    1 => (0..rng.u8(..7)).fold(want, |number, _| number.next_up()),
                    2 => (0..rng.u8(..7)).fold(want, |number, _| number.next_down()),
                    3 => want * (1.0 + rng.choice([1e-7, 1.3e-6, 1e-3, 0.5, -0.5, -2.0]).unwrap()),
                    _ => want,
                };
                (got, want)
            }
            let (mut rng, mut failures) = (Rng::with_seed(24), 0);
            for _ in 0..6000 {
                let pairs = Vec::from_iter((0..rng.usize(..6)).map(|_| random_pair(&mut rng)));
                let ((got, want), tolerance): ((Vec<_>, Vec<_>), _) = (pairs.iter().copied().unzip(), random_tolerance(&mut rng));
                let case = format!("{pairs:?} with {tolerance:?}");
                let differing = Vec::from_iter((0..pairs.len()).filter(|&at| !is_close(got[at], want[at], tolerance)));
                let Some(message) = failure(&got, &want, arguments(tolerance)) else {
                    assert_eq!(differing, [], "{case}");
                    continue;
                };
                failures += 1;
                assert!(message.contains(&format!("failed: {} of {} ", differing.len(), pairs.len())), "{case}: {message}");
                assert!(message.lines().count() <= 8, "{message}");
                for at in differing.iter().take(3) {
                    assert!(message.contains(&format!("\n  [{at}]: {:?} against {:?}", got[*at], want[*at])), "{case}: {message}");
                }
                let advised = advised(&message, tolerance);
                for &advised in &advised {
                    assert_eq!(failure(&got, &want, arguments(advised)), None, "{case}: {message}");
                }
                let widest = Tolerance { rtol: 0.0, atol: 1e308, ulps: 0, equal_nan: true };
                let could_pass = pairs.iter().all(|&(got, want)| is_close(got, want, widest));
                assert!(!could_pass || !advised.is_empty(), "{case}: {message}");
            }
            assert!((1500..4500).contains(&failures), "only {failures} cases of one kind");
        }
    )*};
}

against_the_reference! {
    singles_are_judged_as_the_reference_does_and_the_advice_passes: f32 from u32,
    doubles_are_judged_as_the_reference_does_and_the_advice_passes: f64 from u64,
}

#[test]
fn the_defaults_are_pytorchs() {
    let defaults = [
        Arguments::NONE.tolerance::<f32>(),
        Arguments::NONE.tolerance::<f64>(),
        Arguments::NONE.tolerance::<u8>(),
    ];
    assert_eq!(defaults.map(|it| (it.rtol, it.atol)), [(1.3e-6, 1e-5), (1e-7, 1e-7), (0.0, 0.0)]);
}

#[test]
fn integers_are_compared_exactly_however_large() {
    assert!(failure(&[u128::MAX], &[u128::MAX - 1], Arguments::NONE).is_some());
    assert!(failure(&[i128::MIN], &[i128::MAX], Arguments::NONE.atol(1.0)).is_some());
    assert!(
        failure(&[(1i64 << 60) + 1], &[1 << 60], Arguments::NONE)
            .unwrap()
            .ends_with("atol = 1.1 or rtol = 8.7e-19")
    );
    assert_eq!(failure(&[usize::MAX, 3], &[usize::MAX - 2, 5], Arguments::NONE.ulps(2.0)), None);
}

#[test]
fn a_failure_among_many_values_says_all_in_eight_lines() {
    let want = vec![0.25f32; 100_000];
    let mut got = want.clone();
    (got[17], got[50_021], got[60_000], got[99_999]) = (0.25002, 0.5, 0.3, 0.26);
    let expected = "\
assert_close! failed: 4 of 100000 values differ (rtol = 1.3e-6, atol = 1e-5)
  worst absolute error: 0.25 at [1, 0, 21]: 0.5 against 0.25
  worst relative error: 1 at [1, 0, 21]: 0.5 against 0.25
  [0, 0, 17]: 0.25002 against 0.25 (671 ulps)
  [1, 0, 21]: 0.5 against 0.25 (8388608 ulps)
  [1, 100, 0]: 0.3 against 0.25 (1677722 ulps)
  it would pass with atol = 0.25 or rtol = 1.0";
    let shaped = Arguments::NONE.shape(&[2, 500, 100]);
    assert_eq!(failure(&got, &want, shaped).unwrap(), expected);
    (got[1], got[2]) = (f32::NAN, f32::INFINITY);
    let message = failure(&got, &want, shaped).unwrap();
    assert!(message.contains("\n  NaNs: 1 against 0; infinities: 1 against 0\n"), "{message}");
    assert!(
        message.ends_with("no tolerance would pass") && message.lines().count() == 8,
        "{message}"
    );
}

#[test]
fn bad_input_is_named() {
    let of = |got: &[f32], arguments| failure(got, &[1.0, 2.0], arguments).unwrap();
    assert!(of(&[1.0], Arguments::NONE).ends_with("the lengths differ: 1 value against 2"));
    assert!(
        of(&[1.0, 2.0], Arguments::NONE.shape(&[3, 1]))
            .ends_with("the shape [3, 1] is for 3 values, and there are 2")
    );
    assert!(of(&[1.0, 2.0], Arguments::NONE.shape(&[usize::MAX, 2])).contains("the shape"));
    for bad in [-1e-9, f64::NAN, f64::INFINITY] {
        for set in [Arguments::rtol, Arguments::atol, Arguments::ulps] {
            assert!(catch_unwind(|| set(Arguments::NONE, bad)).is_err(), "{bad}");
        }
    }
}

/// Checks all pairs of values of an 8-bit float, which has a sign, 4 exponent bits and 3 fraction
/// bits.
#[test]
fn ulps_count_the_steps_of_a_narrow_type() {
    #[derive(Clone, Copy)]
    struct Byte(f32);
    impl Number for Byte {
        type Exact = f32;
        const MANTISSA_DIGITS: u32 = 4;
        const MIN_EXP: i32 = -5;

        fn exact(self) -> f32 {
            self.0
        }
    }
    let value = |bits: i32| match (bits.abs() >> 3, (bits.abs() & 7) as f32 / 8.0) {
        (0, fraction) => fraction * 2f32.powi(-6).copysign(bits as f32),
        (exponent, fraction) => (1.0 + fraction) * 2f32.powi(exponent - 7).copysign(bits as f32),
    };
    for (a, b) in (-126..127).flat_map(|a| (-126..127).map(move |b| (a, b))) {
        assert_eq!(value(a).steps(value(b), format_of::<Byte>()), f64::from(a.abs_diff(b)));
    }
}

#[cfg(feature = "half")]
#[test]
fn halves_have_their_own_tolerances_and_ulps() {
    use half::{bf16, f16};
    let passes = |got, want, arguments| failure::<f16>(&[got], &[want], arguments).is_none();
    let next = |steps: u16| f16::from_bits(f16::ONE.to_bits() + steps);
    assert_eq!([1, 2].map(|steps| passes(next(steps), f16::ONE, Arguments::NONE)), [true, false]);
    assert_eq!(
        [4, 5].map(|steps| passes(next(steps), f16::ONE, Arguments::NONE.ulps(4.0))),
        [true, false]
    );
    for bits in 0..f16::MAX.to_bits() {
        let [a, b] = [bits, bits + 1].map(|it| f16::from_bits(it).exact());
        let [c, d] = [bits, bits + 1].map(|it| bf16::from_bits(it).exact());
        assert_eq!(
            [a.steps(b, format_of::<f16>()), c.steps(d, format_of::<bf16>())],
            [1.0; 2],
            "{bits}"
        );
    }
    assert_eq!([(f16::RTOL, f16::ATOL), (bf16::RTOL, bf16::ATOL)], [(1e-3, 1e-5), (1.6e-2, 1e-5)]);
}

#[cfg(feature = "num-complex")]
#[test]
fn complex_numbers_go_by_their_distance_in_the_plane() {
    use num_complex::Complex;
    let of = |got, want, arguments| failure::<Complex<f64>>(&[got], &[want], arguments);
    let (zero, far) = (Complex::new(0.0, 0.0), Complex::new(3.0, -4.0));
    assert_eq!(of(far, zero, Arguments::NONE.atol(5.0)), None);
    assert!(
        of(far, zero, Arguments::NONE.atol(4.9))
            .unwrap()
            .contains("[0]: 3.0-4.0i against 0.0+0.0i")
    );
    assert_eq!(of(zero, far, Arguments::NONE.rtol(1.0).atol(0.0)), None);
    let [nan, huge] = [Complex::new(1.0, f64::NAN), Complex::new(f64::MAX, f64::MAX)];
    assert!(
        of(nan, nan, Arguments::NONE).is_some()
            && of(nan, nan, Arguments::NONE.equal_nan(true)).is_none()
    );
    assert!(of(Complex::new(f64::MAX, 1.0), huge, Arguments::NONE.rtol(0.0)).is_some());
}
