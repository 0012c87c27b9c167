//! `cargo hwtest run` gives the same verdicts as `cargo test`, whatever arguments cargo gets.

use std::process::Command;

use support::{Run, Runnable, Sandbox, sys, wait_until};

use crate::package::{Package, SUBCOMMAND};

fn run(package: &Package, words: &str) -> Run {
    package.shell(&format!("{SUBCOMMAND} run {words}"))
}

/// The source of a function that panics if two tests call it at once.
const OCCUPY: &str = "fn occupy() {
    std::fs::create_dir(\"busy\").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(150));
    std::fs::remove_dir(\"busy\").unwrap();
}";

#[test]
fn libtests_tests_run_side_by_side_and_share_their_statics() {
    let source = format!(
        "use std::sync::*; {OCCUPY} static LOCK: Mutex<()> = Mutex::new(()); static MEET: Barrier = Barrier::new(2);
        #[test] fn locked_a() {{ let _held = LOCK.lock(); occupy() }}
        #[test] fn locked_b() {{ let _held = LOCK.lock(); occupy() }}
        #[test] fn meets_a() {{ MEET.wait(); println!(\"from a\") }}
        #[test] fn meets_b() {{ MEET.wait(); println!(\"from b\"); panic!() }}"
    );
    let package = Package::bare("statics", "2021", "", &[("tests/t.rs", &source)]);
    let results = run(&package, "-- --test-threads 2 --timeout 60s --format json --show-output")
        .failed()
        .results();
    let of = |name: &str, field: &str| {
        results[&format!("statics::t {name}")][field].as_str().unwrap_or_default()
    };
    assert_eq!(
        ["locked_a", "locked_b", "meets_a", "meets_b"].map(|it| of(it, "event")),
        ["ok", "ok", "ok", "failed"]
    );
    assert_eq!(of("meets_a", "stdout"), "from a\n");
    assert!(
        of("meets_b", "stdout").starts_with("from b\n")
            && !of("meets_b", "stdout").contains("failures:")
    );
    run(&package, "-- meets --test-threads 2 --nocapture")
        .failed()
        .says("from a\n")
        .lacks("test meets_a");
}

#[test]
fn a_crash_of_libtests_process_that_no_test_repeats_alone_fails_the_run() {
    let source = "use std::sync::atomic::{AtomicU8, Ordering::SeqCst}; static TESTS: AtomicU8 = AtomicU8::new(0);
        fn body() {
            if std::env::args().any(|word| word.starts_with(\"--logfile\")) {
                if TESTS.fetch_add(1, SeqCst) == 1 { std::process::abort() }
                loop { std::thread::park() }
            }
        }
        #[test] fn a() { body() } #[test] fn b() { body() } #[test] fn c() {}";
    let package = Package::bare("together", "2021", "", &[("tests/t.rs", source)]);
    run(&package, "-- --test-threads 2")
        .failed()
        .says("3 passed; 0 failed")
        .says("killed by SIGABRT (signal 6) while it ran a, b, and none did so alone");
}

#[test]
fn each_package_keeps_its_own_number_of_threads() {
    let serial = "fn main() { println!(\"cargo:rustc-env=RUST_TEST_THREADS=1\") }";
    let parallel = "static MEET: std::sync::Barrier = std::sync::Barrier::new(2);
        #[test] fn a() { MEET.wait(); } #[test] fn b() { MEET.wait(); }";
    let in_turn = format!("{OCCUPY} #[test] fn a() {{ occupy() }} #[test] fn b() {{ occupy() }}");
    let package = Package::on_stand_in(
        "threads",
        "2021",
        "",
        &[("build.rs", serial), ("tests/t.rs", &in_turn)],
    );
    package.write(
        "Cargo.toml",
        &package.read("Cargo.toml").replace("[workspace]", "[workspace]\nmembers = ['a', 'z']"),
    );
    for (member, source) in [("a", in_turn.as_str()), ("z", parallel)] {
        package.write(
            &format!("{member}/Cargo.toml"),
            &format!("package = {{name = '{member}', edition = '2021'}}"),
        );
        package.write(&format!("{member}/tests/t.rs"), source);
    }
    package.write("a/build.rs", serial);
    let line = format!("RUST_TEST_THREADS=4 {SUBCOMMAND} run --workspace -- --timeout 60s");
    package.shell(&line).passed().says("6 passed");
}

#[test]
fn cargos_arguments_and_paths_may_have_any_form() {
    let source = "#[test] fn is_run() { assert_eq!(std::env::var(\"RUNNER\").unwrap(), \"a b\") }";
    let runner = ("my tools/run it", "#!/bin/sh\nRUNNER=$1; export RUNNER; shift; exec \"$@\"\n");
    let package = Package::bare("spaces", "2021", "", &[("tests/t.rs", source), runner]);
    package.shell("chmod +x 'my tools/run it'").passed();
    let setting = "target.'cfg(unix)'.runner = ['my tools/run it', 'a b']";
    let run = |words: &str| run(&package, &format!("--target-dir 'a target' {words}"));
    run("-qj2").failed().says("NotPresent");
    run(&format!("--config \"{setting}\" --message-format short")).passed().says("1 passed");
    package.write(".cargo/more.toml", setting);
    run("--config .cargo/more.toml --message-format=json")
        .passed()
        .says("compiler-artifact")
        .says("1 passed");
    package.write(".cargo/config.toml", setting);
    run("--message-format human -q is_run").passed().says("1 passed");
}

#[test]
fn a_password_in_cargos_config_flag_is_neither_shown_nor_stored() {
    let package = Package::on_stand_in(
        "secretive",
        "2021",
        "",
        &[("tests/t.rs", "#[test] fn t() { panic!() }")],
    );
    let flags = r#"--config 'env.API_KEY="hunter2"' --config='env.DB="db://me:hunter2@host"' -- --report-dir out"#;
    for command in ["cargo test", &format!("{SUBCOMMAND} run")] {
        package
            .shell(&format!("{command} {flags}"))
            .failed()
            .says("db://me:***@host")
            .lacks("hunter2");
    }
    package
        .shell(&format!("cat out/*; {SUBCOMMAND} report out --format html"))
        .says("API_KEY")
        .lacks("hunter2");
}

#[test]
fn a_harness_of_its_own_is_started_once_and_never_by_explain() {
    let source =
        "fn main() { std::fs::create_dir(\"ran\").unwrap(); panic!(\"on its first run\") }";
    let package = Package::bare(
        "once",
        "2021",
        "[[test]]\nname = 'own'\nharness = false",
        &[("tests/own.rs", source)],
    );
    run(&package, "-- --explain").passed().says("once::own main");
    run(&package, "").failed().says("on its first run");
}

#[test]
fn a_signal_during_the_build_leaves_no_process_and_no_file() {
    let build = "fn main() {
        let mut child = std::process::Command::new(\"sleep\").arg(\"600\").spawn().unwrap();
        let folder = std::env::temp_dir();
        std::fs::write(folder.join(\"script.pid\"), std::process::id().to_string()).unwrap();
        std::fs::write(folder.join(\"child.pid\"), child.id().to_string()).unwrap();
        child.wait().unwrap();
    }";
    let (package, sandbox) = (
        Package::bare("stopped", "2021", "", &[("build.rs", build), ("src/lib.rs", "")]),
        Sandbox::default(),
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_subcommand"));
    command
        .args(["run", "--target-dir", "target"])
        .current_dir(&package.0)
        .env("TMPDIR", sandbox.path(""));
    let runner = command.start();
    wait_until(|| sandbox.pids().len() == 2);
    sys::kill(runner.id(), sys::SIGTERM);
    Run::of(runner).failed().says("interrupted by SIGTERM");
    wait_until(|| !sandbox.pids().into_iter().any(|pid| sandbox.has_process(pid)));
    assert_eq!(sandbox.list(""), ["child.pid", "root", "script.pid"]);
}
