//! The environment variables that `#[env]` and `#[variants]` give to a test.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_attributes");

#[test]
fn environments_merge_from_the_outside_in() {
    for isolation in ["worker", "process", "none"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.command(
            SUITE,
            &format!("environment --format json --show-output --isolation {isolation}"),
        );
        let run = command.env("C", "inherited").run();
        run.passed().has_results(&[
            ("environment::inherits", "ok", "[A=module B=module C=inherited]"),
            ("environment::overrides", "ok", "[A=x=y:z B=module]"),
            (
                "environment::varied::nearest_wins::only",
                "ok",
                "[A=module B=module C=inherited D=1]",
            ),
            ("environment::varied::variant_is_last::default", "ok", "[A=own B=module C=inherited]"),
            ("environment::varied::variant_is_last::eager", "ok", "[A=eager C=inherited]"),
        ]);
        assert_eq!(run.says(r#""passed": 5"#).stdout.matches("test_count").count(), 1);
        assert_eq!(sandbox.list(""), ["hwtest-locks", "root"]);
    }
}

#[test]
fn a_failure_shows_its_environment_and_a_command_that_reruns_just_it() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(SUITE, "fails made");
    run.failed().says("environment: A='it'\\''s 1'\n");
    let commands: Vec<_> =
        run.stdout.lines().filter_map(|line| line.strip_prefix("rerun: ")).collect();
    assert_eq!(commands.len(), 4);
    for command in commands {
        sandbox.command("sh", "-c").arg(command).run().failed().says("0 passed; 1 failed");
    }
}

#[test]
fn without_isolation_the_process_replaces_itself_once_for_all_environments() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_devices"), "grow errs --isolation none");
    // With `LD_DEBUG`, the dynamic loader logs each `exec` with its process id.
    let process = command.env("LD_DEBUG", "libs").start();
    let start = format!("{}:\ttransferring control", process.id());
    let run = support::Run::of(process);
    assert_eq!(run.passed().says("3 passed").stderr.matches(&start).count(), 2);
}
