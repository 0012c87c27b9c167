#[macro_use]
extern crate hwtest;
hwtest::main!();

#[hw(GENERIC)]
struct NotAFunction;

#[test]
mod not_a_default {}

defaults! { #[ignore] }
