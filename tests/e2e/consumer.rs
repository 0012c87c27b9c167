//! hwtest as a dependency: crates that cargo builds afresh, and mistakes that must not compile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Run, Runnable};

/// A package of its own, with a fresh lock file. All share one build directory.
struct Package(PathBuf);

impl Package {
    fn new(name: &str, edition: &str, manifest: &str, files: &[(&str, &str)]) -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("consumers").join(name);
        let _ = fs::remove_dir_all(&root);
        let harness = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("harness");
        // Only the crate and hwtest need optimising to show that the linker keeps every test.
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '{edition}'\n[workspace]\nresolver = '3'\n\
             [profile.dev]\ndebug = false\n[profile.release.package.'*']\nopt-level = 0\n\
             [profile.release.package.hwtest]\nopt-level = 1\n[profile.lto]\ninherits = 'release'\nlto = true\nopt-level = 1\n\
             [dev-dependencies]\nhwtest.path = {harness:?}\n{manifest}"
        );
        for (file, text) in files.iter().chain(&[("Cargo.toml", &*manifest)]) {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        Self(root)
    }

    fn shell(&self, line: &str) -> Run {
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir(&self.0)
            .env("CARGO_TARGET_DIR", self.0.with_file_name("target"));
        command.env("HWTEST_LOCK_DIR", self.0.join("locks")).env_remove("NEXTEST");
        // CI resolves the newest dependencies; elsewhere the tests need no network.
        command
            .envs(std::env::var_os("CI").is_none().then_some(("CARGO_NET_OFFLINE", "true")))
            .run()
    }
}

const STRICT: &str = r##"
#![no_std]
#![deny(warnings, missing_docs, unused_qualifications, unused_results)]
#![forbid(unsafe_code)]
//! Strict.

#[cfg(test)]
#[macro_use]
extern crate hwtest;
#[cfg(test)]
hwtest::main!();

#[cfg(test)]
#[hw(GENERIC)]
#[timeout("1m")]
mod tests {
    const EAGER: hwtest::Variant = variant!(eager("A=1"));
    defaults! { #[tags(all)] }

    #[probe]
    fn ready() -> bool { true }

    #[run_setup]
    fn start() {}

    #[test]
    fn plain() -> Result<(), u8> { assert_eq!(env!("CARGO_PKG_VERSION"), "0.0.0"); Ok(()) }

    #[variants(default, EAGER)]
    #[requires("ready")]
    #[types(T = [u8])]
    #[params(value = [1, 2])]
    fn value<T: Default>(value: u8) { if value == 2 { skip!("two") } }

    macro_rules! made { ($item:item $body:block) => { #[test] $item #[test] fn block() $body }; }
    made! { fn item() {} { assert!(core::hint::black_box(true)) } }
}
"##;

#[test]
fn a_strict_crate_builds_cleanly_and_has_the_same_tests_everywhere() {
    let builds =
        [("2018", "dev"), ("2021", "dev"), ("2024", "dev"), ("2024", "release"), ("2024", "lto")];
    for (edition, profile) in builds {
        let package =
            Package::new("strict", edition, "[lib]\nharness = false", &[("src/lib.rs", STRICT)]);
        let test = format!("cargo test --lib --profile {profile}");
        package.shell(&test).passed().lacks("warning").says("5 passed; 0 failed; 2 ignored");
        let names = [
            "block",
            "item",
            "plain",
            "value::u8::1::default",
            "value::u8::1::eager",
            "value::u8::2::default",
            "value::u8::2::eager",
        ];
        assert_eq!(
            package.shell(&format!("{test} -- --list")).listed(),
            names.map(|name| format!("tests::{name}"))
        );
    }
}

const PRELUDE: &str = "#[macro_use] extern crate hwtest; hwtest::main!();\n";

#[test]
fn a_forgotten_harness_line_is_a_compile_error() {
    let package = Package::new(
        "forgetful",
        "2024",
        "",
        &[("tests/ops.rs", &format!("{PRELUDE}#[test] fn t() {{}}"))],
    );
    package.shell("cargo test").failed().says("add `harness = false` to this target");
}

#[test]
fn under_cargo_the_rerun_command_is_cargos_with_its_features() {
    let manifest = "[features]\nfast = []\n[[test]]\nname = 'my-ops'\nharness = false";
    let source = format!(
        "{PRELUDE}#[test] fn fine() {{}} #[cfg(feature = \"fast\")] #[test] fn bad() {{ panic!() }}"
    );
    let package = Package::new(
        "failing",
        "2024",
        manifest,
        &[("tests/my-ops.rs", &source), ("hwtest.toml", "[env]\nFOUND = '1'")],
    );
    let rerun = "cargo test -p failing --test my-ops --features fast -- --exact bad";
    package
        .shell("cargo test --features fast")
        .failed()
        .says(&format!("environment: FOUND=1\nrerun: {rerun}\n"));
    package.shell(rerun).failed().says("0 passed; 1 failed");
}

#[test]
fn a_suite_that_is_wrong_as_a_whole_is_refused_before_any_test_runs() {
    let cases = [
        (
            "#[test] #[requires(\"gpu and rcom >= 7\")] fn t() {}",
            "tests/ops.rs:2:20: unknown fact `rcom`; did you mean `rocm`?\n    gpu and rcom >= 7\n            ^",
        ),
        ("#[test] #[depends_on(b)] fn a() {} #[test] #[depends_on(a)] fn b() {}", "in a cycle: "),
        (
            "#[test] #[depends_on(biuld)] fn a() {} #[test] fn build() {}",
            "ops.rs:2:22: `a` depends on `biuld`, which is not a test; did you mean `build`?",
        ),
        (
            "#[test] #[params(_s = [\"a b\", \"a/b\"])] fn t(_s: &str) {}",
            "two tests are named `t::a_b`",
        ),
    ];
    for (source, error) in cases {
        let manifest = "[[test]]\nname = 'ops'\nharness = false";
        let package = Package::new(
            "wrong",
            "2024",
            manifest,
            &[("tests/ops.rs", &format!("{PRELUDE}{source}"))],
        );
        package.shell("cargo test").failed().says(error).lacks("running ");
    }
}

#[test]
fn two_versions_of_hwtest_in_one_binary_do_not_link() {
    let manifest =
        "other = { package = 'hwtest', path = 'other' }\n[[test]]\nname = 'ops'\nharness = false";
    let other = format!(
        "[package]\nname = 'hwtest'\nversion = '9.0.0'\nedition = '2024'\n[lib]\npath = '{}'",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../harness/src/sys/single.rs")
    );
    let source = format!("{PRELUDE}extern crate other;");
    let files = [("tests/ops.rs", &*source), ("other/Cargo.toml", &other)];
    let package = Package::new("doubled", "2024", manifest, &files);
    package.shell("cargo test").failed().says("this_binary_has_two_versions_of_hwtest");
}

#[test]
fn init_moves_what_it_can_keeps_formatting_and_is_safe_to_repeat() {
    let files = [
        ("src/lib.rs", "// fn main() {}\r\n#[cfg(test)]\r\nmod tests { #[test] fn unit() {} }\r\n"),
        ("src/main.rs", "fn main() {}\n"),
        ("tests/my-ops.rs", "mod inner { #[test] fn nested() {} }"),
    ];
    let package = Package::new("moving", "2021", "# A comment.\n[features]\nfast   = []\n", &files);
    let read = || {
        ["Cargo.toml", "src/lib.rs", "tests/my-ops.rs"]
            .map(|file| fs::read_to_string(package.0.join(file)).unwrap())
    };
    let init = format!("'{}' init", env!("CARGO_BIN_EXE_subcommand"));
    let before = read();
    package.shell(&format!("{init} --dry-run")).passed().says("would move: test my-ops");
    assert_eq!(read(), before);

    package
        .shell(&init)
        .passed()
        .says("moved: lib moving")
        .says("not moved: bin moving: its `main`");
    let after = read();
    assert!(
        after.iter().zip(&before).all(|(after, before)| after.starts_with(before)),
        "{after:?}"
    );
    assert!(after[1].ends_with("\r\nhwtest::main!();\r\n"));
    package.shell(&init).passed().lacks("moved: lib");
    assert_eq!(read(), after);
    let listed =
        package.shell("cargo test --lib --test my-ops -- --list --hw-classification UNCLASSIFIED");
    assert_eq!(listed.listed(), ["tests::unit", "inner::nested"]);
}

#[test]
fn a_lost_test_is_a_warning_or_on_request_a_failure() {
    let source = format!(
        "{PRELUDE}#[::core::prelude::v1::test]\nfn lost() {{}}\n#[test] #[::core::prelude::v1::test] fn kept() {{}}"
    );
    let package = Package::new(
        "losing",
        "2024",
        "[[test]]\nname = 'ops'\nharness = false",
        &[("tests/ops.rs", &source)],
    );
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
fn our_dependencies_do_not_disturb_a_tests_type_inference() {
    let source = format!(
        "{PRELUDE}#[test] fn t() {{ assert_eq!(vec![0u8; 0], []); assert_eq!(3usize, [1usize, 2].iter().sum()); \
         assert_eq!(1.5f64, \"1.5\".parse().unwrap()); assert_eq!(true, true.into()); }}"
    );
    let manifest = "[[test]]\nname = 'ops'\nharness = false";
    let package = Package::new("inferring", "2024", manifest, &[("tests/ops.rs", &source)]);
    package.shell("cargo test").passed().says("1 passed");
}

#[test]
fn a_misused_attribute_is_an_error_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
