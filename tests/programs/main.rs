//! Tests of hwtest with real outside programs: debuggers, terminals, valgrind, QEMU, nextest and
//! containers. They run on hwtest itself, so that each skips if its program is not installed.

#[macro_use]
extern crate hwtest;
hwtest::main!();
defaults! {
    #[hw(GENERIC)]
    #[requires("os == linux")]
    #[timeout("10m")]
}

mod ctest;
mod mpi;
mod page;

use std::collections::BTreeSet;
use std::process::Command;

use hwtest::Param;
use support::{Run, Runnable, Sandbox};

const ATTRIBUTES: &str = env!("CARGO_BIN_EXE_attributes");
const PROCESSES: &str = env!("CARGO_BIN_EXE_processes");
const NUMBERS: &str = env!("CARGO_BIN_EXE_numbers");
const HOSTILE: &str = env!("CARGO_BIN_EXE_hostile");

mod debuggers {
    use super::*;

    fn gdb(commands: &[&str], program: &str, words: &str) -> support::Run {
        let sandbox = Sandbox::default();
        let mut gdb = sandbox.command("gdb", "-batch -nx");
        gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
        gdb.arg("--args").arg(program).args(words.split(' ')).run()
    }

    #[test]
    #[requires("exe(gdb) and ptrace_children")]
    fn gdb_stops_in_the_body_with_the_variants_environment_and_no_time_limit() {
        let commands = ["break attributes::show_environment", "run", "shell sleep 0.5", "continue"];
        gdb(
            &commands,
            ATTRIBUTES,
            "environment::varied::variant_is_last::eager --exact --timeout 100ms",
        )
        .says("hit Breakpoint 1")
        .says("[A=eager]")
        .says("1 passed");
    }

    #[test]
    #[requires("exe(gdb) and ptrace_children")]
    fn gdb_gets_a_segfault_and_one_environment() {
        gdb(&["run", "backtrace"], HOSTILE, "dies::segfault --exact")
            .says("received signal SIGSEGV")
            .says("hostile::dies::segfault");
        gdb(&["run"], ATTRIBUTES, "variant_is_last")
            .says("1 passed; 0 failed; 1 ignored")
            .says("pick this one with `--exact`");
    }

    #[test]
    #[requires("exe(lldb) and ptrace_children")]
    fn lldb_stops_in_the_body_with_the_variants_environment() {
        let commands = [
            "settings set target.process.stop-on-exec false",
            "breakpoint set --name show_environment",
            "run",
            "continue",
        ];
        let sandbox = Sandbox::default();
        let mut lldb = sandbox.command("lldb", "--batch --no-lldbinit");
        lldb.args(commands.iter().flat_map(|command| ["-o", command]));
        let run = lldb
            .args(["--", ATTRIBUTES, "environment::varied::variant_is_last::eager", "--exact"])
            .run();
        run.says("stop reason = breakpoint 1").says("[A=eager]");
    }
}

#[test]
#[requires("exe(script)")]
fn a_terminal_gets_colours_and_a_status_line() {
    let sandbox = Sandbox::default();
    let mut script = sandbox.command("script", "--quiet --return /dev/null --command");
    let run = script.arg(format!("{HOSTILE} hang_and reads_stdin")).env("TERM", "xterm").run();
    run.failed()
        .says("running: dies::hang_and_ignore_sigterm\r\x1b[K")
        .says("[1/2] ")
        .says("\x1b[32mok\x1b[0m");
}

#[requires("exe(script)")]
fn the_status_line_of_a_workspace_has_devices_and_the_time_left() {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &["sm_90"]);
    let binaries = concat!(" --binary ", env!("CARGO_BIN_EXE_locks")).repeat(8);
    let line = format!(
        "{} run {binaries} -- inner::gpu --machine m.json",
        env!("CARGO_BIN_EXE_subcommand")
    );
    let mut script = sandbox.command("script", "--quiet --return /dev/null --command");
    script
        .arg(line)
        .env("TERM", "xterm")
        .run()
        .passed()
        .says("s left, running: [gpu 0] hwtest-tests::locks");
}

#[requires("exe(script) and exe(stty) and exe(bash)")]
fn a_test_that_uses_the_terminal_does_not_hang() {
    let run = |words| {
        let sandbox = Sandbox::default();
        sandbox
            .command("script", "--quiet --return /dev/null --command")
            .arg(format!("{PROCESSES} {words}"))
            .run()
    };
    run("terminal --skip sets_its_mode").passed().says("2 passed");
    run("terminal --skip sets_its_mode --nocapture").passed().says("2 passed");
    run("terminal --skip reading --isolation none").passed().says("2 passed");
}

#[requires("exe(python3)")]
fn what_python_prints_is_in_the_failures_output() {
    Sandbox::default().run(env!("CARGO_BIN_EXE_warm"), "python").failed().says("said by Python");
}

mod runners {
    use super::*;

    const VALGRIND: &str = "valgrind -q --error-exitcode=9";

    /// Runs the fixture under `tool`. If `how` is `runner`, the tool starts the binary, as cargo's
    /// runner does. Otherwise it is passed with `--wrap`.
    fn under(tool: &str, how: &str, words: &str) -> Run {
        let sandbox = Sandbox::default();
        let words = format!("--format json --show-output --exact {words}");
        match how {
            "runner" => sandbox.run("env", &format!("{tool} {PROCESSES} {words}")),
            _ => sandbox.command(PROCESSES, &words).args(["--wrap", tool]).run(),
        }
    }

    #[requires("exe(valgrind)")]
    #[params(how = ["runner", "wrapper"])]
    fn valgrinds_report_lands_on_the_guilty_test(how: &str) {
        // In a runner, valgrind reports some of the standard library's own memory as "possibly
        // lost", as it does under libtest.
        let kinds = if how == "runner" { "definite" } else { "definite,possible" };
        under(
            &format!("{VALGRIND} --leak-check=full --errors-for-leak-kinds={kinds}"),
            how,
            "checked::clean",
        )
        .passed();
        under(VALGRIND, how, "checked::clean checked::reads_freed_memory").failed().has_results(&[
            ("checked::clean", "ok", "memcheck"),
            ("checked::reads_freed_memory", "failed", "Invalid read of size 1"),
        ]);
    }

    #[requires("exe(valgrind) and mpi")]
    #[params(how = ["runner", "wrapper"])]
    fn and_on_the_guilty_rank(how: &str) {
        let run = under(VALGRIND, how, "checked::on_ranks");
        run.failed()
            .says("Invalid read of size 1")
            .says("rank 1 exited with code 9")
            .lacks("rank 0 exited");
    }

    #[requires("exe(valgrind)")]
    fn valgrind_that_follows_children_is_not_started_twice() {
        let run = under("valgrind -q --trace-children=yes", "runner", "checked::clean");
        run.passed().has_results(&[("checked::clean", "ok", "memcheck")]);
    }

    #[requires("exe(qemu-x86_64) and cpu_arch == x86_64")]
    #[params(isolation = ["worker", "none"])]
    fn workers_run_on_the_emulators_cpu(isolation: &str) {
        let run = under(
            "qemu-x86_64 -cpu Nehalem",
            "runner",
            &format!("checked::clean checked::cpu checked::needs_avx --isolation {isolation}"),
        );
        run.passed().has_results(&[
            ("checked::clean", "ok", "qemu"),
            ("checked::cpu", "ok", "avx: false"),
            ("checked::needs_avx", "ignored", "cpu(avx)"),
        ]);
    }

    #[requires("path('/lib64/ld-linux-x86-64.so.2')")]
    fn workers_run_under_the_loader() {
        let run = under("/lib64/ld-linux-x86-64.so.2 --inhibit-cache", "runner", "checked::clean");
        run.passed().has_results(&[("checked::clean", "ok", "ld-")]);
    }
}

#[test]
#[requires("exe(xmllint)")]
fn junit_is_valid_xml_whatever_the_tests_print() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "out.xml",
        &sandbox.run(HOSTILE, "disturbs dies::abort --format junit --show-output").stdout,
    );
    let count = sandbox.run("xmllint", "--xpath count(//testcase) out.xml");
    assert_eq!(count.passed().stdout.trim(), "13");
}

#[requires("exe(cargo-nextest)")]
mod nextest {
    use super::*;

    /// Builds a nextest command for a fixture that is already built, as for a run from an archive.
    fn nextest(sandbox: &Sandbox, binary: &str, words: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        let metadata = cargo
            .args(["metadata", "--format-version=1", "--no-deps"])
            .run()
            .passed()
            .stdout
            .clone();
        let parsed: serde_json::Value = serde_json::from_str(&metadata).unwrap();
        let package = parsed["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|p| p["name"] == env!("CARGO_PKG_NAME"));
        let binaries = serde_json::json!({
            "rust-build-meta": {"target-directory": sandbox.path("root"), "base-output-directories": [], "non-test-binaries": {}, "linked-paths": []},
            "rust-binaries": {"fixture": {
                "binary-id": "fixture", "binary-name": "fixture", "package-id": package.unwrap()["id"],
                "kind": "test", "binary-path": binary, "build-platform": "target",
            }},
        });
        sandbox.write("cargo.json", metadata);
        sandbox.write("binaries.json", binaries.to_string());
        let reuse = "--cargo-metadata cargo.json --binaries-metadata binaries.json";
        sandbox.command(
            "cargo-nextest",
            &format!("nextest run {reuse} --no-fail-fast --color never {words}"),
        )
    }

    #[test]
    fn selects_through_variables_and_shows_planned_skips_as_skipped() {
        let sandbox = Sandbox::default();
        let mut command = nextest(&sandbox, ATTRIBUTES, "--status-level all");
        let run = command.env("HWTEST_HW_CLASSIFICATION", "GENERIC").run();
        run.passed().says("5 tests run: 5 passed, 1 skipped");
        command.env("HWTEST_DENY", "skipped").run().exited(100).says("5 passed, 1 failed");
    }

    #[test]
    fn the_journals_of_its_processes_make_one_run() {
        let sandbox = Sandbox::default();
        for shard in ["1/2", "2/2", "2/2"] {
            let mut command = nextest(&sandbox, env!("CARGO_BIN_EXE_scale"), "store");
            command
                .env("HWTEST_SHARD", shard)
                .env("HWTEST_REPORT_DIR", sandbox.path("out"))
                .run()
                .passed();
        }
        sandbox
            .run(env!("CARGO_BIN_EXE_subcommand"), "report out")
            .passed()
            .says("33 passed; 0 failed")
            .says("; 8 not started by nextest or CTest");
    }

    #[test]
    fn an_agreement_runs_its_instances_and_is_skipped_without_two() {
        let sandbox = Sandbox::default();
        let mut command =
            nextest(&sandbox, NUMBERS, "--status-level all forms::cases::u8::2 alone");
        command.env("HWTEST_REPORT_DIR", sandbox.path("out")).env("HWTEST_SEED", "random");
        command.run().passed().says("5 tests run: 5 passed");
        assert_eq!(BTreeSet::from_iter(sandbox.read("case seeds").lines()).len(), 1);
        sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out").passed().lacks("not compared");
        command
            .env("ODD", "b")
            .run()
            .exited(100)
            .says("4 passed, 1 failed")
            .says("2::b differs from the 2 others");
    }

    #[test]
    fn exit_0_fails() {
        nextest(&Sandbox::default(), HOSTILE, "dies::exit")
            .run()
            .exited(100)
            .says("0 passed, 2 failed");
    }

    #[test]
    fn leases_locks_and_dependencies_hold() {
        let sandbox = Sandbox::default();
        sandbox.machine("m.json", &["sm_90"; 2]);
        let mut leases = nextest(&sandbox, env!("CARGO_BIN_EXE_hardware"), "-j 6 leases");
        leases.env("HWTEST_MACHINE", sandbox.path("m.json")).run().passed().says("16 passed");
        nextest(&sandbox, env!("CARGO_BIN_EXE_cases"), "-j 6 locks a_second::x")
            .run()
            .passed()
            .says("13 passed");
        assert_eq!(sandbox.read("order"), "first x\nsecond x\n");
    }
}

#[requires("can_unshare_pids")]
mod in_a_container {
    use super::*;

    const UNSHARE: &str = "--pid --kill-child --mount-proc";

    #[probe]
    fn can_unshare_pids() -> bool {
        let output = Command::new("unshare").args(UNSHARE.split(' ')).arg("true").output();
        output.is_ok_and(|output| output.status.success())
    }

    /// Inside a PID namespace, a session whose leader is outside has the id 0.
    #[test]
    fn stopped_daemons_go_away() {
        let sandbox = Sandbox::default();
        let run = sandbox.command("unshare", UNSHARE).args([PROCESSES, "daemons"]).run();
        run.passed().says("4 passed");
    }

    /// The inner PID namespace keeps the outer one's `/proc`, where each process id is higher by
    /// one. So `/proc` seems to list the bystander as a child of the suite.
    #[test]
    fn the_proc_of_another_namespace_costs_no_bystander_its_life() {
        let sandbox = Sandbox::default();
        sandbox.command("mkfifo", "start").run().passed();
        let script = r#"
            { read _ <start; exec "$0" many --isolation process; } & suite=$!
            sleep 600 & bystander=$!
            echo >start; wait $suite; code=$?
            kill $bystander; wait $bystander; echo "the bystander ended by $(kill -l $?)"
            exit $code"#;
        let mut unshare = sandbox.command("unshare", UNSHARE);
        unshare.args(["unshare", "--pid", "--kill-child", "sh", "-c", script]);
        let run = unshare.arg(env!("CARGO_BIN_EXE_scale")).env("MANY", "20").run();
        run.says("the bystander ended by TERM").passed().says("20 passed");
    }
}

/// Runs under limits that only root can set up: mounts, other users and process limits.
#[requires("can_confine")]
mod confined {
    use super::*;

    #[probe]
    fn can_confine() -> bool {
        let script = "mount -t tmpfs none /mnt && setpriv --reuid 61234 prlimit --nproc=1 true";
        Command::new("unshare")
            .args(["--mount", "sh", "-c", script])
            .output()
            .is_ok_and(|o| o.status.success())
    }

    /// Runs a script in a mount namespace of its own, beside a copy of the suite.
    fn confined(script: &str) -> Run {
        let sandbox = Sandbox::default();
        sandbox.install(env!("CARGO_BIN_EXE_scale"), "suite");
        // Bind the sandbox to `/mnt`, since other users may not be allowed into its parent
        // directories.
        let start =
            "chmod 1777 . && mkdir tmp && mount --bind . /mnt && cd /mnt && export TMPDIR=/mnt";
        let script = format!("{start} && {script}");
        sandbox.command("unshare", "--mount sh -c").arg(script).env("MANY", "300").run()
    }

    #[test]
    #[params(options = [Param::new("read_only", "ro"), Param::new("full", "size=4k,nr_inodes=1")])]
    fn such_a_temporary_directory_fails_only_the_tests_that_need_it(options: &str) {
        let run =
            confined(&format!("mount -t tmpfs -o {options} none tmp && TMPDIR=tmp ./suite many"));
        run.failed().says("297 passed; 3 failed").says("the test's directory could not be made");
        run.says(if options == "ro" { "Read-only file system" } else { "No space left on device" });
    }

    #[test]
    fn a_report_that_fills_its_disk_fails_the_run_and_loses_no_result() {
        confined("mount -t tmpfs -o size=16k none tmp && ./suite many --report-dir tmp")
            .failed()
            .says("300 passed")
            .says("cannot write")
            .says("No space left on device");
    }

    #[test]
    fn threads_that_earlier_tests_have_left_fail_no_later_one() {
        let script = "TROUBLE=leak exec setpriv --reuid 61100 prlimit --nproc=20 ./suite many --test-threads 1";
        confined(script).passed().says("300 passed").lacks("going on with");
    }

    /// This uses the default lock directory in `/dev/shm`, on a private mount.
    #[test]
    fn users_with_other_temporary_directories_wait_for_each_other() {
        let suite = env!("CARGO_BIN_EXE_locks");
        let script = format!(
        "mount -t tmpfs none /dev/shm && cp {suite} locks && unset HWTEST_LOCK_DIR && umask 077 && {{
           TMPDIR=/one setpriv --reuid 61201 ./locks holds &
           until [ -e busy ]; do sleep 0.01; done
           TMPDIR=/two setpriv --reuid 61202 ./locks holds >second 2>&1 &
           until grep -q -e waiting -e result second; do sleep 0.01; done
           touch go; wait; cat second
         }}"
    );
        confined(&script).passed().says("waiting for lock port").lacks("FAILED");
    }

    /// The extra tasks that a thin binary needs: its supervisor is a separate process, with a
    /// thread that listens to the binary.
    const THIN_EXTRA: u32 = if cfg!(feature = "engine") { 0 } else { 2 };

    /// `RLIMIT_NPROC` counts all processes and threads of a user, so each instance runs as another
    /// user.
    #[test]
    #[params(limit = [1, 2, 3, 5, 6, 7, 8, 12, 20])]
    fn few_processes_give_the_right_result_or_a_clear_error(limit: u32) {
        let (user, processes) = (61_000 + limit, limit + THIN_EXTRA);
        let run = confined(&format!(
            "exec setpriv --reuid {user} prlimit --nproc={processes} ./suite many --test-threads 16"
        ));
        match limit {
            ..4 => run.failed().says("Resource temporarily unavailable"),
            _ => run.passed().says("300 passed").says("going on with"),
        };
    }

    /// Guards against a race: the worker that used up the threads exits before the supervisor hears
    /// of the shortage. Only some runs hit it, so there are 100.
    #[test]
    fn no_test_fails_for_a_thread_that_another_worker_had() {
        let processes = 5 + THIN_EXTRA;
        let suite = format!(
            "setpriv --reuid 61101 prlimit --nproc={processes} ./suite many --test-threads 16"
        );
        confined(&format!(
            "for run in $(seq 100); do MANY=20 {suite} >out || {{ cat out; exit 1; }}; done"
        ))
        .passed();
    }
}
