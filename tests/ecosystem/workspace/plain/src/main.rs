fn main() {
    print!("{}", plain::double(21));
}

#[test]
fn in_a_program() {
    assert_eq!(env!("CARGO_CRATE_NAME"), "plain");
}
