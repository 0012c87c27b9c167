#[macro_use]
extern crate hwtest;
hwtest::main!();

#[gpu(from = "adapters")]
fn quoted() {}

#[xfail(strict = "no")]
fn not_a_bool() {}

#[env(prepend = "PATH=")]
fn no_entry() {}

#[around_each]
fn takes_no_test() {}
