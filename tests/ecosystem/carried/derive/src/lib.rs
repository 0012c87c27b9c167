//! The tests of a procedural macro need the toolchain's dynamic standard library.

#[test]
fn starts() {
    assert!(!proc_macro::is_available());
}
