//! Runs in bad conditions: each gives the right result or a clear error.

use std::io::Read;

use support::{Run, Runnable, Sandbox, is_alive, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

/// `HWTEST_CHAOS_SEEDS=100` is the longer mode.
#[test]
fn workers_killed_at_random_cost_only_their_own_tests() {
    for seed in 0..std::env::var("HWTEST_CHAOS_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        let sandbox = Sandbox::default();
        let mut command = sandbox.command(
            SUITE,
            "many --format json --show-output --test-threads 4 --keep-output never",
        );
        let output = std::fs::File::create(sandbox.path("output")).unwrap();
        let mut runner = command
            .env("MANY", "10000")
            .stdout(output)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| sandbox.read("output").contains("started"));

        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut killed, mut progress) = (Vec::new(), 0);
        while runner.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(rng.u64(..8_000)));
            // Paced by the run's progress, or a slow machine would never get past a worker's start.
            let size = sandbox.path("output").metadata().unwrap().len();
            if size < progress + 2_000 {
                continue;
            }
            progress = size;
            let children =
                std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", runner.id()))
                    .unwrap();
            for worker in rng.choose_multiple(children.split_whitespace(), 2) {
                killed.push(worker.parse().unwrap());
                sys::kill(worker.parse().unwrap(), sys::SIGKILL);
            }
        }

        let results =
            Run { code: None, stdout: sandbox.read("output"), stderr: String::new() }.results();
        assert_eq!(results.len(), 10_000, "seed {seed}");
        for (name, result) in &results {
            let (own, output) =
                (name.replace("many::", "I am "), result["stdout"].as_str().unwrap_or_default());
            match result["event"].as_str() {
                Some("ok") => assert_eq!(output, own),
                _ => assert!(
                    output.trim_start_matches(&own).trim_start().starts_with("note: ")
                        && output.contains("SIGKILL"),
                    "{result}"
                ),
            }
        }
        assert!(results.values().filter(|result| result["event"] != "ok").count() <= killed.len());
        assert!(!killed.is_empty() && !killed.into_iter().any(|pid: u32| is_alive(pid as i32)));
        assert_eq!(sandbox.list(""), ["hwtest-locks", "output", "root"]);
    }
}

fn limited(limit: &str, words: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox
        .command("sh", "-c")
        .arg(format!("ulimit {limit}; exec {SUITE} {words}"))
        .env("MANY", "300")
        .run()
}

#[test]
fn many_threads_work_and_few_descriptors_mean_fewer_workers() {
    limited("-c 0", "many --test-threads 256").passed().says("300 passed");
    limited("-n 40", "many --test-threads 256").passed().says("300 passed").says("going on with");
    limited("-n 7", "anywhere").failed().says("Too many open files");
}

#[test]
fn a_closed_standard_output_ends_the_run() {
    let sandbox = Sandbox::default();
    let mut runner = sandbox.command(SUITE, "many").env("MANY", "10000").start();
    runner.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    Run::of(runner).failed().says("cannot write to standard output").lacks("panicked");
}

#[test]
fn an_unusable_temporary_directory_fails_only_the_tests_that_need_it() {
    let run = Sandbox::default()
        .command(SUITE, "many")
        .envs([("MANY", "5"), ("TMPDIR", "/dev/null/tmp")])
        .run();
    run.failed().says("4 passed; 1 failed").says("the test's directory could not be made");
}

#[test]
fn a_binary_that_is_rebuilt_during_the_run_still_runs_its_own_tests() {
    let sandbox = Sandbox::default();
    let binary = sandbox.install(env!("CARGO_BIN_EXE_hardware"), "suite");
    sandbox.machine("m.json", &["sm_90"]);
    let runner = sandbox.command(&binary, "holds plain --machine m.json --test-threads 1").start();
    wait_until(|| !sandbox.read("holding").is_empty());
    std::fs::rename(sandbox.install(SUITE, "other"), &binary).unwrap();
    sandbox.write("go", "");
    Run::of(runner).passed().says("2 passed");
}
