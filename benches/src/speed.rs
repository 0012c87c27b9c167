//! Running tests, against nextest and test-r.

use std::process::Command;

use crate::measure::{compare, output, seconds};
use crate::project::Project;

pub(crate) fn timed(mut command: Command) -> impl FnMut() -> f64 {
    move || seconds(&mut command)
}

pub(crate) fn journal(project: &Project) {
    let mut reporting = project.suite("t10000", "--report-dir");
    reporting.arg(project.root.join("reports"));
    let what = "10,000 trivial tests, with `--report-dir` / without";
    compare(what, 31, timed(reporting), timed(project.suite("t10000", "")));
}

/// A command that runs a target under nextest, from saved metadata, so that cargo's own time is not
/// counted against nextest.
pub(crate) fn nextest_on(project: &Project, target: &str) -> Command {
    let list =
        format!("nextest list --test {target} --list-type binaries-only --message-format json");
    let binaries = project.write("target/binaries.json", &output(&mut project.cargo(&list)));
    let metadata = output(&mut project.cargo("metadata --format-version 1 --no-deps"));
    let mut nextest = project.cargo("nextest run -j 2 --binaries-metadata");
    nextest
        .arg(binaries)
        .arg("--cargo-metadata")
        .arg(project.write("target/metadata.json", &metadata));
    nextest
}

fn under_nextest(project: &Project, suite: &str) -> impl FnMut() -> f64 {
    timed(nextest_on(project, &format!("libtest_{suite}")))
}

pub(crate) fn nextest(project: &Project) {
    let ours = |words| timed(project.suite("t1000", words));
    compare("1,000 trivial tests, nextest / hwtest", 5, under_nextest(project, "t1000"), ours(""));
    compare(
        "1,000 tests with `--isolation process`, hwtest / nextest",
        5,
        ours("--isolation process"),
        under_nextest(project, "t1000"),
    );
}

pub(crate) fn test_r(project: &Project) {
    let theirs = Project::on_test_r().suite("t1000", "--test-threads 2");
    let ours = project.suite("t1000", "");
    compare("1,000 trivial tests, test-r / hwtest", 15, timed(theirs), timed(ours));
}

pub(crate) fn start_up(project: &Project) {
    let what = "200 tests with 200 ms of start-up per process, nextest / hwtest";
    compare(what, 1, under_nextest(project, "start_up"), timed(project.suite("start_up", "")));
}

pub(crate) fn skips(project: &Project) {
    let what = "40 tests after 200 ms of start-up, that skip / that return";
    let [skips, returns] = ["skips::", "returns::"].map(|it| timed(project.suite("skips", it)));
    compare(what, 15, skips, returns);
}
