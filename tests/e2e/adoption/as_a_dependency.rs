//! hwtest as a dependency of crates that cargo builds from scratch: strict lints, every edition,
//! renaming, and mistakes in the manifest.

use crate::package::{CHECKOUT, PRELUDE, Package};

/// A `no_std` library with strict lints, which the macros' output must not trigger.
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
    // Override the dev profile, since another profile would build the procedural macros again.
    let optimised = "--config profile.dev.package.strict.opt-level=3 --config profile.dev.package.hwtest-runtime.opt-level=1";
    let lto = format!("{optimised} --config profile.dev.lto=true");
    for (edition, flags) in
        [("2018", ""), ("2021", ""), ("2024", ""), ("2024", optimised), ("2024", &lto)]
    {
        // The optimiser or the linker could drop a test's registration. That does not involve the
        // engine, so a thin build is enough.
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
