//! Runs at the scale of a CI farm: merging journals, their history, and balancing shards.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use support::browser::Browser;

use crate::measure::{compare, median, output, row, seconds, usage};
use crate::project::Project;

pub(crate) const SUITE: &str =
    "#[params(n = 0..1000)] fn t(n: u32) { assert_ne!(n % 20, 0, \"element {n}\"); }";

/// A real journal of 1,000 results with 50 failures, renamed into 100 shards of each of `copies` binaries.
fn journals(project: &Project, copies: usize) -> PathBuf {
    let (real, directory) =
        (project.root.join("journals"), project.root.join(format!("journals-{copies}")));
    if !real.exists() {
        project.suite("failing", "--report-dir").arg(&real).output().expect("the suite starts");
    }
    let mut files =
        fs::read_dir(&real).expect("the run wrote there").flatten().map(|entry| entry.path());
    let journal = files.find(|path| path.extension().is_some_and(|end| end == "jsonl"));
    let text = fs::read_to_string(journal.expect("there is a journal")).expect("a journal is text");
    for shard in 1..=100 {
        let part = format!(r#""first":{shard},"last":{shard},"total":100"#);
        let text = text
            .replacen(r#""first":1,"last":1,"total":1"#, &part, 1)
            .replace("t::", &format!("t{shard}::"));
        for copy in 0..copies {
            let text = text.replacen("suites::failing", &format!("suites::failing{copy}"), 1);
            project.write(&format!("journals-{copies}/{copy}-{shard}.jsonl"), &text);
        }
    }
    directory
}

/// `cargo hwtest report`, wrapped so that its exit code 1 (tests have failed) counts as success.
fn report(tool: &Path, journals: &Path, format: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#""$@"; [ $? = 1 ]"#, "sh"]).arg(tool).arg("report");
    command.arg(journals).args(["--format", format]);
    command
}

pub(crate) fn merge(project: &Project) {
    let tool = crate::project::subcommand();
    let report = |copies, format| report(&tool, &journals(project, copies), format);
    for format in ["text", "html"] {
        let [(time, memory), (ten_time, ten_memory)] = [1, 10].map(|copies| {
            let mut command = report(copies, format);
            (median((0..3).map(|_| seconds(&mut command)).collect()), usage(&command).megabytes)
        });
        let what = format!("Merging 100,000 results with 5,000 failures, as {format}");
        row(&what, &format!("{time:.2} s, {memory:.0} MB"), "");
        let growth = format!("time {:.1}, memory {:.1}", ten_time / time, ten_memory / memory);
        row("Ten times that / the above", &growth, &format!("{ten_time:.2} s, {ten_memory:.0} MB"));
    }
    let [time, ten_time] = [1, 10].map(|copies| {
        let mut browser = Browser::start(1280, 800);
        browser.open(&project.write("report.html", &output(&mut report(copies, "html"))), "");
        ["t", "t17::", "failed assertion", "no such words"]
            .map(|text| browser.search(text))
            .into_iter()
            .fold(0.0, f64::max)
    });
    row("The slowest of four searches on that page", &format!("{time:.0} ms"), "");
    row(
        "On ten times that / the above",
        &format!("{:.1}", ten_time / time),
        &format!("{ten_time:.0} ms"),
    );
}

pub(crate) fn history(project: &Project) {
    let night = journals(project, 1);
    let link = |number| {
        let directory = project.root.join(format!("night-{number}"));
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir(&directory).expect("the directory is made");
        for file in fs::read_dir(&night).expect("the journals are there").flatten() {
            fs::hard_link(file.path(), directory.join(file.file_name())).expect("the link is made");
        }
        directory
    };
    let (nights, tool) = (Vec::from_iter((0..30).map(link)), crate::project::subcommand());
    for format in ["text", "html"] {
        let (mut history, mut report) = (Command::new(&tool), report(&tool, &night, format));
        history.arg("history").args(&nights).args(["--format", format]);
        let what =
            format!("The history of 30 runs of 100,000 results / the report of one, as {format}");
        compare(&what, 5, || seconds(&mut history), || seconds(&mut report));
        row("That history's memory", &format!("{:.0} MB", usage(&history).megabytes), "");
    }
}

pub(crate) fn balance(project: &Project) {
    // From 10 ms to 3 minutes, with most tests short.
    let mut rng = fastrand::Rng::with_seed(1);
    let costs: BTreeMap<String, f64> = (0..1_000)
        .map(|n| (format!("t{n:05}"), 0.01 * 18_000f64.powf(rng.f64().powi(2))))
        .collect();
    let timings = project.write(
        "timings.json",
        &json!({"version": 1, "binaries": {"suites::t1000": costs}}).to_string(),
    );
    let load = |shard| -> f64 {
        let list = output(
            project.suite("t1000", &format!("--list --shard {shard}/40 --timings")).arg(&timings),
        );
        list.lines().filter_map(|line| line.strip_suffix(": test")).map(|name| costs[name]).sum()
    };
    let longest = (1..=40).map(load).fold(0.0, f64::max);
    // No split can beat the mean, or the longest test.
    let bound = costs.values().copied().fold(costs.values().sum::<f64>() / 40.0, f64::max);
    row(
        "Longest of 40 shards on skewed timings / a lower bound",
        &format!("{:.3}", longest / bound),
        &format!("{longest:.1} s, {bound:.1} s"),
    );
}
