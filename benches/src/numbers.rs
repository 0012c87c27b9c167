//! What it costs to compare numbers, in the dev profile.

use crate::growth::tenfold;
use crate::measure::{compare, output, row, usage};
use crate::project::Project;

/// The measured tests. Their lists have `COUNT` values, and are close but not equal bit for bit, so
/// that no shortcut for equal values applies.
pub(crate) const SUITE: &str = r#"
fn values(error: f32) -> Vec<f32> {
    let piece = Vec::from_iter((0..1024u16).map(|n| f32::from(n) * (1.0 + error)));
    let mut values = piece.repeat((count() as usize).div_ceil(1024));
    values.truncate(count() as usize);
    values
}

fn timed(check: fn(&[f32], &[f32])) {
    let (got, want) = (values(5e-7), values(0.0));
    let start = std::time::Instant::now();
    check(&got, &want);
    println!("\ntook {}", start.elapsed().as_secs_f64());
}

#[test] fn asserted() { timed(|got, want| assert_close!(got, want)) }

#[test] fn in_a_loop() {
    timed(|got, want| for (got, want) in got.iter().zip(want) {
        assert!((got - want).abs() <= 1e-5 + 1.3e-6 * want.abs());
    })
}

#[variants(v0("N=0"), v1("N=1"), v2("N=2"), v3("N=3"), v4("N=4"), v5("N=5"), v6("N=6"), v7("N=7"))]
#[agree(rtol = 1e-4)]
fn agreed() -> Vec<f32> { values(std::env::var("N").unwrap().parse::<f32>().unwrap() * 1e-6) }
"#;

const VALUES_IN_64_MIB: u32 = 16 << 20;

pub(crate) fn numbers(project: &Project) {
    let timed = |test: &str| {
        let mut command = project.suite("numbers", &format!("--exact {test} --nocapture"));
        move || {
            let printed = output(command.env("COUNT", "10000000"));
            let seconds = printed.lines().find_map(|line| line.strip_prefix("took "));
            seconds.and_then(|it| it.parse().ok()).expect("the test prints its time")
        }
    };
    let what = "`assert_close!` on 10 million `f32` / a plain loop";
    compare(what, 9, timed("asserted"), timed("in_a_loop"));

    let agreed = || project.suite("numbers", "agreed");
    let run = usage(agreed().env("COUNT", VALUES_IN_64_MIB.to_string()));
    row(
        "Eight instances of 64 MiB under `#[agree]`: the largest process",
        &format!("{:.0} MB", run.megabytes),
        &format!("{:.1} s of CPU time", run.cpu_seconds),
    );
    let asserted = project.suite("numbers", "asserted");
    tenfold("Values in `assert_close!`", asserted, 10_000_000, |_, _| ());
    tenfold("Values in each of eight instances", agreed(), VALUES_IN_64_MIB / 10, |_, _| ());
}
