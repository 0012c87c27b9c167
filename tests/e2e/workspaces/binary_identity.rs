//! A result belongs to one cargo target and one build, even if another has the same name.

use crate::package::{Package, SUBCOMMAND};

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
