#[test]
fn runs_the_program() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_plain")).output().unwrap();
    assert_eq!(output.stdout, b"42");
}
