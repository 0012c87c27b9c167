//! `cargo hwtest init`, which moves a package to hwtest and checks that no test is lost.

use crate::package::{CHECKOUT, Package};

const INIT: &str = concat!("'", env!("CARGO_BIN_EXE_subcommand"), "' init");

#[test]
fn it_adds_two_lines_keeps_formatting_and_is_safe_to_repeat() {
    let files = [
        ("src/lib.rs", "#[test] fn unit() {}"),
        ("src/main.rs", "fn main() {} #[test] fn in_the_program() {}"),
        ("tests/my-ops.rs", "mod inner { #[test] fn nested() {} }"),
        ("tests/gated.rs", "#[test] fn fast() {}"),
    ];
    let tail = "\n# A comment.\n[features]\nfast   = []\n[[test]]\nname = 'gated'\nrequired-features = ['fast']\n";
    let package = Package::bare("moving", "2021", tail, &files);
    let before = format!("\u{feff}{}", package.read("Cargo.toml").replace('\n', "\r\n"));
    package.write("Cargo.toml", &before);

    package
        .shell(&format!("{INIT} --check"))
        .exited(1)
        .says("not on hwtest: lib moving")
        .says("0 of 4");
    package.shell(&format!("{INIT} --dry-run")).passed().says("would move: test my-ops");
    assert!(package.read("Cargo.toml") == before && !package.0.join("Cargo.lock").exists());

    let run = package.shell(&format!("cd src && {INIT}"));
    run.passed()
        .says("moved: bin moving of moving (1 test)")
        .says("gated of moving (not compared")
        .says("3 tests before, 3 after");
    let after = package.read("Cargo.toml");
    let (added, kept): (Vec<_>, Vec<_>) =
        after.split_inclusive('\n').partition(|line| line.starts_with("hwtest"));
    assert!(kept.concat() == before && added.len() == 2, "{after}");
    assert!(files.iter().all(|(file, text)| package.read(file) == *text));

    package.shell(INIT).passed().says("nothing to change");
    package.shell(&format!("{INIT} --check")).passed().says("4 of 4");
    let listed = package.shell("cargo test --tests -- --list --hw-classification UNCLASSIFIED");
    assert_eq!(listed.listed(), ["unit", "in_the_program", "inner::nested"]);
}

#[test]
fn a_workspace_moves_as_a_whole_and_a_relative_path_stays_relative() {
    let member = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let files = [
        (
            "Cargo.toml",
            "[workspace]\nmembers = ['a', 'deep/b']\nresolver = '3'\n[profile.dev]\ndebug = false",
        ),
        ("a/Cargo.toml", &(member("member_a") + "[[test]]\nname = 'own'\nharness = false\n")),
        ("a/src/lib.rs", "#[test] fn a() {}"),
        ("a/tests/own.rs", "fn main() { panic!() }"),
        ("deep/b/Cargo.toml", &member("member_b")),
        ("deep/b/src/lib.rs", "#[test] fn b() {}"),
    ];
    let package = Package::bare("members", "2024", "", &files);
    package.shell(INIT).exited(2).says("add `--workspace`");
    let run = package
        .shell(&format!(r#"{INIT} --workspace --path "$(realpath --relative-to=. '{CHECKOUT}')""#));
    run.passed().says("not moved: test own of member_a").says("2 tests before, 2 after");
    assert!(package.read("deep/b/Cargo.toml").contains(r#"hwtest-libtest = { path = "../../../"#));
    package.shell(&format!("{INIT} --workspace --check")).exited(1).says("2 of 3");
}

#[test]
fn the_files_are_put_back_if_the_tests_differ_or_do_not_build() {
    let watchful = r#"fn main() {
        println!("cargo::rustc-check-cfg=cfg(moved)");
        if std::fs::read_to_string("Cargo.toml").unwrap().contains("hwtest-libtest") { println!("cargo::rustc-cfg=moved") }
    }"#;
    for (source, error) in [
        (
            "#[test] fn a() {} #[cfg(not(moved))] #[test] fn b() {}",
            "has 2 tests before and 1 after; they differ in b",
        ),
        (
            "#[cfg(moved)] compile_error!(\"broken\");",
            "cannot list the tests of lib restored on hwtest",
        ),
    ] {
        let package = Package::bare(
            "restored",
            "2024",
            "",
            &[("build.rs", watchful), ("src/lib.rs", source)],
        );
        let before = package.read("Cargo.toml");
        package.shell(INIT).exited(2).says(error).says("The files are as they were");
        assert!(package.read("Cargo.toml") == before && !package.0.join("Cargo.lock").exists());
    }
}

#[test]
fn serial_tests_line_changes_and_its_locks_then_hold_between_workers() {
    let source = r#"
        use serial_test::{parallel, serial};
        use std::{fs, thread::sleep, time::Duration};
        fn write() { fs::create_dir("writing").unwrap(); sleep(Duration::from_millis(100)); fs::remove_dir("writing").unwrap() }
        fn read(me: &str, other: &str) {
            fs::write(me, "").unwrap();
            for _ in 0..6000 {
                assert!(!fs::exists("writing").unwrap());
                if fs::exists(other).unwrap() { return }
                sleep(Duration::from_millis(10));
            }
            panic!("the readers did not run together");
        }
        #[test] #[serial] fn a() { write() }
        #[serial] #[test] fn b() { write() }
        #[serial] mod c { #[test] fn t() { super::write() } }
        #[test] #[parallel] fn d() { read("d", "e") }
        #[test] #[parallel] fn e() { read("e", "d") }
        #[test] #[serial(x, y)] fn keyed() {}"#;
    let line = "serial_test = { version = '3', default-features = false } # kept\n";
    let package = Package::bare("serialised", "2024", line, &[("tests/ops.rs", source)]);
    package.shell(INIT).passed().says("6 tests before, 6 after");
    assert!(package.read("Cargo.toml").contains("default-features = false } # kept\n"));
    package.shell("cargo test -- --test-threads 5").passed().says("6 passed").lacks("warning");
    let explained = package.shell("cargo test -- --explain");
    explained.says("d [UNCLASSIFIED]: shares the lock `serial`").says("holds the lock `serial y`");

    let for_unix = format!("[target.'cfg( unix )'.dev-dependencies]\n{line}");
    let package = Package::bare("serialised", "2024", &for_unix, &[("tests/ops.rs", source)]);
    package.shell(INIT).passed().lacks("serial_test's locks");
    package.shell("cargo test -- --test-threads 5").passed().says("6 passed").lacks("warning");

    let renamed = line.replace("serial_test = {", "other = { package = 'serial_test',");
    let package =
        Package::bare("serialised", "2024", &renamed, &[("tests/ops.rs", "#[test] fn a() {}")]);
    package.shell(INIT).passed().says("note: serial_test's locks do not hold");
    package
        .shell("cargo test -- --test-threads 2")
        .passed()
        .says("locks do not hold between workers");

    let unmoved = Package::on_stand_in("serialised", "2024", line, &[("tests/ops.rs", source)]);
    unmoved
        .shell("cargo test -- keyed --test-threads 2")
        .passed()
        .says("locks do not hold between workers");
}

#[test]
fn it_shows_its_progress_and_takes_the_old_spelling_of_dev_dependencies() {
    let package =
        Package::bare("underscored", "2021", "", &[("tests/ops.rs", "#[test] fn t() {}")]);
    package.write(
        "Cargo.toml",
        &package.read("Cargo.toml").replace("dev-dependencies", "dev_dependencies"),
    );
    let run = package.shell(INIT);
    run.passed().says("[1/1] building test ops of underscored").says("Compiling underscored");
    assert!(package.read("Cargo.toml").contains("[dev_dependencies]\nhwtest = "));
    package.shell("cargo test -- --hw-classification UNCLASSIFIED").passed().says("1 passed");
}

#[test]
fn features_are_spelled_as_for_cargo_and_an_unknown_one_is_refused() {
    let gated = |name| format!("#[test] #[cfg(feature = \"{name}\")] fn {name}() {{}}");
    let source = ["a", "b", "c"].map(gated).concat();
    let features = "[features]\na = []\nb = []\nc = []\n";
    let package = Package::bare("featured", "2024", features, &[("tests/ops.rs", &source)]);
    let before = package.read("Cargo.toml");
    package.shell(&format!("{INIT} --features a,typo")).exited(2).says("the feature `typo`");
    assert_eq!(package.read("Cargo.toml"), before);
    package
        .shell(&format!("{INIT} -F 'a b' -F featured/c"))
        .passed()
        .says("3 tests before, 3 after");
    assert!(package.read("Cargo.toml").contains(r#"hwtest = { path = "../"#));
}
