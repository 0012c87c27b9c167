//! Runs a large suite whose tests fork, while its processes get signals at random moments.
//!
//! Processes are stopped and continued, workers are killed, and the run is interrupted. Each test
//! must still run at most once, and get one result and only its own output. No process, file
//! descriptor, lock or temporary file may be left. `HWTEST_CHAOS_SEEDS` sets the number of seeds.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Duration;

use support::{Run, Sandbox, sys, wait_until};

const SUITE: &str = env!("CARGO_BIN_EXE_chaos");

const TESTS: usize = 10_600;

/// What is done to a run. Each level includes the pauses.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Workers and the supervisor are stopped and continued, which should change nothing.
    Pauses,
    /// Workers are also killed, from outside and by the suite itself.
    Kills,
    /// The run is also interrupted.
    Interrupt,
}

#[derive(Clone, Copy, Debug)]
enum Runner {
    Binary,
    /// `cargo hwtest run`, with the suite's binary given twice.
    Workspace,
}

impl Runner {
    fn command(self, sandbox: &Sandbox, words: &str) -> Command {
        let Self::Workspace = self else { return sandbox.command(SUITE, words) };
        // Run the suite once directly, so that it logs the file descriptors that it inherits from
        // this test.
        sandbox.run(SUITE, "--list --exact none").passed();
        let suite = sandbox.install(SUITE, "root/suite");
        let label = |id| format!("[[override]]\nbinary = '^{id}$'\nenv.LABEL = '{id} '\n");
        let ids = ["hwtest-tests::chaos", "hwtest-tests::chaos/bin"];
        sandbox.write("root/labels.toml", ids.map(label).concat());
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_subcommand"), "run");
        command.arg("--binary").arg(&suite).arg("--binary").arg(&suite);
        command.args(["--", "--config", "root/labels.toml"]).args(words.split(' '));
        command
    }
}

/// The outcome of one disturbed run.
struct Chaos {
    tests: usize,
    sandbox: Sandbox,
    run: Run,
    passed: BTreeSet<String>,
    failed: BTreeSet<String>,
    /// The tests whose bodies logged that they ran.
    ran: BTreeSet<String>,
}

/// Runs the suite with each runner and seed. There is one seed, unless `HWTEST_CHAOS_SEEDS` gives a
/// number.
fn runs(trouble: Trouble) -> impl Iterator<Item = Chaos> {
    let seeds = std::env::var("HWTEST_CHAOS_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..seeds).flat_map(move |seed| {
        [Runner::Binary, Runner::Workspace].map(|runner| Chaos::run(runner, trouble, seed))
    })
}

#[test]
fn the_tests_that_pass_are_exactly_those_that_ran() {
    for Chaos { tests, run, passed, ran, .. } in runs(Trouble::Pauses) {
        run.passed();
        assert!(
            passed == ran && passed.len() == tests,
            "{} passed, {} ran",
            passed.len(),
            ran.len()
        );
    }
}

#[test]
fn a_killed_worker_costs_at_most_its_own_test() {
    for Chaos { tests, sandbox, run, passed, failed, ran } in runs(Trouble::Kills) {
        run.failed();
        assert!(passed == &ran - &failed && passed.len() + failed.len() == tests);
        assert!((1..=sandbox.read("workers").lines().count()).contains(&failed.len()));
        let moments = sandbox.read("moments");
        assert!(moments.contains("before the handshake") && moments.contains("within a message"));
    }
}

#[test]
fn an_interrupted_run_ends_and_passes_only_tests_that_ran() {
    for Chaos { tests, run, passed, .. } in runs(Trouble::Interrupt) {
        run.failed().says("interrupted by SIGINT");
        assert!(passed.len() < tests);
    }
}

impl Chaos {
    /// Runs the suite once, and checks what must hold for every kind of trouble.
    fn run(runner: Runner, trouble: Trouble, seed: u64) -> Self {
        println!("{runner:?}, seed {seed}");
        let sandbox = Sandbox::default();
        sandbox.machine("m.json", &["sm_90", "sm_90"]);
        let (code, most_descriptors) = run_with_signals(&sandbox, runner, trouble, seed);
        let run = Run { code, stdout: sandbox.read("output"), stderr: sandbox.read("errors") };
        let log = sandbox.read("ran");
        let ran: BTreeSet<String> = log.lines().map(Into::into).collect();
        assert_eq!(ran.len(), log.lines().count(), "a test ran twice");

        let (mut passed, mut failed) = (BTreeSet::new(), BTreeSet::new());
        for (name, result) in run.results() {
            let number: usize = name.rsplit("::").next().unwrap().parse().unwrap();
            let own = if number.is_multiple_of(20) { name.as_str() } else { "" };
            let output = result["stdout"].as_str().unwrap_or_default();
            if result["event"] == "ok" {
                assert!(output == own && ran.contains(&name), "{result}");
                passed.insert(name);
            } else {
                let killed = "note: the test's process was killed by SIGKILL";
                let is_killed = output.trim_start_matches(own).trim_start().starts_with(killed);
                assert!(
                    is_killed || result["message"] == "the run was interrupted by SIGINT",
                    "{result}"
                );
                failed.insert(name);
            }
        }
        // The supervisor needs four file descriptors for each of four workers. It may have replaced
        // hundreds of workers, so a leak would show.
        assert!(most_descriptors <= 48, "the supervisor opened {most_descriptors} descriptors");
        check_nothing_is_left(&sandbox, trouble);
        let tests = if let Runner::Workspace = runner { 2 * TESTS } else { TESTS };
        Self { tests, sandbox, run, passed, failed, ran }
    }
}

/// Runs the suite while sending signals to its processes. Returns the exit code, and the most file
/// descriptors that the supervisor had open at once, not counting inherited ones.
fn run_with_signals(
    sandbox: &Sandbox,
    runner: Runner,
    trouble: Trouble,
    seed: u64,
) -> (Option<i32>, usize) {
    let words = "--format json --show-output --test-threads 4 --keep-output never --machine m.json";
    let mut command = runner.command(sandbox, words);
    command.env("SEED", seed.to_string()).env("KILLS", (trouble == Trouble::Kills).to_string());
    // Make every test create a directory. An interrupted worker may be a few tests ahead of the
    // supervisor, and those tests' directories must be removed too.
    command.env("DIRECTORIES", (trouble == Trouble::Interrupt).to_string());
    let file = |name| Stdio::from(File::create(sandbox.path(name)).unwrap());
    let is_thin = matches!(runner, Runner::Binary) && !cfg!(feature = "engine");
    let mut runner = command.stdout(file("output")).stderr(file("errors")).spawn().unwrap();
    wait_until(|| sandbox.read("output").contains(r#""type": "test""#));

    let children = |id: u32| -> Vec<u32> {
        let list = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        list.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    };
    // A thin binary's supervisor is its child.
    let id = if is_thin { children(runner.id())[0] } else { runner.id() };
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut progress, mut most, interrupt_at) = (0, 0, rng.u64(..500_000));
    while runner.try_wait().unwrap().is_none() {
        most = most.max(fs::read_dir(format!("/proc/{id}/fd")).map_or(0, Iterator::count));
        // Send signals as the output grows and not by the clock, or on a slow machine no worker
        // would get past its start.
        let size = sandbox.path("output").metadata().unwrap().len();
        if size >= progress + 10_000 {
            let victim = rng.choice(children(id)).filter(|_| rng.u8(..8) > 0).unwrap_or(id);
            if trouble == Trouble::Interrupt && (progress..size).contains(&interrupt_at) {
                sys::kill(runner.id(), sys::SIGINT);
            } else if trouble == Trouble::Kills && victim != id && rng.bool() {
                sys::kill(victim, sys::SIGKILL);
            } else {
                sys::kill(victim, sys::SIGSTOP);
                std::thread::sleep(Duration::from_millis(rng.u64(..40)));
                sys::kill(victim, sys::SIGCONT);
            }
            progress = size;
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..8_000)));
    }
    (runner.wait().unwrap().code(), most.saturating_sub(sandbox.read("inherited").lines().count()))
}

fn check_nothing_is_left(sandbox: &Sandbox, trouble: Trouble) {
    let is_left = |pid: &str| sandbox.has_process(pid.parse().unwrap());
    assert!(!sandbox.read("workers").lines().any(is_left), "a worker is left");
    let mut files = sandbox.list("");
    files.retain(|name| trouble != Trouble::Kills || name != "moments");
    assert_eq!(
        files,
        ["errors", "hwtest-locks", "inherited", "m.json", "output", "ran", "root", "workers"]
    );
    assert_eq!(sandbox.list("hwtest-locks"), ["turn"]);
}
