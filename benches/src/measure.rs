//! Timing whole commands against each other.

use std::process::{Command, Stdio};
use std::time::Instant;

/// Runs a command, which must succeed, and returns its standard output. That stream is a pipe, as
/// it is under cargo in CI.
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

pub(crate) struct Usage {
    /// User and system time of the command and its descendants.
    pub(crate) cpu_seconds: f64,
    /// Peak resident memory of the largest of those processes.
    pub(crate) megabytes: f64,
}

/// What GNU time reports for a command, which must succeed.
pub(crate) fn usage(command: &Command) -> Usage {
    let mut timed = Command::new("time");
    timed.args(["-f", "%U %S %M"]).arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref())).stdout(Stdio::null());
    let output = timed.output().expect("GNU time is installed");
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {report}");
    let numbers = report.lines().last().unwrap_or_default().split(' ');
    let numbers: Vec<f64> =
        numbers.map(|number| number.parse().expect("GNU time prints numbers")).collect();
    Usage { cpu_seconds: numbers[0] + numbers[1], megabytes: numbers[2] * 1024.0 / 1e6 }
}

/// Prints the median of `a / b`. The two measurements alternate, so that noise hits both alike.
pub(crate) fn compare(
    what: &str,
    rounds: usize,
    mut a: impl FnMut() -> f64,
    mut b: impl FnMut() -> f64,
) {
    let pairs: Vec<(f64, f64)> = (0..rounds).map(|_| (a(), b())).collect();
    let ratio = median(pairs.iter().map(|(a, b)| a / b).collect());
    let (a, b) = pairs.into_iter().unzip();
    row(what, &format!("{ratio:.2}"), &format!("{:.3} s, {:.3} s", median(a), median(b)));
}

pub(crate) fn row(what: &str, result: &str, detail: &str) {
    println!("| {what} | {result} | {detail} |");
}
