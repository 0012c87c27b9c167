//! `cargo hwtest archive`, and the `run` program inside an archive.

use std::fs;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use support::{Run, Runnable, Sandbox};

use crate::package::{Package, SUBCOMMAND};

/// A secret in the environment of whoever builds the archive. It must not get into the archive.
const SHELLS_TOKEN: &str = "the-token-of-the-shell";

/// Locks the shared copy of `tests/ecosystem/carried`. Tests take turns, since some change its
/// files.
fn workspace() -> MutexGuard<'static, Package> {
    static WORKSPACE: LazyLock<Mutex<Package>> =
        LazyLock::new(|| Package::copy_of("carried").into());
    WORKSPACE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn hwtest(package: &Package, words: &str) -> Run {
    package.shell(&format!("HWTEST_SYSROOT=$PWD API_TOKEN={SHELLS_TOKEN} {SUBCOMMAND} {words}"))
}

/// Makes the archive `box` in the sandbox.
fn archive(package: &Package, sandbox: &Sandbox, words: &str) -> Run {
    hwtest(package, &format!("archive {words} -o '{}'", sandbox.path("box").display()))
}

/// Runs the archive in `folder`, with no environment variable that could lead to a Rust toolchain
/// or to `cargo-hwtest`.
fn run(sandbox: &Sandbox, folder: &str, words: &str) -> Run {
    let mut command = sandbox.command(sandbox.path(folder).join("run"), words);
    command.env_remove("HWTEST_ENGINE").env_remove("PATH").env_remove("HOME").run()
}

/// Returns a sorted summary of the journals in `folder`: their binaries, tests and outcomes,
/// without times.
fn journals(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let files = sandbox.list(folder).into_iter().filter(|name| name.ends_with(".jsonl"));
    let texts = Vec::from_iter(files.map(|name| sandbox.read(&format!("{folder}/{name}"))));
    let summarize = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        let (record, keys) = (&line["finished"], "binary machine shard digest tests command build");
        let header = Vec::from_iter(keys.split(' ').map(|key| line[key].to_string())).join(" ");
        format!("{header} {} {}", record["name"], record["result"]["last"]["outcome"])
    };
    let mut lines = Vec::from_iter(texts.iter().flat_map(|text| text.lines()).map(summarize));
    lines.sort();
    lines
}

#[test]
fn it_gives_the_names_verdicts_shards_and_journals_of_a_run_wherever_it_is() {
    let (package, sandbox) = (workspace(), Sandbox::default());
    archive(&package, &sandbox, "").passed().says("archived 4 targets");
    // The search for a configuration must not leave the archive.
    sandbox.write("far away/hwtest.toml", "not TOML");
    sandbox.write("far away/hwtest.local.toml", "not TOML");
    fs::rename(sandbox.path("box"), sandbox.path("far away/é")).unwrap();
    for shard in 1..=3 {
        let into =
            |name| format!("--shard {shard}/3 --report-dir {}", sandbox.path(name).display());
        let here = hwtest(&package, &format!("run -- {}", into("here")));
        assert_eq!(run(&sandbox, "far away/é", &into("there")).code, here.code, "{here}");
    }
    let mut expected = journals(&sandbox, "here");
    let why = "the archive lacks its 1 doctest, which only rustdoc can run";
    let doctests =
        expected.iter_mut().find(|line| line.ends_with(r#""doctests" "passed""#)).unwrap();
    *doctests = doctests
        .replace(r#""passed""#, &format!(r#"{{"skipped":{{"cause":"unable","reason":"{why}"}}}}"#));
    expected.sort();
    assert_eq!(journals(&sandbox, "there"), expected);

    let whole = run(&sandbox, "far away/é", "--test-threads 2");
    whole.failed().says("9 passed; 1 failed; 3 ignored").says(why);
    whole.says("2 tests take turns in one worker").says("é/run' --exact fails");
    run(&sandbox, "far away/é", "first --deny skipped").failed().says("app::doc doctests");
    run(&sandbox, "far away/é", "-- --skip doctests")
        .failed()
        .says("9 passed; 1 failed; 1 ignored");
}

#[test]
fn it_has_cargos_variables_and_none_of_the_builders_secrets() {
    let (package, sandbox) = (workspace(), Sandbox::default());
    package.write("hwtest.local.toml", &format!("env.MINE = '{SHELLS_TOKEN}'"));
    package.write("app/data/.env", SHELLS_TOKEN);
    // The builder's shell overrides `FROM_CARGO` from cargo's configuration, and sets `PRIVATE`,
    // which cargo passes on to tests.
    let made = package.shell(&format!(
        "FROM_CARGO=shell PRIVATE=of-the-builder API_TOKEN={SHELLS_TOKEN} {SUBCOMMAND} archive -p app --test ops -o '{}'; \
         rm hwtest.local.toml app/data/.env",
        sandbox.path("box").display()
    ));
    let notes =
        ["lacks 1 secret, which its caller must set: SERVICE_TOKEN", "lacks 1 personal file"];
    let there = run(&sandbox, "box", "has_cargos_variables");
    for note in notes {
        made.says(note);
        there.passed().says(note).says("1 passed");
    }
    sandbox.run("grep", "-r -e the-token-of -e of-the-builder box").exited(1);

    let with = |name| sandbox.command(sandbox.path("box/run"), "has_cargos").env(name, "own").run();
    with("FORCED").passed();
    with("FROM_CARGO").failed().says(r#"["1.2.3", "own", "config"]"#);
}

#[test]
fn a_secret_in_a_binary_is_refused() {
    let test = r#"#[test] fn t() { println!(env!("API_TOKEN")) }"#;
    let (package, sandbox) =
        (Package::bare("leaky", "2024", "", &[("tests/t.rs", test)]), Sandbox::default());
    archive(&package, &sandbox, "")
        .failed()
        .says("holds the value of API_TOKEN")
        .lacks(SHELLS_TOKEN);
    assert_eq!(sandbox.list(""), ["root"]);
}

#[test]
fn a_missing_or_changed_file_is_an_error_before_any_test() {
    let (package, sandbox) = (workspace(), Sandbox::default());
    archive(&package, &sandbox, "").passed();
    for (damage, error) in [
        ("rm $(find . -name 'ops-*')", "is missing"),
        ("rm $(find . -name failures.toml)", "known/failures.toml is missing"),
        ("sed -i s/shallow/swallow/ $(find . -name input.txt)", "data/input.txt has changed"),
        ("sed -i s/answer/answEr/ $(find . -name libanswer.so)", "libanswer.so has changed"),
        ("chmod -x $(find . -name show)", "examples/show is no longer executable"),
        ("sed -i s/app::ops/app::other/ archive.json", "archive.json: it has changed"),
        ("rm archive.json", "archive.json: No such file"),
    ] {
        let script = format!("rm -rf copy && cp -r box copy && cd copy && {damage}");
        sandbox.command("sh", "-c").arg(script).run().passed();
        run(&sandbox, "copy", "").failed().says(error).lacks("running");
    }
}

#[test]
fn it_replaces_an_earlier_archive_and_nothing_else() {
    let (package, sandbox) = (workspace(), Sandbox::default());
    archive(&package, &sandbox, "-p native --lib").passed();
    run(&sandbox, "box", "").passed().says("1 passed");
    archive(&package, &sandbox, "-p app --lib first").passed();
    run(&sandbox, "box", "--report-dir box/reports")
        .passed()
        .says("1 passed")
        .says("1 filtered out");
    archive(&package, &sandbox, "-p app --lib").failed().says("would be lost").says("box/reports/");
    assert_eq!(sandbox.list(""), ["box", "hwtest-locks", "root"]);
    assert_eq!(sandbox.list("box/reports").len(), 2);
}

#[test]
fn bad_input_is_named() {
    let package = Package::bare("unfit", "2024", "", &[("src/lib.rs", ""), ("rules.toml", "")]);
    let sandbox = Sandbox::default();
    let absolute = format!("include = ['{}']", package.0.join("rules.toml").display());
    for (config, words, error) in [
        ("\narchive.data = ['*.ptx']", "", "hwtest.toml:2:17: in `*.ptx`: it matches no file"),
        ("archive.data = ['/etc']", "", "the path must be relative"),
        ("archive.data = ['[']", "", "in `[`: invalid range pattern"),
        ("archive.date = []", "", "did you mean `data`?"),
        (&absolute, "", "rules.toml is included by its absolute path"),
        ("", "--doc", "nothing to archive"),
    ] {
        package.write("hwtest.toml", config);
        archive(&package, &sandbox, words).failed().says(error);
    }
    hwtest(&package, "archive -o box -- --tier x").failed().says("give them to its `run`");
    hwtest(&package, "archive --workspace").exited(2).says("--output <DIR>");
}

#[test]
fn a_test_that_the_compiler_has_dropped_still_fails_the_run() {
    let source = "hwtest::main!();\n#[hwtest::test] fn kept() {}\n\
                  #[cfg(all(unix, feature = \"on\"))] #[test] fn lost() {}";
    let manifest = "[features]\non = []\n[[test]]\nname = 't'\nharness = false";
    let package = Package::new("dropping", "2024", manifest, &[("tests/t.rs", source)]);
    let sandbox = Sandbox::default();
    archive(&package, &sandbox, "").passed();
    run(&sandbox, "box", "--deny lost").passed();
    archive(&package, &sandbox, "--features on").passed();
    run(&sandbox, "box", "").failed().says("tests/t.rs:3: the test `lost` is lost");
}

#[test]
fn a_compiled_in_path_never_leads_to_another_build() {
    let test = r#"#[test] fn t() { std::process::Command::new(env!("CARGO_BIN_EXE_baked")).status().unwrap(); }"#;
    let package = Package::bare(
        "baked",
        "2024",
        "",
        &[("tests/t.rs", test), ("src/main.rs", "fn main() {}")],
    );
    let sandbox = Sandbox::default();
    archive(&package, &sandbox, "")
        .passed()
        .says("to get the archive's program in 1 target: baked::t");
    run(&sandbox, "box", "").passed();
    package.write("src/main.rs", "fn main() { println!() }");
    package.shell("cargo build").passed();
    run(&sandbox, "box", "").failed().says("is not the build in the archive").lacks("running");
}
