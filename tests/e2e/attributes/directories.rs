//! A test's own directory (`hwtest::dir`, `dir_of` and `#[preserve]`), and when it is kept.

use support::Sandbox;

const CASES_SUITE: &str = env!("CARGO_BIN_EXE_cases");
const SUITES_SUITE: &str = env!("CARGO_BIN_EXE_suites");

/// Runs the suite, and returns the files in each test directory that is left afterwards.
fn kept_directories(words: &str) -> Vec<Vec<String>> {
    let sandbox = Sandbox::default();
    sandbox.write("outside/precious", "");
    let run = sandbox.run(CASES_SUITE, words);
    assert_eq!(sandbox.list("outside"), ["precious"]);
    let names = sandbox.list("").into_iter().filter(|name| name.starts_with("hwtest-directories"));
    let files = |name: String| {
        run.says(&name);
        [sandbox.list(&name), sandbox.list(&format!("{name}/logs"))].concat()
    };
    names.map(files).collect()
}

#[test]
fn a_directory_is_kept_on_failure_or_on_request() {
    let all = ["link", "logs", "trace.json", "0.bin", "0.txt"];
    assert!(kept_directories("directories::passes").is_empty());
    assert_eq!(kept_directories("directories::passes --keep-output always"), [all]);
    assert_eq!(kept_directories("directories::crashes"), [all, all]);
    assert!(kept_directories("directories::crashes --keep-output never").is_empty());
    assert_eq!(kept_directories("directories::preserves"), [["logs", "trace.json", "0.txt"]]);
}

#[test]
fn a_producers_directory_lives_for_its_dependants_and_a_rerun_replaces_what_is_preserved() {
    let sandbox = Sandbox::default();
    let directories = || {
        Vec::from_iter(sandbox.list("").into_iter().filter(|name| name.starts_with("hwtest-trace")))
    };
    let runs = ["--test-threads 4", "--repeat 2", "--isolation process"].map(|words| {
        let run = sandbox.run(SUITES_SUITE, &format!("trace {words}"));
        run.passed().says("8 passed").says(&directories()[0]);
        directories()
    });
    assert!(runs[0].len() == 2 && runs.iter().all(|run| *run == runs[0]), "{runs:?}");
    assert_eq!(sandbox.list(&runs[0][0]), ["trace"]);
}

#[test]
fn a_directory_is_never_that_of_a_namesake() {
    Sandbox::default().run(SUITES_SUITE, "namesakes").passed().says("3 passed");
}
