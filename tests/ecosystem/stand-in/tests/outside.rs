//! Outside a `#[cfg(test)]` module, clippy allows `unwrap` only in what it knows to be a test.

#[hwtest::hw(GENERIC)]
fn unwraps() {
    std::env::current_dir().unwrap();
}

#[test]
fn unwraps_too() {
    std::env::current_dir().unwrap();
}
