//! How tests are named: raw identifiers, duplicate names, and symbols in parameter values.

use support::Sandbox;

use crate::package::Package;

#[test]
fn raw_names_are_spelled_as_in_their_edition_and_keep_their_attributes() {
    let source = "#[hwtest::gpu] fn r#gen() { panic!() } #[hwtest::gpu] fn r#plain() { panic!() }
        #[hwtest::depends_on(r#gen)] fn r#try() { panic!() }
        mod m { #[hwtest::gpu] mod r#gen { #[test] fn x() { panic!() } } }";
    for (edition, name) in [("2021", "gen"), ("2024", "r#gen")] {
        let package = Package::on_stand_in("raw-names", edition, "", &[("tests/t.rs", source)]);
        Sandbox::default().run(package.binary("--test t"), "--format json").passed().has_results(
            &[
                (name, "ignored", "needs a GPU"),
                ("plain", "ignored", "needs a GPU"),
                ("r#try", "ignored", "which was skipped"),
                (&format!("m::{name}::x"), "ignored", "needs a GPU"),
            ],
        );
    }
}

#[test]
fn two_tests_of_one_name_on_one_line_are_an_error() {
    let source = "#[test] fn a() { panic!() } pub fn outer() { #[hwtest::hw(GENERIC)] fn a() {} }";
    let package = Package::on_stand_in("one-line", "2021", "", &[("tests/t.rs", source)]);
    package.shell("cargo test --test t").failed().says("two tests are named `a`");
}

const SUITE: &str = env!("CARGO_BIN_EXE_processes");

#[test]
fn values_and_types_that_differ_only_in_symbols_are_spelled_out() {
    let names = ["a_b", "a_slash_b", "a_space_b", "empty", "plus", "star", "x_y"];
    let mut expected =
        Vec::from_iter(["__"].iter().chain(&names).map(|name| format!("symbols::ref_u8::{name}")));
    expected.sort();
    assert_eq!(Sandbox::default().run(SUITE, "--list --exact symbols::ref_u8").listed(), expected);
}
