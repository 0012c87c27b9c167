//! Several tests on one GPU: memory budgets, `#[gpu(shared)]` and `tests-per-device`.

use std::collections::BTreeMap;

use support::{Run, Runnable, Sandbox};

const SUITE: &str = env!("CARGO_BIN_EXE_devices");

/// Returns, for each device, the most tests and the most GiB that were on it at once.
fn peaks(sandbox: &Sandbox) -> Vec<[i64; 2]> {
    let mut devices = BTreeMap::<String, [[i64; 2]; 2]>::new();
    for line in sandbox.read("stays").lines() {
        let words = Vec::from_iter(line.split(' '));
        let [now, peak] = devices.entry(words[0].into()).or_default();
        for kind in 0..2 {
            now[kind] += words[kind + 1].parse::<i64>().unwrap();
            peak[kind] = peak[kind].max(now[kind]);
        }
    }
    devices.into_values().map(|[_, peak]| peak).collect()
}

/// Starts one run for each of `filters`, all at once, and returns the runs and their [`peaks`]. The
/// first `barrier_size` tests wait for each other.
fn run_together(
    gpus: usize,
    barrier_size: usize,
    config: &str,
    filters: &[String],
) -> (Vec<Run>, Vec<[i64; 2]>) {
    let sandbox = Sandbox::default();
    sandbox.machine("m.json", &vec!["sm_90"; gpus]);
    sandbox.write("c.toml", config);
    let start = |filter| {
        let words = format!("{filter} --machine m.json --config c.toml --test-threads 8");
        sandbox.command(SUITE, &words).env("TOGETHER", barrier_size.to_string()).start()
    };
    let runs = Vec::from_iter(Vec::from_iter(filters.iter().map(start)).into_iter().map(Run::of));
    runs.iter().for_each(|run| _ = run.passed());
    (runs, peaks(&sandbox))
}

#[test]
fn budgets_fill_a_device_and_never_exceed_it_within_a_run_or_between_runs() {
    assert_eq!(run_together(1, 4, "", &["budget::small".into()]).1, [[4, 80]]);
    let (runs, peaks) =
        run_together(1, 1, "", &["budget".into(), "budget".into(), "budget".into()]);
    assert!(matches!(peaks[..], [[..=4, 70..=80]]), "{peaks:?}");
    runs[0].says("13 passed").says("needs a GPU with 100GiB of memory, found at most 80GiB");
}

#[test]
fn processes_that_share_spread_over_the_devices_and_keep_to_the_cap() {
    let as_nextest = Vec::from_iter((0..8).map(|round| format!("--exact shares::{round}")));
    assert_eq!(run_together(8, 8, "", &as_nextest).1, [[1, 0]; 8]);
    assert_eq!(run_together(2, 6, "tests-per-device = 3", &as_nextest).1, [[3, 0]; 2]);
}
