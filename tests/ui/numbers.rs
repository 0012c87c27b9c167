#[macro_use]
extern crate hwtest;
hwtest::main!();

#[agree]
fn returns_nothing() {}

#[agree]
fn returns_text() -> String {
    String::new()
}

#[agree(tolerance = 1)]
fn unknown_argument() -> f32 {
    0.0
}

#[agree(4)]
fn bare_argument() -> f32 {
    0.0
}
