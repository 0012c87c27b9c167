//! Builds one source for libtest and for hwtest, and checks that each command line gives the same
//! output and exit code under both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use support::{Run, Runnable, Sandbox};

const ON_HWTEST: &str = env!("CARGO_BIN_EXE_drop_in");

/// The fixture `drop_in`, built with libtest as its harness.
static ON_LIBTEST: LazyLock<PathBuf> = LazyLock::new(|| {
    let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drop_in_on_libtest");
    // Build in the same directory as cargo does, so that both binaries print the same source path.
    let mut rustc = Command::new("rustc");
    rustc.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    rustc
        .args(["--test", "--edition=2024", "tests/fixtures/drop_in.rs", "-o"])
        .arg(&binary)
        .run()
        .passed();
    binary
});

/// Removes from the output what differs between any two runs, and what hwtest adds to a failure.
fn normalize(text: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rules = [
            (r"\d+\.\d+(e-?\d+)?|\d+e-\d+", "TIME"),
            (r"' \(\d+\) panicked", "' panicked"),
            (r"TypeId\(\w+\)", "TypeId"),
            // Rust prints this hint once per process, and hwtest uses several processes.
            (r"note: run with `RUST_BACKTRACE=1`[^\n\\]*(\n|\\n)", ""),
            (r"(?m)^---- .* ----\nrerun: .*\n\n|^rerun: .*\n", ""),
            (r#"(, "panic": \{.*\})?, "rerun": ".*" \}"#, " }"),
            (r"\x1b\(B\x1b\[m", "\x1b[0m"),
            (r"\n+(---- |failures:)", "\n$1"),
        ];
        rules.map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement)).into()
    });
    RULES
        .iter()
        .fold(text.to_owned(), |text, (pattern, with)| pattern.replace_all(&text, *with).into())
}

/// Runs the libtest build and then the hwtest build. Returns each one's run and `--logfile`.
fn run_both(words: &str, variables: &[(&str, &str)]) -> [(Run, String); 2] {
    [(ON_LIBTEST.as_path(), "-Zunstable-options"), (Path::new(ON_HWTEST), "")].map(
        |(binary, unlock)| {
            let sandbox = Sandbox::default();
            let mut command = sandbox.command(binary, &format!("{unlock} {words}"));
            command
                .envs([("RUSTC_BOOTSTRAP", "1"), ("RUST_TEST_THREADS", "1")])
                .envs(variables.iter().copied());
            (command.run(), sandbox.read("log"))
        },
    )
}

#[track_caller]
fn assert_same(words: &str, variables: &[(&str, &str)]) {
    let [(libtest, their_log), (ours, our_log)] = run_both(words, variables);
    assert_eq!(normalize(&ours.stdout), normalize(&libtest.stdout), "stdout for `{words}`");
    assert_eq!(normalize(&our_log), normalize(&their_log), "the log for `{words}`");
    assert_eq!(ours.code, libtest.code, "the exit code for `{words}`");
}

#[test]
fn every_selection_in_every_format() {
    let selections = [
        "",
        "passes",
        "pass returns_ok",
        "nothing_has_this_name",
        "--exact passes panics",
        "--exact panics::any r#match",
        "--skip w --skip panics",
        "--exact --skip fails --skip w1",
        "--ignored",
        "--include-ignored ignored",
        "--exact ignored::with_reason",
        "--exclude-should-panic",
        "--bench panics ignored",
        "--bench --test passes",
        "--fail-fast --skip w --format=pretty --list",
    ];
    let formats =
        ["", "-q", "--format json", "--list", "--list --format terse", "--list --format json"];
    for selection in selections {
        for format in
            formats.iter().filter(|format| format.is_empty() || !selection.contains("--format"))
        {
            assert_same(&format!("{selection} {format}"), &[]);
        }
    }
}

#[test]
fn the_other_flags_and_variables() {
    for words in [
        "--show-output --skip w",
        "--show-output -q passes",
        "--show-output --format json --skip w",
        "--nocapture passes",
        "--no-capture --nocapture passes",
        "--report-time --skip w",
        "--report-time --format json passes ignored",
        "--ensure-time passes",
        "--force-run-in-process --skip w",
        "--logfile log --skip w",
        "--logfile log --list",
        "--test-threads 4 --exact fails",
        "--shuffle-seed 7 passes",
        "--color never passes",
        // IntelliJ runs a test with these flags.
        "--format=json --exact --show-output passes",
    ] {
        assert_same(words, &[]);
    }
    assert_same("passes", &[("RUST_TEST_NOCAPTURE", "1")]);
    assert_same("passes", &[("RUST_TEST_NOCAPTURE", "0"), ("RUST_TEST_SHUFFLE_SEED", "3")]);
    // libtest takes its colour codes from terminfo.
    if Path::new("/lib/terminfo/x/xterm").exists() {
        assert_same("--color always --skip w", &[("TERM", "xterm")]);
    }
}

#[test]
fn misuse_exits_alike() {
    for words in [
        "--nonsense",
        "--test-threads 0",
        "--ignored --include-ignored",
        "--format x",
        "--skip",
        "--color x",
        "--shuffle-seed x",
        "--help",
    ] {
        let [(libtest, _), (ours, _)] = run_both(words, &[]);
        assert_eq!(ours.code, libtest.code, "{words}");
    }
    run_both("", &[("RUST_TEST_THREADS", "none")])[1]
        .0
        .failed()
        .says("RUST_TEST_THREADS is `none`");
}

#[test]
fn fail_fast_stops_alike_and_we_count_the_rest() {
    let [(libtest, _), (ours, _)] = run_both("--fail-fast", &[]);
    let result = "FAILED. 0 passed; 1 failed; 0 ignored";
    libtest.failed().says(result);
    ours.failed().says(result).says("116 not run");
}

#[test]
fn junit_has_libtests_cases_and_also_the_skips() {
    let cases =
        Regex::new(r#"<testcase classname="\w+" name="[^"]+"|<failure|tests="\d+"|failures="\d+""#)
            .unwrap();
    // libtest's own writer panics on a message of several lines.
    let [libtest, ours] =
        run_both("--format junit --skip ignored --skip other_", &[]).map(|(run, _)| {
            cases.find_iter(&run.failed().stdout).map(|m| m.as_str().to_owned()).collect::<Vec<_>>()
        });
    assert!(ours.len() > 100);
    assert_eq!(ours, libtest);
    run_both("--format junit ignored", &[])[1].0.passed().says(r#"<skipped message="too slow"/>"#);
}

#[test]
fn a_seed_gives_one_order_and_another_seed_another() {
    let order = |seed| {
        normalize(&run_both(&format!("w1 --shuffle-seed {seed}"), &[])[1].0.stdout)
            .replace(&format!("seed: {seed}"), "")
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_backtrace_ends_near_the_test() {
    let run =
        Sandbox::default().command(ON_HWTEST, "--exact fails").env("RUST_BACKTRACE", "1").run();
    run.failed().says("drop_in::fails").lacks("hwtest::worker");
}
