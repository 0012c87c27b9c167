//! What adopting hwtest costs a package: one package on libtest, and the same package after
//! `cargo hwtest init`. hwtest comes from a git URL, so these benchmarks measure the last commit
//! and not the working tree.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::measure::{compare, output, row, seconds, usage};
use crate::project::{Project, executable, subcommand, tests, workspace};
use crate::speed::timed;

static ENGINE: LazyLock<PathBuf> = LazyLock::new(subcommand);
static LIBTEST: LazyLock<Project> = LazyLock::new(|| package("libtest"));
static BUILDS: LazyLock<[(&str, Project); 2]> = LazyLock::new(|| {
    [("default", adopted("default", &[])), ("thin", adopted("thin", &["--thin"]))]
});

fn package(name: &str) -> Project {
    let project = Project { root: workspace().join("target/benches-adoption").join(name) };
    let _ = fs::remove_file(project.root.join("Cargo.lock"));
    let manifest = "[package]\nname = 'app'\nedition = '2024'\nautotests = false\n[workspace]\n";
    let targets = [20, 1_000, 10_000].map(|count| {
        project.write(&format!("tests/t{count}.rs"), &tests(count, ""));
        // `test = false` keeps `init` from building the large targets twice.
        format!("[[test]]\nname = 't{count}'\ntest = {}\n", count == 20)
    });
    project.write("Cargo.toml", &(manifest.to_owned() + &targets.concat()));
    project
}

fn url() -> String {
    format!("file://{}", workspace().display())
}

fn adopted(name: &str, flags: &[&str]) -> Project {
    let (project, mut init) = (package(name), Command::new(&*ENGINE));
    init.args(["init", "--git", &url()]).args(flags).current_dir(&project.root);
    output(init.env("CARGO_TARGET_DIR", project.root.join("target")));
    project
}

/// Prints two rows: the default build against libtest, and the thin build against libtest.
fn against_libtest<F: FnMut() -> f64>(what: &str, rounds: usize, measure: impl Fn(&Project) -> F) {
    for (build, project) in &*BUILDS {
        compare(&format!("{what}, {build} / libtest"), rounds, measure(project), measure(&LIBTEST));
    }
}

pub(crate) fn size(_: &Project) {
    let megabytes = |project: &Project| {
        let binary = executable(&mut project.cargo("test --no-run --test t20"));
        format!("{:.0} MB", binary.metadata().expect("it is built").len() as f64 / 1e6)
    };
    for (build, project) in &*BUILDS {
        let libtests = format!("{} on libtest", megabytes(&LIBTEST));
        row(&format!("A binary with 20 tests, {build}"), &megabytes(project), &libtests);
    }
}

/// Returns a closure that edits one test in a suite of `count`, and times `cargo test`.
fn edit_and_run(project: &Project, count: usize) -> impl FnMut() -> f64 + use<> {
    let (file, source) = (project.root.join(format!("tests/t{count}.rs")), tests(count, ""));
    let mut cargo = project.cargo(&format!("test --test t{count}"));
    output(cargo.env("HWTEST_ENGINE", &*ENGINE));
    move || {
        let edited = format!("black_box({0}), {0}", fastrand::u16(..));
        fs::write(&file, source.replace("black_box(10), 10", &edited))
            .expect("the file is written");
        seconds(&mut cargo)
    }
}

pub(crate) fn edit(_: &Project) {
    against_libtest("Edit, rebuild and run 20 tests", 21, |it| edit_and_run(it, 20));
    against_libtest("The same with 1,000", 9, |it| edit_and_run(it, 1_000));
}

pub(crate) fn cold(_: &Project) {
    let cpu_seconds = |project: &Project| {
        output(&mut project.cargo("fetch"));
        let (mut build, target) =
            (project.cargo("test --no-run --test t20"), project.root.join("cold"));
        move || {
            let seconds = usage(build.env("CARGO_TARGET_DIR", &target)).cpu_seconds;
            fs::remove_dir_all(&target).expect("the build made it");
            seconds
        }
    };
    let [(_, default), (_, thin)] = &*BUILDS;
    compare("Cold build, CPU time, thin / default", 3, cpu_seconds(thin), cpu_seconds(default));
}

fn large_suite(words: &'static str) -> impl Fn(&Project) -> Box<dyn FnMut() -> f64> {
    move |project| {
        let mut suite = project.suite("t10000", words);
        suite.env("HWTEST_ENGINE", &*ENGINE);
        Box::new(timed(suite))
    }
}

pub(crate) fn trivial(_: &Project) {
    against_libtest("10,000 trivial tests", 31, large_suite(""));
}

pub(crate) fn select(_: &Project) {
    against_libtest("`--list` of 10,000", 101, large_suite("--list"));
    against_libtest("`--exact` one of 10,000", 101, large_suite("--exact t05000"));
}
