//! Finding lost tests: functions with the built-in test attribute, which rustc drops under
//! `harness = false`.

use crate::package::{PRELUDE, Package};

#[test]
fn a_lost_test_is_a_failure_unless_it_is_allowed() {
    let source = format!(
        "{PRELUDE}#[::core::prelude::v1::test]\nfn lost() {{}}\n#[test] #[::core::prelude::v1::test] fn kept() {{}}"
    );
    let package = Package::new(
        "losing",
        "2024",
        "[[test]]\nname = 'ops'\nharness = false",
        &[("tests/ops.rs", &source)],
    );
    for words in ["test", "test -- --ctest-export out", "--quiet test -- --exact lost"] {
        package.shell(&format!("cargo {words}")).failed().says("error: tests/ops.rs:3:");
    }
    // This is how nextest lists the tests.
    package.shell("NEXTEST=1 cargo test -- --list --ignored").failed().says("`lost` is lost");
    package.write("hwtest.toml", "allow-lost-tests = true");
    package
        .shell("cargo test")
        .passed()
        .says("warning: tests/ops.rs:3: the test `lost` is lost")
        .says("1 passed")
        .lacks("`kept`");
    package.shell("cargo test -- --deny lost").failed().says("error: tests/ops.rs:3:");
}

#[test]
fn lost_tests_are_found_under_the_builds_features_and_without_macro_use() {
    let source = "hwtest::main!();\n#[cfg(feature = \"fast\")] mod fast { #[test] fn plain() {} }";
    let manifest = "[features]\nfast = []\n[[test]]\nname = 'ops'\nharness = false";
    let package = Package::new("unshadowed", "2024", manifest, &[("tests/ops.rs", source)]);
    package.shell("cargo test -- --deny lost").passed();
    package
        .shell("cargo test --features fast -- --deny lost")
        .failed()
        .says("tests/ops.rs:2: the test `plain` is lost")
        .says("add `#[macro_use] extern crate hwtest;`");
}

#[test]
fn tests_are_lost_in_macros_that_are_called_and_in_no_data_file() {
    let lost = |name: &str| format!("#[::core::prelude::v1::test] fn {name}() {{}}");
    let source = format!(
        "{PRELUDE}macro_rules! inner {{ () => {{ {} }} }}\nmacro_rules! outer {{ () => {{ inner!(); }} }}\nouter!();\n\
         #[allow(unused)] macro_rules! unused {{ () => {{ {} }} }}\n\
         #[path = \"data/both.rs\"] mod both;\n\
         pub const DATA: [&str; 2] = [include_str!(\"data/sample.rs\"), include_str!(\"data/both.rs\")];",
        lost("generated"),
        lost("never_made"),
    );
    let files = [
        ("tests/ops.rs", &*source),
        ("tests/data/sample.rs", &lost("sample")),
        ("tests/data/both.rs", &lost("compiled")),
    ];
    let package =
        Package::new("generating", "2024", "[[test]]\nname = 'ops'\nharness = false", &files);
    let run = package.shell("cargo test -- --deny lost");
    run.failed().says("ops.rs:2: the test `generated` is lost").says("the test `compiled` is lost");
    run.says("add `hwtest-libtest`").lacks("never_made").lacks("sample");
}
