//! A misused attribute is an error that points at the user's code, at compile time or before any
//! test runs.

use crate::package::{CHECKOUT, PRELUDE, Package};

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
