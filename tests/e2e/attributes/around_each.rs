//! `#[around_each]` hooks: how they nest, and what their panics and skips do to a verdict.

use support::Sandbox;

use crate::package::Package;

#[test]
fn hooks_nest_and_can_fail_a_test_but_never_make_it_pass() {
    Sandbox::default()
        .run(env!("CARGO_BIN_EXE_hooks"), "--format json --show-output")
        .failed()
        .has_results(&[
            ("early::crashes", "failed", "(signal 6) before the test began"),
            ("early::is_not_called", "failed", "the hook `moody` did not call the test"),
            ("early::panics", "failed", "the hook `moody` panicked before the test"),
            ("early::skips", "ignored", "no layers"),
            ("late::fails", "failed", "its own"),
            ("leaky::is_known", "failed", "the hook `check` panicked after the test: a leak"),
            ("leaky::is_not_excused", "failed", "the hook `check` panicked after the test: a leak"),
            ("leaky::skips", "failed", "a leak"),
            ("nested::fails", "failed", "])"),
            ("nested::panics", "ok", "])"),
            ("nested::passes::body", "ok", "(nested::passes::body [body])"),
            ("nested::skips", "ignored", "its reason"),
            ("nested_not::is_outside", "ok", "(nested_not::is_outside )"),
        ]);
}

#[test]
fn hooks_reach_built_in_tests_also_where_panics_abort() {
    let source = "#[test] fn outside() {}
        mod m {
            #[hwtest::around_each] fn check(test: impl FnOnce()) { test(); panic!(\"a leak\") }
            #[test] fn plain() {}
            #[test] #[should_panic] fn is_not_excused() {}
        }";
    let package = Package::on_stand_in("hooked", "2024", "", &[("tests/t.rs", source)]);
    for binary in [package.binary("--test t"), package.aborting_binary("t")] {
        Sandbox::default().run(binary, "--format json").failed().has_results(&[
            ("m::is_not_excused", "failed", "the hook `check` panicked"),
            ("m::plain", "failed", "the hook `check` panicked"),
            ("outside", "ok", ""),
        ]);
    }
}
