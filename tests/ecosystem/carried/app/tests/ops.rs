//! Tests that need what an archive must carry: a shared library, programs, data files and cargo's
//! environment variables.

use std::env::var;
use std::fs::read_to_string;
use std::path::Path;
use std::process::Command;

#[test]
fn calls_the_build_scripts_library() {
    assert_eq!(app::answer(), 42);
}

#[test]
fn runs_the_program_and_the_example() {
    let printed = |program| Command::new(program).output().unwrap().stdout;
    assert_eq!(printed(hwtest::program("app")), b"42");
    assert_eq!(printed(hwtest::example("show")), b"example 42");
}

#[test]
fn reads_data() {
    assert_eq!(read_to_string("data/input.txt").unwrap(), "shallow\n");
    let deep = Path::new(&var("CARGO_MANIFEST_DIR").unwrap()).join("data/deep/with space.txt");
    assert_eq!(read_to_string(deep).unwrap(), "deep\n");
    assert_eq!(read_to_string(var("TABLE").unwrap()).unwrap(), "table\n");
}

#[test]
fn has_cargos_variables() {
    let values = ["CARGO_PKG_VERSION", "FROM_CARGO", "FORCED"].map(|name| var(name).unwrap());
    assert_eq!(values, ["1.2.3", "config", "config"]);
}

#[test]
fn is_known_to_fail() {
    panic!("as the included file says");
}

#[test]
fn fails() {
    panic!("on any machine");
}

#[hwtest::gpu]
fn needs_a_gpu() {
    assert_eq!(hwtest::devices().len(), 1);
}
