//! A target with `harness = false` and `hwtest::main!()`.

#[macro_use]
extern crate hwtest;

use std::env::var;

hwtest::main!();

#[run_setup]
fn set_up() -> Vec<(&'static str, &'static str)> {
    vec![("FROM_SETUP", "ops")]
}

#[test]
#[hw(GENERIC)]
fn passes() {
    assert_eq!(var("FROM_SETUP").unwrap(), "ops");
    assert_eq!(var("FROM_HWTEST").unwrap(), "workspace");
}

#[test]
fn skips() {
    skip!("not today");
}
