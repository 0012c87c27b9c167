//! Doctests keep working in a package on hwtest, also when `cargo test` gets hwtest's flags.

use crate::package::{Package, SUBCOMMAND};

const LIBRARY: &str =
    "//! ```\n//! assert!(std::env::var(\"BROKEN\").is_err());\n//! ```\n#[test] fn plain() {}";

/// Gives rustdoc an argument that is too long for Linux, so that cargo passes rustdoc's arguments
/// in a file.
fn lengthen_rustdocs_command(package: &Package, config: &str) {
    let flag = format!("--cfg={}", "x".repeat(140_000));
    package.write(".cargo/config.toml", &format!("{config}\nrustdocflags = ['{flag}']"));
}

#[test]
fn after_init_our_flags_pass_the_doctests_and_none_is_lost() {
    let package = Package::bare("documented", "2021", "", &[("src/lib.rs", LIBRARY)]);
    package.write(".cargo/config.toml", "# Kept.\n[build]\njobs = 2\n");
    package
        .shell(&format!("{SUBCOMMAND} init"))
        .passed()
        .says("On Windows the script filters nothing");
    package.shell(&format!("{SUBCOMMAND} init")).passed().says("nothing to change");
    let config = package.read(".cargo/config.toml");
    assert!(config.starts_with("# Kept.\n[build]\njobs = 2\nrustdoc = "), "{config}");

    let test = |words: &str| package.shell(&format!("BROKEN=1 cargo test {words}"));
    let left_out = "0 passed; 0 failed; 0 ignored; 0 measured; 1 filtered out";
    for words in [
        "--hw-classification GENERIC",
        "--hw-classification=cpu,cuda GENERIC --exact --tag 'not slow'",
    ] {
        assert_eq!(
            test(&format!("-- {words}")).passed().stdout.matches(left_out).count(),
            2,
            "{words}"
        );
    }
    package
        .shell("BROKEN=1 HWTEST_HW_CLASSIFICATION=GENERIC cargo test --doc")
        .passed()
        .says(left_out);
    test("-- --explain").passed().lacks("src/lib.rs - ");
    test("-- --hw-classification unclassified plain").passed().says("1 passed").says(left_out);
    for words in [
        "",
        "--hw-classification GENERIC UNCLASSIFIED",
        "--retries 1 --timeout=9s --bisect --format json --shuffle --report-dir 'a b'",
    ] {
        test(&format!("-- {words}")).failed().says("test src/lib.rs - (line 1) ... FAILED");
    }
    package.shell("cargo doc --no-deps").passed().says("Generated");
    package.shell(&format!("{SUBCOMMAND} run")).passed().says("2 passed");

    lengthen_rustdocs_command(&package, &config);
    test("--doc -- --hw-classification GENERIC").passed().says(left_out);
    package.shell("cargo test --doc -- --retries 1").passed().says("1 passed");
}

#[test]
fn init_keeps_a_rustdoc_that_the_user_has_chosen() {
    let config = "build.rustdoc = 'rustdoc'";
    let package = Package::bare(
        "own-rustdoc",
        "2021",
        "",
        &[("src/lib.rs", ""), (".cargo/config.toml", config)],
    );
    package
        .shell(&format!("{SUBCOMMAND} init"))
        .passed()
        .says("has its own `build.rustdoc`")
        .says("--tests");
    assert_eq!(package.read(".cargo/config.toml"), config);

    let package = Package::bare("own-rustdoc", "2021", "", &[("src/lib.rs", "")]);
    package.shell(&format!("{SUBCOMMAND} init --keep-rustdoc --dry-run")).passed().lacks(".cargo");
}

#[test]
fn a_workspace_run_has_the_doctests_that_cargo_passes_in_a_file() {
    let package = Package::bare("argfile", "2021", "", &[("src/lib.rs", LIBRARY)]);
    lengthen_rustdocs_command(&package, "[build]");
    package
        .shell(&format!("{SUBCOMMAND} run"))
        .passed()
        .says("subtest src/lib.rs - (line 1) ... ok");
    package.shell(&format!("BROKEN=1 {SUBCOMMAND} run")).failed().says("1 passed; 1 failed");
}

const MERGED: &str = r#"
//! ```
//! assert!(module_path!().contains("__doctest"), "not merged");
//! assert!(std::env::var("RUSTDOC_DOCTEST_BIN_PATH").is_err() && std::env::var("OURS").is_err());
//! ```
//! ```should_panic
//! assert!(std::env::var("BROKEN").is_ok());
//! ```
//! ```no_run
//! panic!();
//! ```
//! ```ignore
//! not_declared();
//! ```
//! ```
//! println!("said by a doctest");
//! std::process::exit(std::env::var("BROKEN").is_ok().into());
//! ```
"#;

#[test]
fn doctests_of_edition_2024_stay_merged_with_libtests_results_also_in_other_members() {
    let declaring = "//! ```\n//! #[hwtest::run_setup] fn an_example() { panic!() }\n//! ```";
    let files = [
        ("src/lib.rs", &*format!("{MERGED}{declaring}")),
        ("hwtest.toml", "env.OURS = '1'"),
        ("other/Cargo.toml", "[package]\nname = 'other'\nedition = '2024'"),
        ("other/src/lib.rs", MERGED),
    ];
    let package =
        Package::on_stand_in("merging", "2024", "[dependencies]\nother.path = 'other'", &files);
    let lines = |line: &str| {
        let run = package
            .shell(&format!("HWTEST_DENY=unclassified {line} 2>&1 | grep -v 'line 19' | sort"));
        let results = run.stdout.lines().filter(|it| it.starts_with("test ") && it.contains(" - "));
        let results = results.map(|it| it.replace("other/", ""));
        (Vec::from_iter(results), run.stdout.contains("said by a doctest"))
    };
    let ours = ["", "BROKEN=1"].map(|env| lines(&format!("{env} cargo test --doc")));
    package.shell("cargo test --doc").passed().says("5 passed; 0 failed; 1 ignored");
    package.shell("BROKEN=1 cargo test --doc").failed().says("3 passed; 2 failed").lacks("rerun:");

    let twins = "macro_rules! from { ($($t:ident)*) => { $(impl From<$t> for X {
        #[doc = concat!(\"```\\nassert_eq!(size_of::<\", stringify!($t), \">(), 1);\\n```\")]
        fn from(_: $t) -> X { X } })* } }
        pub struct X; from!(u8 u16);";
    package.write("src/lib.rs", twins);
    package.shell("cargo test --doc").failed().says("1 passed; 1 failed").says("(line 2) (2)");

    package.shell(&format!("{SUBCOMMAND} init")).passed();
    package.shell("cargo test --doc -p other").passed().says("4 passed");
    assert_eq!(
        ours,
        ["", "BROKEN=1"].map(|env| lines(&format!("{env} cargo test --doc -p other")))
    );
}
