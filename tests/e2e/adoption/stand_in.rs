//! Packages that run on the stand-in, `hwtest-libtest`, which replaces rustc's `test` crate.

use support::Sandbox;

use crate::package::Package;

#[test]
fn every_kind_of_target_runs_on_hwtest_with_its_source_unchanged() {
    let test = "#[test] fn crashes() { std::process::abort() } #[test] fn passes() {}";
    let manifest = "[lib]\nproc-macro = true\n[[bin]]\nname = 'my-tool'\npath = 'tool.rs'\n[[example]]\nname = 'show'\ntest = true";
    let main = format!("fn main() {{}} {test}");
    let files = [
        ("src/lib.rs", &*format!("/// ```\n/// assert!(true);\n/// ```\nconst _: () = (); {test}")),
        ("tool.rs", &main),
        ("examples/show.rs", &main),
        ("tests/my-ops/main.rs", test),
        ("tests/empty.rs", "#![cfg(any())]"),
    ];
    let run =
        Package::on_stand_in("kinds", "2024", manifest, &files).shell("cargo test --no-fail-fast");
    assert_eq!(run.failed().stdout.matches("1 passed; 1 failed").count(), 4, "{run}");
    run.says("running 0 tests").says("test src/lib.rs - _ (line 1) ... ok");
    for target in ["--lib", "--bin my-tool", "--example show", "--test my-ops"] {
        run.says(&format!("rerun: cargo test -p kinds {target} -- --exact crashes"));
    }
}

const STRICT: &str = r##"
#![no_std]
#![deny(warnings, missing_docs, unused_qualifications, unused_results)]
#![forbid(unsafe_code)]
//! Strict.
#[cfg(test)]
extern crate hwtest;
#[cfg(test)]
#[::hwtest::hw(GENERIC)]
#[::hwtest::tags(inherited)]
mod tests {
    use hwtest::{hw, params, retries, tags, timeout, variants};

    #[test]
    fn built_in() -> Result<(), u8> { Ok(()) }

    #[test]
    #[should_panic(expected = "no")]
    #[ignore = "slow"]
    fn built_in_ignored() { panic!("no") }

    #[hw(CPU)]
    #[tags(a)]
    #[test]
    #[should_panic]
    fn above() { panic!() }

    #[test]
    #[variants(default, eager("A=1"))]
    #[timeout("1m")]
    fn below() {}

    #[retries(1)]
    fn alone() {}

    #[params(n = [1, 2])]
    #[test]
    fn values(n: u8) { assert!(n > 0) }

    macro_rules! made { ($name:ident) => { #[cfg_attr(test, test)] fn $name() {} }; }
    made!(r#match);
}
"##;

#[test]
fn our_attributes_stand_above_below_and_without_the_built_in_one() {
    for edition in ["2015", "2018", "2024"] {
        let package = Package::on_stand_in("strict_listed", edition, "", &[("src/lib.rs", STRICT)]);
        let run = package.shell("cargo test --lib -- --tag inherited --format json");
        run.passed().lacks("warning").has_results(&[
            ("tests::above", "ok", ""),
            ("tests::alone", "ok", ""),
            ("tests::below::default", "ok", ""),
            ("tests::below::eager", "ok", ""),
            ("tests::built_in", "ok", ""),
            ("tests::built_in_ignored", "ignored", "slow"),
            ("tests::r#match", "ok", ""),
            ("tests::values::1", "ok", ""),
            ("tests::values::2", "ok", ""),
        ]);
        assert_eq!(
            package.shell("cargo test --lib -- --list --hw-classification CPU").listed(),
            ["tests::above"]
        );
    }
}

#[test]
fn a_bare_binary_finds_its_package_and_a_copy_without_attributes_goes_by_its_file() {
    let test = r#"#[test] fn t() { println!("{:?}", std::env::var("FOUND")) }"#;
    let files = [("tests/ops.rs", test), ("hwtest.toml", "[env]\nFOUND = 'yes'")];
    let package = Package::on_stand_in("findable", "2024", "", &files);
    let (binary, sandbox) = (package.binary("--test ops"), Sandbox::default());
    let bare = format!(
        "env -i '{}' --nocapture --report-dir reports && cat reports/*.jsonl",
        binary.display()
    );
    package.shell(&bare).passed().says(r#"Ok("yes")"#).says(r#""binary":"findable::ops""#);

    let name = binary.file_name().unwrap().to_str().unwrap();
    sandbox.run(sandbox.install(binary.to_str().unwrap(), name), "--report-dir reports").passed();
    assert!(sandbox.list("reports")[0].starts_with(name), "{:?}", sandbox.list("reports"));
}

#[test]
fn a_copy_keeps_its_id_under_any_name_if_its_crate_has_an_attribute() {
    let tests = "#[cfg(test)] #[hwtest::hw(GENERIC)] fn t() {} #[test] fn known() { panic!() }";
    let files = [("src/lib.rs", tests), ("tests/my-ops.rs", tests)];
    let (package, sandbox) =
        (Package::on_stand_in("copy-me", "2024", "", &files), Sandbox::default());
    for (selector, id) in [("--lib", "copy-me"), ("--test my-ops", "copy-me::my-ops")] {
        let copy = sandbox.install(package.binary(selector).to_str().unwrap(), "renamed");
        let entry = format!("[[xfail]]\nbinary = '^{id}$'\nmatch = 'known'\nreason = 'known'");
        sandbox.write("rules.toml", entry);
        sandbox.run(copy, "--config rules.toml").passed().says("1 failed as expected");
    }
}

#[test]
fn a_bench_runs_once_and_should_panic_works_where_panics_abort() {
    let source = r#"#![feature(test)] extern crate test;
        #[bench] fn bench(b: &mut test::Bencher) { b.bytes = 1; b.iter(|| println!("an iteration {}", test::black_box(1))) }
        #[test] #[should_panic(expected = "meant")] fn expected() { panic!("meant") }
        #[test] fn fails() { panic!("unmeant") }
        #[test] fn skips() { hwtest::skip!("not here") }"#;
    let package = Package::on_stand_in("unstable", "2024", "", &[("tests/ops.rs", source)]);
    let (binary, sandbox) = (&package.aborting_binary("ops"), Sandbox::default());
    for isolation in ["worker", "none"] {
        sandbox
            .run(binary, &format!("--format json --show-output --isolation {isolation}"))
            .failed()
            .has_results(&[
                ("bench", "ok", "an iteration 1\n"),
                ("expected", "ok", ""),
                ("fails", "failed", "unmeant"),
                ("skips", "ignored", "not here"),
            ]);
    }
    sandbox.run(binary, "--list").says("bench: benchmark").says("3 tests, 1 benchmark\n");
    sandbox
        .run(binary, "--bench")
        .passed()
        .says("1 passed; 0 failed; 3 ignored")
        .says("measures nothing");
}

/// The source imitates the `main` that rustc has generated since September 2026.
#[test]
fn the_newer_entry_point_takes_statics_and_gives_the_exit_code() {
    let source = r#"extern crate test;
        static FAILS: test::TestDescAndFn = test::TestDescAndFn {
            desc: test::TestDesc {
                name: test::StaticTestName("fails"), ignore: false, ignore_message: None, source_file: "a.rs",
                start_line: 1, start_col: 1, end_line: 1, end_col: 2, compile_fail: false, no_run: false,
                should_panic: test::ShouldPanic::No, test_type: test::TestType::IntegrationTest,
            },
            testfn: test::StaticTestFn(|| test::assert_test_result(Err::<(), u8>(7))),
        };
        fn main() -> test::ExitCode { test::test_main_env_args(&[&FAILS]) }"#;
    let manifest = "[[test]]\nname = 'ops'\nharness = false";
    let package = Package::on_stand_in("newer", "2024", manifest, &[("tests/ops.rs", source)]);
    package.shell("cargo test").failed().says("Error: 7").says("0 passed; 1 failed");
}
