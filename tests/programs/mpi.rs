//! Runs `#[mpi]` tests under the real Open MPI and MPICH.

use super::*;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/hwtest.toml");

/// Returns both launchers under their Debian names. One that is not installed skips its instance.
fn launchers() -> [Param<String>; 2] {
    ["openmpi", "mpich"].map(|name| match hwtest::fact(&format!("exe(mpiexec.{name})")) {
        Some(hwtest::Fact::Bool(true)) => Param::new(name, format!("mpiexec.{name}")),
        _ => Param::skip(name, format!("needs mpiexec.{name}, found none")),
    })
}

#[test]
#[params(launcher = launchers())]
fn a_test_passes_only_if_every_rank_does(launcher: String) {
    let sandbox = Sandbox::default();

    let mut command = sandbox.command(
        env!("CARGO_BIN_EXE_mpi"),
        "--format json --show-output --test-threads 2 --config",
    );
    command.arg(CONFIG).env("HWTEST_MPIEXEC", launcher).run().failed().has_results(&[
        ("passes", "ok", "[rank 4] A=1 with 5 files\n"),
        ("optional", "ok", "[rank 1] ran as 1\n"),
        ("panics", "failed", "[rank 1] wrong sum"),
        (
            "panics_and_blocks",
            "failed",
            "rank 1 failed: assertion `left == right` failed: wrong halo",
        ),
        ("skips_and_blocks", "ignored", "no peer access"),
        ("joins_a_skip_and_blocks", "ignored", "no streams"),
        ("catches_a_panic", "ok", ""),
        ("counts::ranks_1", "ok", "[rank 0] ran"),
        ("counts::ranks_3", "ok", "[rank 2] ran"),
        ("exits", "failed", "rank 1 exited with code 0"),
        ("crashes", "failed", "rank 1 was killed by SIGSEGV"),
        ("hangs", "failed", "timed out after 5s, waiting for rank 1\n"),
        ("skips", "ignored", "no peer access"),
        ("skips_beside_a_failed_subtest", "failed", "subtests failed: rank 1/sum"),
        ("leaks", "failed", "7 bytes leaked\nnote: rank 1 exited with code 23 after"),
    ]);
    assert_eq!(sandbox.pids().into_iter().map(support::is_alive).collect::<Vec<_>>(), [false; 10]);
}

#[params(launcher = launchers())]
fn a_crash_and_a_hang_show_the_stacks_of_their_ranks(launcher: String) {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_mpi"), "crashes hangs --config");
    let run = command.arg(CONFIG).env("HWTEST_MPIEXEC", launcher).run();
    run.failed().says("stack of thread 'crashes' on rank 1:").says("support::sys::segfault");
    run.says("stack of thread 'hangs' on rank 1:").says("mpi::hangs\n");
    let run = command.env("ALL_HANG", "1").run();
    run.failed().says("thread 'hangs' on rank 0:").says("thread 'hangs' on rank 1:");
}

#[params(launcher = launchers())]
fn the_values_of_every_rank_that_returns_any_are_compared(launcher: String) {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(NUMBERS, "ranks --repeat 2 --config");
    command.arg(CONFIG).env("HWTEST_MPIEXEC", launcher).run().passed().says("4 passed");
    let run = command.env("ODD_RANK", "2").run();
    run.failed()
        .says("ranks::ranks_3 differs between rank 2 and rank 0: 1 of 1 value;")
        .says("3 passed; 1 failed");
}

/// MPICH's launcher dies of SIGPIPE if its input ends after the ranks have exited. That race is
/// rare, so this launcher fails at any end of input: `timeout` gives 124 if `cat` is still waiting.
#[params(launcher = launchers())]
fn the_launchers_input_stays_open(launcher: String) {
    let sandbox = Sandbox::default();
    let check = r#"[ "$1" != -n ] || { timeout 0.2 cat; [ $? = 124 ]; }"#;
    let script = sandbox.script("mpiexec", &format!("{check} && exec {launcher} \"$@\""));
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_mpi"), "--exact passes --config");
    command.arg(CONFIG).env("HWTEST_MPIEXEC", script).run().passed().says("1 passed");
}

/// A script that simulates two nodes, as network namespaces joined only by a veth pair, and runs
/// the suite on them. `agent` takes the place of ssh.
const CLUSTER: &str = r#"
    hostname a && ip link set lo up && mount --bind hosts /etc/hosts
    unshare --net --uts sh -c 'hostname b && touch named && exec sleep 600' >/dev/null 2>&1 & b=$!
    trap 'kill $b' EXIT
    until [ -e named ]; do sleep 0.01; done
    ip link add cable type veth peer name cable netns $b
    ip address add 192.0.2.1/24 dev cable && ip link set cable up
    nsenter -t $b -n sh -c 'ip address add 192.0.2.2/24 dev cable && ip link set cable up && ip link set lo up'
    cat >agent <<END && chmod +x agent
#!/bin/sh
while [ "\$1" != b ]; do shift; done; shift
exec nsenter -t $b -n -u env -i PATH="$PATH" HOME="$HOME" sh -c "\$*"
END
    export OMPI_MCA_plm_rsh_agent=$PWD/agent OMPI_MCA_orte_default_hostfile=$PWD/slots
    export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$PWD/agent HYDRA_HOST_FILE=$PWD/counts
    "$0" --machine m.json --config c.toml --show-output --variant eager
"#;

#[requires("can_confine and exe(ip) and exe(nsenter)")]
#[params(launcher = launchers())]
fn other_nodes_get_the_environment_and_not_the_lease(launcher: String) {
    let sandbox = Sandbox::default();
    sandbox.write("hosts", "127.0.0.1 localhost\n192.0.2.1 a\n192.0.2.2 b\n");
    sandbox.write("slots", "a slots=2\nb slots=2\n");
    sandbox.write("counts", "a:2\nb:2\n");
    sandbox.write("c.toml", "timeout = '60s'\nenv.SUITE = 'toml'");
    sandbox.machine("m.json", &["sm_90"; 2]);
    let mut command = sandbox.command("unshare", "--net --uts --mount sh -ec");
    command.args([CLUSTER, env!("CARGO_BIN_EXE_nodes")]).env("HWTEST_MPIEXEC", launcher);
    command
        .envs([("CALLER", "shell"), ("UNWANTED", "1")])
        .run()
        .passed()
        .says("[rank 0] on a: shell toml eager - GPU-0,GPU-1 Some(0)")
        .says("[rank 1] on a: shell toml eager - GPU-0,GPU-1 Some(1)")
        .says("[rank 3] on b: shell toml eager - - None");
}
