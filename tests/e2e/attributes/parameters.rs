//! `#[params]` and `#[types]`: the instances that they make, and lists of values that fail.

use support::Sandbox;

const CASES_SUITE: &str = env!("CARGO_BIN_EXE_cases");
const SUITES_SUITE: &str = env!("CARGO_BIN_EXE_suites");

#[test]
fn an_instance_is_named_by_type_values_and_variant() {
    let sandbox = Sandbox::default();
    sandbox.run(CASES_SUITE, "params --format json --show-output").failed().has_results(&[
        ("params::named::u8::Fast::a_b_c::v", "ok", "1 Fast a b/c"),
        ("params::named::Vec_u8::Fast::a_b_c::v", "ok", "24 Fast a b/c"),
        ("params::some_missing::3.11", "ok", ""),
        ("params::some_missing::3.8", "ignored", "no Python 3.8"),
        ("params::empty", "ignored", "no values for `_value`"),
        ("params::unstable::same", "failed", "differ between planning and the worker"),
        ("params::unstable::unset", "failed", "here they are: same, changed"),
        ("params::unlistable", "failed", "cannot list"),
    ]);
    assert_eq!(
        sandbox.run(CASES_SUITE, "--list --tag 3.11").listed(),
        ["params::some_missing::3.11"]
    );
    assert_eq!(sandbox.run(CASES_SUITE, "--list --exact params::named::u8").listed().len(), 1);
}

#[test]
fn a_filter_does_not_hide_a_list_that_failed() {
    let sandbox = Sandbox::default();
    for words in ["--exact params::unlistable::1", "a_value sees_the_export", "--match ::a_value$"]
    {
        sandbox.run(CASES_SUITE, words).failed().says("test params::unlistable ... FAILED");
    }
    sandbox
        .run(CASES_SUITE, "sees_the_export")
        .passed()
        .says("cases of `params::unlistable` could not");
    sandbox.run(CASES_SUITE, "a_value --skip unlistable").passed();
}

#[test]
fn a_long_list_is_not_made_for_each_instance_and_no_value_is_used_twice() {
    let sandbox = Sandbox::default();
    sandbox.run(CASES_SUITE, "long_lists --test-threads 1").passed().says("300 passed");
    let used = sandbox.read("used");
    assert_eq!(std::collections::BTreeSet::from_iter(used.lines()).len(), 200);
    assert!(sandbox.read("lists").lines().count() < 10, "{}", sandbox.read("lists"));
}

#[test]
fn a_modules_types_and_values_reach_the_tests_that_take_them() {
    let sandbox = Sandbox::default();
    let expected = "both::String::1 both::String::2 both::u8::1 both::u8::2 inner::nearest::String::7 inner::nearest::u8::7 neither own::i64";
    assert_eq!(
        sandbox
            .run(SUITES_SUITE, "--list --hw-classification GENERIC")
            .listed()
            .join(" ")
            .replace("store::", ""),
        expected
    );
    sandbox.run(SUITES_SUITE, "store").passed().says("8 passed");
}
