//! A profiler's suite: one program in several modes and under a launcher, with checks on what it
//! prints and on the trace that it leaves.

#[macro_use]
extern crate hwtest;
hwtest::main!();
hwtest::defaults! {
    #[hw(CPU)]
    #[requires("os == linux")]
}

use std::path::Path;

use hwtest::command::{Command, Launcher, Wrapper};
use hwtest::{Fact, Param, Version};

/// `TRACER_PREFIX` points the suite at an installed tracer, instead of the one just built.
#[probe]
fn tracer_location() -> Result<&'static str, String> {
    match std::env::var_os("TRACER_PREFIX") {
        None => Ok("build_tree"),
        Some(_) if Path::new(&tracer()).exists() => Ok("installed"),
        Some(_) => Err(format!("TRACER_PREFIX is set, but there is no {}", tracer())),
    }
}

#[probe]
fn glibc() -> Option<Version> {
    let output = std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    Version::find(&String::from_utf8_lossy(&output.stdout))
}

fn tracer() -> String {
    let installed = std::env::var("TRACER_PREFIX").map(|prefix| format!("{prefix}/bin/tracer"));
    installed.unwrap_or_else(|_| hwtest::program("tracer").display().to_string())
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    Baseline,
    Sampling,
    Rewrite,
}

fn workload(mode: Mode) -> Command {
    let wrapper = match mode {
        Mode::Baseline => Wrapper::none(),
        Mode::Sampling => Wrapper::prefix([&tracer(), "sample"]),
        Mode::Rewrite => {
            Wrapper::rewrite(hwtest::command(tracer()).args(["rewrite", "traced"]), "traced")
        }
    };
    hwtest::command(hwtest::program("workload")).current_dir(hwtest::dir()).wrapper(wrapper)
}

fn validator() -> Command {
    hwtest::command(hwtest::program("check-trace"))
}

#[test]
#[params(mode = [Mode::Baseline, Mode::Sampling, Mode::Rewrite])]
fn tracing_does_not_change_the_result(mode: Mode) {
    let output = workload(mode).arg("10000").run();
    output.stdout_is("1229 primes\n");
    match mode {
        Mode::Baseline => output.lacks("tracer"),
        Mode::Sampling | Mode::Rewrite => {
            output.stderr_matches(r"^tracer: \d+ events").validate("trace-0.json", &validator())
        }
    };
}

#[test]
#[requires("tracer_location == build_tree or glibc >= 2.17")]
#[depends_on(tracing_does_not_change_the_result)]
fn probes_record_each_phase() {
    let output = workload(Mode::Rewrite).arg("100").run();
    output.rewrite_step().lacks("(?i)error");
    output.json_is("trace-0.json", "/source", "probes").json_is(
        "trace-0.json",
        "/events/1/name",
        "count",
    );
}

#[test]
#[depends_on(tracing_does_not_change_the_result)]
fn a_sampled_trace_names_its_source() {
    let traces = hwtest::dir_of("tracing_does_not_change_the_result::Sampling");
    validator().arg("trace-0.json").current_dir(traces).run().json_is(
        "trace-*.json",
        "/source",
        "sampling",
    );
}

#[test]
fn the_programs_failure_is_passed_on() {
    workload(Mode::Sampling)
        .arg("many")
        .expect_code(1)
        .run()
        .matches("InvalidDigit")
        .file_exists("trace-0.json");
}

/// Without MPI, the workload runs as a single process with no launcher.
#[test]
#[tags(slow)]
#[params(mode = [Mode::Sampling, Mode::Rewrite])]
fn each_rank_writes_a_trace(mode: Mode) {
    let ranks = if hwtest::fact("mpi") == Some(Fact::Bool(true)) { 2 } else { 1 };
    let output =
        workload(mode).arg("1000").launcher((ranks > 1).then(|| Launcher::mpiexec(ranks))).run();
    output.file_exists(format!("trace-{}.json", ranks - 1)).validate("trace-*.json", &validator());
}

/// Returns the Python versions listed in `TRACER_PYTHONS`, such as `3.11:3.12`, or else `python3`.
/// A version that is not installed becomes a skip.
fn pythons() -> Vec<Param<String>> {
    let python = |version: &str| {
        let program = format!("python{version}");
        match hwtest::fact(&format!("exe({program})")) {
            Some(Fact::Bool(true)) => Param::new(version, program),
            _ => Param::skip(version, format!("{program} is not installed")),
        }
    };
    std::env::var("TRACER_PYTHONS").unwrap_or("3".into()).split(':').map(python).collect()
}

#[test]
#[tags(slow)]
#[params(python = pythons())]
fn an_interpreter_can_be_sampled(python: String) {
    hwtest::command(python)
        .stdin("print(sum(range(1000)))")
        .current_dir(hwtest::dir())
        .wrapper(Wrapper::prefix([&tracer(), "sample"]))
        .run()
        .stdout_is("499500\n")
        .file_matches("trace-0.json", r#""name":"[A-Z] \(\w+"#);
}
