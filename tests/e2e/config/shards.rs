//! Splitting a suite with `--shard`, also as Slurm and Bazel ask for it.

use support::{Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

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
