//! Workers that are killed at random moments, from outside and by the suite itself.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::Duration;

use support::{Run, Sandbox, is_alive, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_chaos");

/// `HWTEST_CHAOS_SEEDS=100` is the longer mode.
#[test]
fn a_killed_worker_costs_at_most_its_own_test_and_leaves_nothing() {
    for seed in 0..std::env::var("HWTEST_CHAOS_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let sandbox = Sandbox::default();
        sandbox.machine("m.json", &["sm_90", "sm_90"]);
        let words =
            "--format json --show-output --test-threads 4 --keep-output never --machine m.json";
        let mut command = sandbox.command(SUITE, words);
        command.env("SEED", seed.to_string()).stderr(Stdio::null());
        let runner = command.stdout(File::create(sandbox.path("output")).unwrap()).spawn().unwrap();
        let most_descriptors = harass(runner, &sandbox, seed);

        check_results(&sandbox);
        check_nothing_is_left(&sandbox);
        // It has replaced hundreds of workers, and needs five descriptors for each of four.
        assert!(most_descriptors <= 64, "the supervisor had {most_descriptors} descriptors");
        let moments = sandbox.read("moments");
        assert!(moments.contains("before the handshake") && moments.contains("within a message"));
    }
}

/// Kills workers until the run ends. Gives the most descriptors that the runner was seen to have.
fn harass(mut runner: Child, sandbox: &Sandbox, seed: u64) -> usize {
    wait_until(|| sandbox.read("output").contains("started"));
    let (mut rng, id) = (fastrand::Rng::with_seed(seed), runner.id());
    let (mut progress, mut most) = (0, 0);
    while runner.try_wait().unwrap().is_none() {
        most = most.max(fs::read_dir(format!("/proc/{id}/fd")).map_or(0, Iterator::count));
        // Paced by the run's progress, or a slow machine would never get past a worker's start.
        let size = sandbox.path("output").metadata().unwrap().len();
        if size >= progress + 10_000 {
            progress = size;
            let workers = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
            if let Some(worker) = rng.choice(Vec::from_iter(workers.split_whitespace())) {
                sys::kill(worker.parse().unwrap(), sys::SIGKILL);
            }
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..8_000)));
    }
    most
}

fn check_results(sandbox: &Sandbox) {
    let results =
        Run { code: None, stdout: sandbox.read("output"), stderr: String::new() }.results();
    assert_eq!(results.len(), 10_600);
    let log = sandbox.read("ran");
    let ran: BTreeSet<&str> = log.lines().collect();
    assert_eq!(ran.len(), log.lines().count(), "a test ran twice");

    let mut failed = 0;
    for (name, result) in &results {
        let number: usize = name.rsplit("::").next().unwrap().parse().unwrap();
        let own = if number.is_multiple_of(20) { name.as_str() } else { "" };
        let output = result["stdout"].as_str().unwrap_or_default();
        if result["event"] == "ok" {
            assert!(output == own && ran.contains(name.as_str()), "{result}");
        } else {
            let note = "note: the test's process was killed by SIGKILL";
            assert!(output.trim_start_matches(own).trim_start().starts_with(note), "{result}");
            failed += 1;
        }
    }
    assert!((1..=sandbox.read("workers").lines().count()).contains(&failed));
}

fn check_nothing_is_left(sandbox: &Sandbox) {
    assert!(!sandbox.read("workers").lines().any(|pid| is_alive(pid.parse().unwrap())));
    assert_eq!(
        sandbox.list(""),
        ["hwtest-locks", "inherited", "m.json", "moments", "output", "ran", "root", "workers"]
    );
    let locks = sandbox.list("hwtest-locks");
    assert!(locks.len() >= 3, "{locks:?}");
    for name in locks {
        File::open(sandbox.path("hwtest-locks").join(name)).unwrap().try_lock().unwrap();
    }
}
