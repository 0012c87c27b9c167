#[macro_use]
extern crate hwtest;
hwtest::main!();

#[timeout("1s")]
#[tags(slow)]
fn no_test_attribute() {}
