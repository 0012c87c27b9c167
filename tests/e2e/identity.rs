//! A result belongs to one test, of one target, of one build.

use support::Sandbox;

use crate::package::{Package, SUBCOMMAND};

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

#[test]
fn a_programs_pass_mends_no_failure_of_a_test_target_with_its_name() {
    let files = [
        ("src/bin/server.rs", "fn main() {} #[test] fn starts() {}"),
        ("tests/server.rs", "#[test] fn starts() { panic!() }"),
    ];
    let package = Package::on_stand_in("namesakes", "2021", "", &files);
    let report = |folder| package.shell(&format!("{SUBCOMMAND} report {folder}"));
    for (command, folder) in [("cargo test", "plain"), (&format!("{SUBCOMMAND} run"), "ours")] {
        package.shell(&format!("{command} --test server -- --report-dir {folder}")).failed();
        package
            .shell(&format!("{command} --bin server -- --report-dir {folder} --failed-in {folder}"))
            .passed();
        report(folder).exited(1).says("1 passed; 1 failed").says("namesakes::server/bin");
    }
}

#[test]
fn a_binary_that_is_built_again_during_a_run_is_refused() {
    let rebuilds = r#"#[test] fn a_rebuilds() {
        std::fs::copy("swapped.rs", "tests/t.rs").unwrap();
        assert!(std::process::Command::new(env!("CARGO")).args(["test", "--no-run"]).status().unwrap().success());
    }"#;
    let fine = "#[hwtest::isolated] fn fine() { std::fs::write(\"ran\", \"\").unwrap() }";
    let broken = "#[hwtest::isolated] fn broken() { panic!() }";
    let [first, second] =
        [[rebuilds, fine, broken], [rebuilds, broken, fine]].map(|it| it.join("\n"));
    let package = Package::on_stand_in(
        "swapped",
        "2021",
        "",
        &[("tests/t.rs", &first), ("swapped.rs", &second)],
    );
    package
        .shell(&format!("{SUBCOMMAND} run -- --test-threads 1 --skip fine"))
        .failed()
        .says("1 passed; 1 failed")
        .says("its binary was built again after the run had begun");
    assert!(!package.0.join("ran").exists());
}
