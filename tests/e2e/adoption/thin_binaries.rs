//! Thin binaries, which leave the engine to `cargo-hwtest`: finding that program, and building
//! without the engine's dependencies.
//!
//! `--no-default-features` runs all the other end-to-end tests on thin binaries too.

use std::fs;
use std::os::unix::fs::symlink;

use support::{Runnable, Sandbox};

use crate::package::{CHECKOUT, Package, SUBCOMMAND};

const ENGINE: &str = env!("CARGO_BIN_EXE_subcommand");

const SOURCE: &str = r#"
    hwtest::main!();
    #[hwtest::probe] fn answer() -> u32 { 42 }
    #[hwtest::run_setup] fn asks() -> [(&'static str, hwtest::Fact); 1] { [("ANSWER", hwtest::fact("answer").unwrap())] }
    #[hwtest::test] fn sees() { assert_eq!(std::env::var("ANSWER").unwrap(), "42") }
    #[hwtest::env("PATH=/nowhere")]
    fn starts_itself() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        assert_eq!(child.env_clear().args(["--exact", "exits", "--ignored"]).status().unwrap().code(), Some(7));
    }
    #[hwtest::test] #[ignore] fn exits() { std::process::exit(7) }"#;

fn package(name: &str) -> Package {
    Package::thin(
        name,
        "2024",
        "[[test]]\nname = 'ops'\nharness = false",
        &[("tests/ops.rs", SOURCE)],
    )
}

#[test]
fn it_finds_its_engine_or_says_how_to_install_the_right_one() {
    let sandbox = Sandbox::default();
    sandbox.install(package("finding").binary("").to_str().unwrap(), "built/ops");
    let run = || {
        // A thin binary also looks for `HWTEST_ENGINE` in its ancestors. The shell, in which that
        // variable is empty, hides this test's own value.
        let mut command = sandbox.command("/bin/sh", "-c");
        command.arg("built/ops; exit $?").env("HWTEST_ENGINE", "");
        command.env("PATH", sandbox.path("on-path")).env("HOME", sandbox.path("home")).run()
    };
    let cli = fs::canonicalize(format!("{CHECKOUT}/harness/cli")).unwrap();
    let install = format!("cargo install --locked --path {}", cli.display());
    run()
        .failed()
        .says("there is no cargo-hwtest beside it or on PATH")
        .says(&install)
        .lacks("running");

    for directory in ["built", "on-path", "home/.cargo/bin"] {
        let place = sandbox.path(directory).join("cargo-hwtest");
        fs::create_dir_all(sandbox.path(directory)).and_then(|()| symlink(ENGINE, &place)).unwrap();
        run().passed().says("2 passed");
        fs::remove_file(place).unwrap();
    }

    // Two wrong engines: one of another version, and a program that succeeds but runs no test.
    for script in
        [format!("flag=$1; shift 2; exec '{ENGINE}' $flag 0.0.1+1 \"$@\""), "exit 0".into()]
    {
        sandbox.script("on-path/cargo-hwtest", &script);
        run().failed().says("on-path/cargo-hwtest does not answer as version").says(&install);
    }
}

#[test]
fn its_build_has_none_of_the_engines_dependencies() {
    let tree = package("lean").shell("cargo tree --edges normal,build,dev --prefix none");
    tree.passed().says("hwtest-runtime");
    ["clap", "regex", "toml", "json", "mimic", "engine"]
        .iter()
        .for_each(|name| _ = tree.lacks(name));
}

#[test]
fn init_makes_a_package_thin_from_libtest_or_from_the_default() {
    for first in ["--thin", ""] {
        let package =
            Package::bare("thinning", "2021", "", &[("tests/ops.rs", "#[test] fn t() {}")]);
        package
            .shell(&format!("{SUBCOMMAND} init {first}"))
            .passed()
            .says("1 test before, 1 after");
        package.shell(&format!("{SUBCOMMAND} init --thin")).passed();
        assert_eq!(package.read("Cargo.toml").matches(", default-features = false }").count(), 2);
        package.shell("cargo tree --edges dev,normal").passed().lacks("engine");
        package
            .shell("cargo test -- --hw-classification UNCLASSIFIED")
            .passed()
            .says("1 passed")
            .lacks("warning");
        package.shell(&format!("{SUBCOMMAND} init")).passed().says("nothing to change");
    }
}

#[test]
fn init_leaves_a_package_as_it_was_if_a_thin_build_lacks_what_it_uses() {
    let files = [("tests/ops.rs", "#[test] fn t() { hwtest::command(\"true\").run(); }")];
    let lines =
        format!("hwtest.path = '{CHECKOUT}/harness'\nhwtest-libtest.path = '{CHECKOUT}/libtest'");
    let package = Package::bare("commanding", "2024", &lines, &files);
    let before = package.read("Cargo.toml");
    package
        .shell(&format!("{SUBCOMMAND} init --thin"))
        .exited(2)
        .says("behind the `command` feature");
    assert_eq!(package.read("Cargo.toml"), before);
}
