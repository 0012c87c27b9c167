//! How the cost of a run grows with its size.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::measure::{Usage, median, output, row, usage};
use crate::project::Project;

/// Each suite takes its size from `COUNT`.
pub(crate) const SUITES: [(&str, &str); 5] = [
    ("many", "#[test] #[params(n = 0..count())] fn t(n: u32) { std::hint::black_box(n); }"),
    (
        "vec",
        r#"#[test] #[params(_f = Vec::from_iter((0..count()).map(|n| format!("case{n}"))))] fn t(_f: String) {}"#,
    ),
    (
        "depends",
        "#[test] #[params(_n = 0..count() / 2)] fn first(_n: u32) {}\n\
         #[test] #[params(_n = 0..count() / 2)] #[depends_on(first)] fn second(_n: u32) {}",
    ),
    ("mended", "#[test] #[params(_n = 0..count())] fn t(_n: u32) {}"),
    (
        "variants",
        r#"#[variants(default, a("A=1"), b("B=1"), c("C=1"))] #[params(_n = 0..count() / 4)] fn t(_n: u32) { print!("{}", std::process::id()); }"#,
    ),
];

/// Prints what ten times `count` costs, as a multiple of what `count` does.
pub(crate) fn tenfold(
    what: &str,
    mut command: Command,
    count: u32,
    prepare: impl Fn(&mut Command, u32),
) {
    let mut measure = |count: u32| {
        prepare(command.env("COUNT", count.to_string()), count);
        usage(&command)
    };
    let mut pairs = vec![[count * 10, count].map(&mut measure)];
    // Short runs are the noisiest.
    let rounds = if pairs[0][0].cpu_seconds > 10.0 { 3 } else { 11 };
    pairs.extend((1..rounds).map(|_| [count * 10, count].map(&mut measure)));
    let ratio = |of: fn(&Usage) -> f64| median(pairs.iter().map(|[a, b]| of(a) / of(b)).collect());
    let [large, small] = &pairs[0];
    row(
        &format!("{what}: {} / {count}", count * 10),
        &format!("CPU {:.1}, memory {:.1}", ratio(|it| it.cpu_seconds), ratio(|it| it.megabytes)),
        &format!(
            "{:.2} s, {:.2} s; {:.0} MB, {:.0} MB",
            large.cpu_seconds, small.cpu_seconds, large.megabytes, small.megabytes
        ),
    );
}

/// Writes the `--rerun-failed` record of a run in which every test failed. A real run of that kind
/// would start a worker for each test.
fn record_failures(command: &mut Command, count: u32) {
    let mut path = command.get_program().to_owned();
    path.push(".hwtest-failed");
    let names: String = (0..count).map(|number| format!("t::{number}\n")).collect();
    std::fs::write(path, names).expect("the record is written");
}

pub(crate) fn growth(project: &Project) {
    let as_it_is = |_: &mut Command, _| ();
    tenfold("A range of parameters", project.suite("many", ""), 10_000, as_it_is);
    tenfold("A `Vec` of parameters", project.suite("vec", ""), 2_000, as_it_is);

    tenfold("Parameters that depend on parameters", project.suite("depends", ""), 2_000, as_it_is);
    tenfold("Passes after recorded failures", project.suite("mended", ""), 2_000, record_failures);
    tenfold(
        "Variants with `--isolation none`",
        project.suite("variants", "--isolation none"),
        2_000,
        as_it_is,
    );

    let events =
        output(project.suite("variants", "--format json --show-output").env("COUNT", "40000"));
    let pid = |line| Some(serde_json::from_str::<Value>(line).ok()?["stdout"].as_str()?.to_owned());
    let workers: BTreeSet<String> = events.lines().filter_map(pid).collect();
    row("Workers started for 10,000 tests in 4 variants", &workers.len().to_string(), "");
}
