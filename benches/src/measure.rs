//! Timing whole commands against each other.

use std::process::{Command, Stdio};
use std::time::Instant;

/// Standard output is a pipe, as under cargo in CI. The command must succeed.
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().expect("the command starts");
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub(crate) fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    output(command);
    start.elapsed().as_secs_f64()
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The peak memory of the command's largest process in MB, by GNU time.
pub(crate) fn megabytes(command: &Command) -> f64 {
    let mut timed = Command::new("time");
    timed
        .args(["-f", "%M"])
        .arg(command.get_program())
        .args(command.get_args())
        .stdout(Stdio::null());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let report = timed.output().expect("GNU time is installed").stderr;
    let kib =
        String::from_utf8_lossy(&report).lines().last().and_then(|line| line.parse::<f64>().ok());
    kib.expect("GNU time prints a number") * 1024.0 / 1e6
}

/// Runs the two in turn, so that noise hits both alike, and prints the median of `a / b`.
pub(crate) fn compare(
    what: &str,
    target: &str,
    rounds: usize,
    mut a: impl FnMut() -> f64,
    mut b: impl FnMut() -> f64,
) {
    let pairs: Vec<(f64, f64)> = (0..rounds).map(|_| (a(), b())).collect();
    let ratio = median(pairs.iter().map(|(a, b)| a / b).collect());
    let (a, b) = pairs.into_iter().unzip();
    row(what, &format!("{ratio:.2}"), target, &format!("{:.3} s, {:.3} s", median(a), median(b)));
}

pub(crate) fn row(what: &str, result: &str, target: &str, detail: &str) {
    println!("| {what} | {result} | {target} | {detail} |");
}
