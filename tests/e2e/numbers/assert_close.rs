//! `assert_close!` outside hwtest's harness: under libtest, in a program, and on other crates'
//! types.

use crate::package::Package;

#[test]
fn a_thin_build_has_it_under_libtest_in_a_program_and_with_other_crates_types() {
    let library = r#"
        #[test]
        fn takes_all_forms() {
            let (boxed, shape) = (Box::<[f32]>::from([1.0, 2.0]), vec![2, 1]);
            hwtest::assert_close!(boxed, [1.0, 2.0], shape = shape, ulps = shape.len(),);
            hwtest::assert_close!(&&boxed[..1], 1.0, rtol = 1e-3f32, "{}", shape[0]);
            hwtest::assert_close!(1 + 1, 2);
            hwtest::assert_close!(half::f16::ONE, half::f16::from_f32(1.001));
            hwtest::assert_close!([num_complex::Complex32::I], [num_complex::Complex::new(1e-6, 1.0)]);
        }
        #[test]
        #[should_panic(expected = "`rtol` must not be negative, NaN or infinite")]
        fn refuses_a_negative_tolerance() { hwtest::assert_close!(1.0, 1.0, rtol = -1e-3) }
    "#;
    let example = "fn main() { hwtest::assert_close!([1.0, 2.0], [1.0, 2.5]); }";
    let manifest = "half = { version = '2', default-features = false }\nnum-complex = { version = '0.4', default-features = false }";
    let package = Package::thin(
        "closeness",
        "2021",
        manifest,
        &[
            ("src/lib.rs", library),
            ("examples/off.rs", example),
            ("examples/seeded.rs", "fn main() { hwtest::seed(); }"),
        ],
    );
    let features = "--features hwtest/half,hwtest/num-complex";
    package
        .shell(&format!("cargo test --lib {features}"))
        .passed()
        .lacks("warning")
        .says("2 passed");
    package
        .shell(&format!("cargo run --example off {features}"))
        .failed()
        .says("examples/off.rs:1:13")
        .says("[1]: 2.0 against 2.5");
    package
        .shell(&format!("cargo run --example seeded {features}"))
        .failed()
        .says("examples/seeded.rs:1:13")
        .says("is for a running test");
}
