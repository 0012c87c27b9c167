//! A test suite that other crates can run on their own devices, like those that cubecl and burn
//! export. It does not depend on hwtest.

/// Declares the tests. `$gpu` is an expression that gives a [`Gpu`](crate::Gpu).
#[macro_export]
macro_rules! conformance_tests {
    ($gpu:expr) => {
        #[test]
        fn adds() {
            assert_eq!($gpu.map("x + 2", &[1u32, 5]), [3, 7]);
        }

        #[test]
        fn counts_bits() {
            assert_eq!($gpu.map("countOneBits(x)", &[0u32, 7, u32::MAX]), [0, 3, 32]);
        }

        #[test]
        fn multiplies_u64() {
            assert_eq!($gpu.map("x * x", &[1u64 << 20]), [1 << 40]);
        }

        #[test]
        fn divides_by_zero() {
            assert_eq!($gpu.map("7u / x", &[0u32, 2]), [7, 3]);
        }

        #[test]
        fn tanh_saturates() {
            assert_eq!($gpu.map("tanh(x)", &[-100.0f32, 0.0, 100.0]), [-1.0, 0.0, 1.0]);
        }
    };
}
