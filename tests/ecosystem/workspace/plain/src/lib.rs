/// ```
/// assert_eq!(plain::double(2), 4);
/// assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "plain");
/// ```
///
/// ```
/// assert_eq!(plain::double(2), 5, "the doctest fails");
/// ```
///
/// ```ignore
/// never compiled
/// ```
///
/// ```compile_fail
/// plain::double("two");
/// ```
pub fn double(number: u32) -> u32 {
    number * 2
}

#[test]
fn passes() {
    assert_eq!(std::env::var("FROM_CARGO").unwrap(), "config");
    assert!(std::path::Path::new("tests/opaque.rs").exists());
}

#[test]
fn fails() {
    println!("what a libtest test prints");
    assert_eq!(double(2), 5);
}

#[test]
#[ignore]
fn is_ignored() {
    assert_eq!(double(0), 0);
}

#[test]
#[should_panic = "overflow"]
fn panics() {
    double(u32::MAX);
}
