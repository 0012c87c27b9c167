//! `hwtest::example`, which finds a built example program for a test to run.

use support::Sandbox;

const SUITE: &str = env!("CARGO_BIN_EXE_suites");

#[test]
fn an_example_is_found_from_the_tests_binary() {
    let sandbox = Sandbox::default();
    sandbox.install("/bin/echo", "target/debug/examples/my-demo");
    sandbox
        .run(sandbox.install(SUITE, "target/debug/deps/suites"), "--ignored")
        .passed()
        .says("1 passed");
    sandbox
        .run(sandbox.install(SUITE, "target/release/deps/suites"), "--ignored")
        .failed()
        .says("cargo build --release --example my-demo");
}
