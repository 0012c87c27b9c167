//! `assert_close!` and `seed`: the public API for numerical tests.

/// Asserts that two [numbers](crate::Number) are close, or two slices, arrays or vectors of them.
///
/// Two numbers are close if `|got - want| <= atol + rtol * |want|`. By default integers must be
/// equal, and floats have PyTorch's tolerances:
///
/// | Type | `rtol` | `atol` |
/// |---|---|---|
/// | `f16` | 1e-3 | 1e-5 |
/// | `bf16` | 1.6e-2 | 1e-5 |
/// | `f32` | 1.3e-6 | 1e-5 |
/// | `f64` | 1e-7 | 1e-7 |
///
/// | Argument | Meaning |
/// |---|---|
/// | `rtol = 1e-3`, `atol = 1e-5` | Overrides the default relative or absolute tolerance |
/// | `ulps = 4` | Also accepts numbers up to this many ulps (units in the last place) apart. `rtol` and `atol` then default to zero |
/// | `equal_nan = true` | A NaN is close to a NaN. An infinity is always close only to itself |
/// | `shape = [2, 64]` | The failure message shows indices into this shape, in row-major order |
///
/// The rule is evaluated in `f64`. A complex number has the defaults of its parts.
///
/// A custom message may follow the arguments, as in `assert_eq!`. The macro also works outside a
/// test.
///
/// ```
/// use hwtest::assert_close;
///
/// assert_close!(0.1 + 0.2, 0.3);
/// assert_close!(vec![1.0f32, 2.001], [1.0, 2.0], rtol = 1e-3, shape = [1, 2], "in step {}", 3);
/// ```
///
/// # Panics
///
/// Panics if two numbers are not close, if the lengths differ, if a tolerance is negative, NaN or
/// infinite, or if `shape` does not match the number of values.
#[macro_export]
macro_rules! assert_close {
    ($got:expr, $want:expr $(, $key:ident = $value:expr)* $(,)?) => {
        $crate::assert_close!(@call $got, $want, $crate::__hwtest_arguments!($($key = $value),*), ::core::option::Option::None)
    };
    ($got:expr, $want:expr, $($key:ident = $value:expr,)* $format:literal $($rest:tt)*) => {
        $crate::assert_close!(
            @call $got,
            $want,
            $crate::__hwtest_arguments!($($key = $value),*),
            ::core::option::Option::Some(::core::format_args!($format $($rest)*))
        )
    };
    (@call $got:expr, $want:expr, $arguments:expr, $remark:expr) => {{
        use $crate::__private::Numbers as _;
        $crate::__private::assert_close($got.hwtest_numbers(), $want.hwtest_numbers(), $arguments, $remark);
    }};
}

/// Builds an `Arguments` value from the `key = value` arguments of `assert_close!` or `#[agree]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_arguments {
    (@add $all:expr;) => { $all };
    (@add $all:expr; rtol = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__hwtest_arguments!(@add $all.rtol($value as f64); $($($rest)*)?)
    };
    (@add $all:expr; atol = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__hwtest_arguments!(@add $all.atol($value as f64); $($($rest)*)?)
    };
    (@add $all:expr; ulps = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__hwtest_arguments!(@add $all.ulps($value as f64); $($($rest)*)?)
    };
    (@add $all:expr; equal_nan = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__hwtest_arguments!(@add $all.equal_nan($value); $($($rest)*)?)
    };
    (@add $all:expr; shape = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__hwtest_arguments!(@add $all.shape(&$value); $($($rest)*)?)
    };
    (@add $($unknown:tt)*) => {
        ::core::compile_error!("expected `rtol`, `atol`, `ulps`, `equal_nan` or `shape`, each with `=` and its value")
    };
    ($($arguments:tt)*) => {
        $crate::__hwtest_arguments!(@add $crate::__private::Arguments::NONE; $($arguments)*)
    };
}

/// Returns a seed for the running test's random inputs.
///
/// The seed is derived from `--seed` (0 by default) and the test's name. Instances that differ only
/// in variant, device or number of ranks get the same seed, and so do all MPI ranks. A failure
/// prints the seed, and its rerun command reproduces it.
///
/// Call this in each test. Do not cache the seed in a `static`, because it differs between tests.
///
/// A given `--seed` and name give the same seed on every machine and in every release. Under
/// nextest, `--seed random` is derived from nextest's run id. `--rerun-failed` and `--failed-in`
/// give each test, and its dependencies, the seed with which it failed; a pass with another seed
/// does not clear that failure.
///
/// ```
/// #[hwtest::test]
/// fn sorts() {
///     let mut keys = [1, 2, 3].map(|n: u64| hwtest::seed().wrapping_mul(n));
///     keys.sort();
///     assert!(keys.is_sorted());
/// }
/// ```
///
/// # Panics
///
/// Panics if no test is running, as in a `#[run_setup]` function or a `#[params]` expression.
#[track_caller]
pub fn seed() -> u64 {
    hwtest_runtime::worker::numbers::seed().expect(
        "`hwtest::seed()` is for a running test, and not for a set-up or a list of parameters",
    )
}
