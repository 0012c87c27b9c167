//! hwtest as a dependency: crates that cargo builds afresh, and mistakes that must not compile.

use crate::package::{CHECKOUT, Package};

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

    #[agree(ulps = 1, shape = [1])]
    fn agrees() -> u64 { assert_close!(1.0f64, 1.0, rtol = 0.1, "near"); hwtest::seed() }

    macro_rules! made { ($item:item $body:block) => { #[test] $item #[test] fn block() $body }; }
    made! { fn item() {} { assert!(core::hint::black_box(true)) } }
}
"##;

#[test]
fn a_strict_crate_builds_cleanly_and_has_the_same_tests_everywhere() {
    // Profiles of their own would each build the procedural macros again.
    let optimised = "--config profile.dev.package.strict.opt-level=3 --config profile.dev.package.hwtest-runtime.opt-level=1";
    let lto = format!("{optimised} --config profile.dev.lto=true");
    for (edition, flags) in
        [("2018", ""), ("2021", ""), ("2024", ""), ("2024", optimised), ("2024", &lto)]
    {
        // The optimiser and the linker could lose a test's registration, in which the engine has no part.
        let new = if flags.is_empty() { Package::new } else { Package::thin };
        let package = new("strict", edition, "[lib]\nharness = false", &[("src/lib.rs", STRICT)]);
        let test = format!("cargo test --lib {flags}");
        package.shell(&test).passed().lacks("warning").says("6 passed; 0 failed; 3 ignored");
        let names = [
            "agrees",
            "agrees::agreement",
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
    let run = package.shell("cargo test");
    run.failed()
        .says("add `harness = false` to this target")
        .says("add `hwtest-libtest`")
        .says("due to 1 previous error");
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
            "#[test] #[params(_s = [\"a b\", \"a b\"])] fn t(_s: &str) {}",
            "two tests are named `t::a_space_b`",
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
        concat!(env!("CARGO_MANIFEST_DIR"), "/../harness/runtime/src/sys/single.rs")
    );
    let source = format!("{PRELUDE}extern crate other;");
    let files = [("tests/ops.rs", &*source), ("other/Cargo.toml", &other)];
    let package = Package::new("doubled", "2024", manifest, &files);
    package.shell("cargo test").failed().says("this_binary_has_two_versions_of_hwtest");
}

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
    // As nextest lists the tests.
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

#[test]
fn hwtest_can_be_renamed() {
    let manifest = format!(
        "ht = {{ package = 'hwtest', path = '{CHECKOUT}/harness' }}\nhwtest-libtest.path = '{CHECKOUT}/libtest'\n\
         [[test]]\nname = 'own_main'\nharness = false"
    );
    let tests = "ht::defaults! { #[ht::tags(all)] } #[ht::probe] fn ready() -> bool { true }\n\
                 #[ht::requires(\"ready\")] #[ht::params(n = [1, 2])] fn t(n: u8) { if n == 2 { ht::skip!(\"two\") } }";
    let files =
        [("tests/listed.rs", tests), ("tests/own_main.rs", &format!("ht::main!(); {tests}"))];
    let run = Package::bare("renaming", "2024", &manifest, &files).shell("cargo test -- --tag all");
    assert_eq!(run.passed().stdout.matches("1 passed; 0 failed; 1 ignored").count(), 2, "{run}");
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
fn a_bad_tolerance_in_agree_does_not_compile() {
    let source = format!("{PRELUDE}#[agree(rtol = -1e-3)] fn t() -> f32 {{ 0.0 }}");
    let manifest = "[[test]]\nname = 'ops'\nharness = false";
    let run = Package::new("intolerant", "2024", manifest, &[("tests/ops.rs", &source)])
        .shell("cargo test");
    run.failed()
        .says("could not compile")
        .says("`rtol` must not be negative")
        .says("tests/ops.rs:2:1");
}

#[test]
fn a_misused_attribute_is_an_error_at_the_users_token() {
    for name in ["arguments", "devices", "environment", "numbers", "place", "signature"] {
        let source = std::fs::read_to_string(format!("{CHECKOUT}/tests/ui/{name}.rs")).unwrap();
        let manifest = format!("[[test]]\nname = 'ui'\npath = 'ui/{name}.rs'\nharness = false");
        let package =
            Package::new("misusing", "2024", &manifest, &[(&format!("ui/{name}.rs"), &source)]);
        let run = package.shell("cargo test --message-format json");
        let diagnostics = run.failed().stdout.lines().filter_map(|line| {
            let message =
                serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].take();
            message["rendered"]
                .as_str()
                .filter(|_| message["spans"][0].is_object())
                .map(str::to_owned)
        });
        let expected = expect_test::expect_file![format!("{CHECKOUT}/tests/ui/{name}.stderr")];
        expected.assert_eq(&format!("{}\n", String::from_iter(diagnostics).trim_end()));
    }
}
