//! What users wait for before a test runs: the first build, and each one after an edit.

use std::fs;

use crate::measure::{compare, output, seconds, usage};
use crate::project::Project;

/// Edits one test of a suite, and times the build.
fn edit_and_build(project: &Project, name: &str) -> impl FnMut() -> f64 {
    let file = format!("tests/{name}.rs");
    let source = fs::read_to_string(project.root.join(&file)).expect("the suite is generated");
    project.suite(name, "");
    move || {
        let edited = format!("black_box({0}), {0}", fastrand::u16(..));
        project.write(&file, &source.replace("black_box(500), 500", &edited));
        seconds(&mut project.cargo(&format!("test --no-run --test {name}")))
    }
}

pub(crate) fn rebuild(project: &Project) {
    let mut libtest = edit_and_build(project, "libtest_t1000");
    let what = "Rebuild after editing one of 1,000 tests, `hwtest-libtest` / libtest";
    compare(
        what,
        "at most 1.15",
        15,
        edit_and_build(&Project::on_stand_in(), "t1000"),
        &mut libtest,
    );
    let what = "The same, `harness = false` / libtest";
    compare(what, "at most 1.5", 15, edit_and_build(project, "t1000"), libtest);
}

pub(crate) fn cold(project: &Project) {
    let peer = Project::on_test_r();
    let [ours, theirs] = [(project, "hwtest"), (&peer, "test-r")].map(|(project, package)| {
        output(&mut project.cargo("fetch"));
        move || {
            let target = project.root.join("cold");
            let mut build = project.cargo(&format!("build --package {package}"));
            // As for any crate from a registry.
            let seconds =
                usage(build.env("CARGO_TARGET_DIR", &target).env("CARGO_INCREMENTAL", "0"))
                    .cpu_seconds;
            fs::remove_dir_all(target).expect("the build made it");
            seconds
        }
    });
    compare(
        "Cold build with dependencies, CPU time, hwtest / test-r",
        "at most 0.6",
        3,
        ours,
        theirs,
    );
}
