//! `cargo hwtest run`, against `cargo test` and nextest. Each command's time includes cargo's.

use std::path::PathBuf;
use std::process::Command;

use crate::devices::machine_file;
use crate::measure::{compare, median, output, row, seconds, usage};
use crate::project::{PRELUDE, Project, executables, subcommand, tests};
use crate::speed::timed;

/// `cargo hwtest run`, from a release build as `cargo install` makes it.
fn run(project: &Project) -> Command {
    let mut command = Command::new(subcommand());
    command.arg("run").current_dir(&project.root).env("CARGO", env!("CARGO"));
    command.env("CARGO_TARGET_DIR", project.root.join("target"));
    command
}

fn run_without_cargo(project: &Project, binaries: &[PathBuf]) -> Command {
    let mut command = run(project);
    for binary in binaries {
        command.arg("--binary").arg(binary);
    }
    command
}

fn built(project: &Project) -> Vec<PathBuf> {
    executables(&mut project.cargo("test --no-run"))
}

pub(crate) fn gpus(_: &Project) {
    let source = "use std::{sync::LazyLock, thread::sleep, time::Duration};\n\
        static CONTEXT: LazyLock<()> = LazyLock::new(|| sleep(Duration::from_millis(300)));\n\
        #[gpu] #[params(_n = 0..10)] fn t(_n: u32) { *CONTEXT; sleep(Duration::from_millis(30)); }";
    let project = Project::of_copies("gpus", 16, false, &format!("{PRELUDE}{source}"));
    let (binaries, machine) = (built(&project), machine_file(&project, 8));
    // Each GPU serves two binaries.
    let ideal = 2.0 * (0.3 + 10.0 * 0.03);
    for (what, mut command) in [
        ("`cargo hwtest run --binary`, so without cargo", run_without_cargo(&project, &binaries)),
        ("`cargo hwtest run`", run(&project)),
        ("`cargo test`", project.cargo("test")),
        ("nextest", project.cargo("nextest run -j 8")),
    ] {
        command
            .env("HWTEST_MACHINE", &machine)
            .env("RUST_TEST_THREADS", "8")
            .env_remove("CUDA_VISIBLE_DEVICES");
        let time = median((0..5).map(|_| seconds(&mut command)).collect());
        let what = format!("16 binaries of 10 GPU tests on 8 GPUs, {what} / the ideal");
        row(&what, &format!("{:.2}", time / ideal), &format!("{time:.3} s, {ideal:.3} s"));
    }
}

pub(crate) fn trivial(_: &Project) {
    let ours = Project::of_copies("trivial", 50, false, &format!("{PRELUDE}{}", tests(200, "")));
    let libtest = Project::of_copies("trivial-libtest", 50, true, &tests(200, ""));
    [&ours, &libtest].into_iter().for_each(|project| drop(built(project)));
    let what = "50 binaries of 200 trivial tests, nextest on libtest / `cargo hwtest run`";
    compare(what, 3, timed(libtest.cargo("nextest run")), timed(run(&ours)));
    for (harness, project) in [("hwtest", &ours), ("libtest", &libtest)] {
        let what = format!("The same, `cargo hwtest run` / `cargo test` on {harness}");
        compare(&what, 15, timed(run(&ours)), timed(project.cargo("test")));
    }
}

/// Compares 500 binaries with 50. They are hard links to one file, since 500 builds take too long.
pub(crate) fn growth(_: &Project) {
    let project = Project::of_copies("growth", 1, false, &format!("{PRELUDE}{}", tests(200, "")));
    let (binary, links) =
        (built(&project).remove(0), tempfile::tempdir_in(&project.root).expect("it is made"));
    let binaries = Vec::from_iter((0..500).map(|number| links.path().join(format!("t{number}"))));
    binaries.iter().for_each(|link| std::fs::hard_link(&binary, link).expect("it is linked"));
    let [few, many] = [50, 500].map(|count| {
        let mut command = run_without_cargo(&project, &binaries[..count]);
        assert!(output(&mut command).contains(&format!("{} passed", count * 200)));
        let runs = Vec::from_iter((0..5).map(|_| usage(&command)));
        [
            runs.iter().map(|it| it.cpu_seconds).collect(),
            runs.iter().map(|it| it.megabytes).collect(),
        ]
        .map(median)
    });
    row(
        "500 binaries / 50: CPU time, memory",
        &format!("{:.1}, {:.1}", many[0] / few[0], many[1] / few[1]),
        &format!("{:.2} s, {:.2} s; {:.0} MB, {:.0} MB", many[0], few[0], many[1], few[1]),
    );
}
