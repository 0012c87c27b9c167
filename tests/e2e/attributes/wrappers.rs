//! `#[wrap]` and `--wrap`, which run a test's process under another program.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_processes");

#[test]
fn a_wrapper_has_one_test_and_its_exit_is_that_tests() {
    let sandbox = Sandbox::default();
    let words = "--exact checked::wrapped checked::clean --format json --show-output";
    sandbox
        .run(SUITE, words)
        .passed()
        .has_results(&[("checked::wrapped", "ok", "its own"), ("checked::clean", "ok", "")]);

    let wrapped = |command: &str| sandbox.command(SUITE, words).args(["--wrap", command]).run();
    wrapped(r#"sh -c '"$0"; echo a report; exit 9'"#).failed().says("--wrap").has_results(&[
        (
            "checked::wrapped",
            "failed",
            "unset\na report\nnote: the test's process exited with code 9",
        ),
        ("checked::clean", "failed", "a report"),
    ]);
    wrapped("true").failed().says("exited with code 0 while it started");
    wrapped("no-such-tool").failed().says("no-such-tool: No such file");
    wrapped("'open").failed().says("with its quotes closed");
}
