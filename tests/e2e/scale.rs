//! `hwtest.toml`, retries and shards.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

const CONFIG: &str = r#"
timeout = "200ms"
[env]
TROUBLE = "hang"
[tiers.quick]
include = ["^store::(large|put::2.)"]
exclude-tags = ["slow"]
add-tags = ["smoke"]
[[quarantine]]
match = "crashes"
reason = "a segfault"
[[quarantine]]
match = "odd"
when = "gpu"
reason = "only with a GPU"
"#;

#[test]
fn a_copied_binary_obeys_its_config_however_that_was_saved() {
    for text in [CONFIG.to_owned(), format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"))] {
        let sandbox = Sandbox::default();
        let binary = sandbox.install(SUITE, "copy");
        sandbox.write("c.toml", text);
        let run = |words| sandbox.run(&binary, &format!("--config c.toml {words}"));
        assert_eq!(run("--list --tier quick").listed().len(), 10);
        assert_eq!(run("--list --tag smoke").listed().len(), 10);
        run("--tier quik").failed().says("no tier `quik` in c.toml; did you mean `quick`?");
        run("crashes --deny skipped").passed().says("ignored, quarantined: a segfault");
        run("crashes --include-ignored --timeout 60s").failed().says("SIGSEGV");
        run("odd").failed();
        run("hangs").failed().says("timed out after 200ms");
    }
}

#[test]
fn a_retry_has_a_fresh_process_and_a_later_pass_is_flaky() {
    let flaky = |words: &str| {
        let sandbox = Sandbox::default();
        (
            sandbox.command(SUITE, &format!("flaky put {words}")).env("TROUBLE", "1").run(),
            sandbox.read("attempts"),
        )
    };
    let (run, attempts) = flaky("--retries 5");
    run.passed().says("ok (flaky: attempt 3)").says("1 flaky (passed on a retry): trouble::flaky");
    assert_eq!(attempts.lines().collect::<std::collections::BTreeSet<_>>().len(), 3);
    flaky("--retries 1").0.failed().says("[attempt 2]").says("30 passed; 1 failed");
    flaky("--retries 2 --deny flaky").0.failed().says("1 flaky test: trouble::flaky");
}

#[test]
fn without_workers_a_retry_is_not_lost_to_a_change_of_environment() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    let words = "flaky matmul --isolation none --retries 2 --machine m.json";
    sandbox
        .command(SUITE, words)
        .env("TROUBLE", "1")
        .run()
        .passed()
        .says("3 passed")
        .says("flaky: attempt 3");
}

#[test]
fn repeat_runs_each_test_until_it_fails() {
    let sandbox = Sandbox::default();
    sandbox.run(SUITE, "flaky --repeat 2").passed().says("1 passed");
    assert_eq!(sandbox.read("attempts").lines().count(), 2);
    sandbox
        .command(SUITE, "flaky --repeat 9")
        .env("TROUBLE", "1")
        .run()
        .failed()
        .says("failed on run 2 of 9");
}

#[test]
fn rerun_failed_runs_what_has_not_passed_since() {
    let sandbox = Sandbox::default();
    let binary = sandbox.install(SUITE, "copy");
    sandbox.command(&binary, "--skip odd").env("TROUBLE", "1").run().failed();
    assert_eq!(
        sandbox.run(&binary, "--list --rerun-failed").listed(),
        ["trouble::crashes", "trouble::flaky"]
    );
    sandbox.run(&binary, "crashes").passed();
    sandbox.run(&binary, "--rerun-failed").passed().says("1 passed");
    sandbox.run(&binary, "--rerun-failed").passed().says("running 0 tests");
}

#[test]
fn every_instance_is_in_one_shard_whatever_the_machine() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    sandbox.write("t.json", r#"{"version": 1, "binaries": {"hwtest-tests::scale": {"store::put::3": 9, "gpu::four": 1}}}"#);
    for balance in ["", "--timings t.json"] {
        let shards = ["1/5 --test-threads 1", "2-3/5 --machine m.json", "4/5", "5/5 --shuffle"]
            .map(|shard| {
                sandbox
                    .run(SUITE, &format!("--format json {balance} --shard {shard}"))
                    .passed()
                    .results()
            });
        let mut names: Vec<_> = shards.iter().flat_map(|shard| shard.keys()).collect();
        names.sort();
        assert_eq!(names, sandbox.run(SUITE, "--list").listed());
        let tied = shards.iter().find(|shard| shard.contains_key("store::tied")).unwrap();
        assert!(tied.contains_key("store::large") && tied.contains_key("gpu::anywhere"));
    }
}

#[test]
fn slurm_and_bazel_name_the_same_shards() {
    let sandbox = Sandbox::default();
    let second = sandbox.run(SUITE, "--list --shard 2/3").stdout;
    let array = [("ID", "10"), ("MIN", "5"), ("MAX", "15"), ("STEP", "5"), ("COUNT", "3")];
    let array = array.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
    assert_eq!(sandbox.command(SUITE, "--list --shard auto").envs(array).run().stdout, second);

    let bazel = [
        ("TEST_TOTAL_SHARDS", "3"),
        ("TEST_SHARD_INDEX", "1"),
        ("TEST_SHARD_STATUS_FILE", "status"),
    ];
    assert_eq!(sandbox.command(SUITE, "--list").envs(bazel).run().stdout, second);
    assert!(sandbox.path("status").exists());
    let bazel = [("TESTBRIDGE_TEST_ONLY", "anywhere"), ("XML_OUTPUT_FILE", "test.xml")];
    sandbox.command(SUITE, "").envs(bazel).run().passed().says("1 passed");
    assert!(sandbox.read("test.xml").contains(r#"name="gpu::anywhere""#));
}

#[test]
fn a_bad_shard_says_what_is_allowed() {
    for shard in ["0/4", "5/4", "3-2/4", "1", "1/0"] {
        Sandbox::default()
            .run(SUITE, &format!("--shard {shard}"))
            .failed()
            .says("1 <= J <= K <= N");
    }
    Sandbox::default().run(SUITE, "--shard auto").failed().says("SLURM_ARRAY_TASK_ID is not set");
}
