//! Close numbers, and seeds.

/// Asserts that two [numbers](crate::Number) are close, or two slices, arrays or vectors of them.
///
/// A pair is close if `|got - want| <= atol + rtol * |want|`. The defaults are PyTorch's, and integers must be equal:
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
/// | `rtol = 1e-3`, `atol = 1e-5` | Replaces that default |
/// | `ulps = 4` | A pair is also close within so many steps of its type, and both defaults are zero |
/// | `equal_nan = true` | A NaN is close to a NaN. An infinity is always close only to itself |
/// | `shape = [2, 64]` | A failure shows indices in this shape, whose last axis varies fastest |
///
/// A message may follow, as in `assert_eq!`. It also works outside a test.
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
/// If a pair is not close or the lengths differ; also for a negative tolerance, and a shape that does not fit.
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

/// The arguments of `assert_close!` and `#[agree]`, as a value.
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

/// A number for the running test to seed its random inputs with.
///
/// It follows from `--seed`, which is 0 by default, and from the test's name. Instances that differ only in variant,
/// device or ranks get the same, and so do all ranks. A failure shows it, and its rerun command brings it back.
/// Each test must ask for its own, so do not keep it in a `static`.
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
/// Outside a test, as in a `#[run_setup]` or a list of parameters.
#[track_caller]
pub fn seed() -> u64 {
    hwtest_runtime::worker::numbers::seed().expect(
        "`hwtest::seed()` is for a running test, and not for a set-up or a list of parameters",
    )
}
