#[macro_use]
extern crate hwtest;
hwtest::main!();

#[env("A")]
fn no_value() {}

#[env("A=1")]
#[env("B=1", "A=2")]
fn one_key_twice() {}

#[variants(default, eager)]
fn no_variables() {}

#[variants(eager("A=1"), eager("A=2"))]
fn one_name_twice() {}
