//! `cargo hwtest run` on packages that cargo builds.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use support::Run;

use crate::package::{Package, SUBCOMMAND};

/// Locks the shared copy of `tests/ecosystem/workspace`. Tests take turns, since a run leaves
/// records that the next run reads.
fn workspace() -> MutexGuard<'static, Package> {
    static WORKSPACE: LazyLock<Mutex<Package>> =
        LazyLock::new(|| Package::copy_of("workspace").into());
    WORKSPACE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a shell line in which `hwtest` stands for `cargo hwtest`, with this machine's GPUs hidden.
fn shell(package: &Package, line: &str) -> Run {
    package
        .shell(&format!("export HWTEST_SYSROOT=$PWD; hwtest() {{ {SUBCOMMAND} \"$@\"; }}; {line}"))
}

const FAILED: [&str; 4] =
    ["plain fails", "plain::listing fails", "stand-in tests::fails", "plain::doc doctests"];

#[test]
fn names_and_verdicts_are_those_of_cargo_test() {
    let package = workspace();
    let verdict = |text: &str| {
        let (name, word) = text.split_once(" ... ")?;
        Some(format!(
            "{} {}",
            name.trim().trim_end_matches(" - should panic"),
            word.split(',').next()?
        ))
    };
    let theirs = shell(&package, "cargo test --no-fail-fast");
    let lines = theirs.failed().stdout.lines();
    let mut expected =
        Vec::from_iter(lines.filter_map(|line| verdict(line.strip_prefix("test ")?)));

    let ours = shell(&package, "hwtest run");
    let own = |line: &str| match line.trim().split_once(' ')? {
        ("subtest", rest) => verdict(rest),
        ("test", rest) => verdict(rest.split_once(' ').filter(|it| !it.0.ends_with("::doc"))?.1),
        _ => None,
    };
    let mut found = Vec::from_iter(ours.failed().stdout.lines().filter_map(own));
    expected.sort();
    found.sort();
    assert_eq!((found.len(), &found), (19, &expected));
    assert_eq!(ours.stdout.matches("test result:").count(), 1);
    ours.says("8 passed; 4 failed; 5 ignored");
}

#[test]
fn each_result_names_its_binary_and_has_its_own_output() {
    shell(&workspace(), "hwtest run -- --format json").failed().has_results(&[
        ("own-main::ops passes", "ok", ""),
        ("own-main::ops skips", "ignored", "not today"),
        ("plain fails", "failed", "what a libtest test prints"),
        ("plain is_ignored", "ignored", ""),
        ("plain panics", "ok", ""),
        ("plain passes", "ok", ""),
        ("plain::doc doctests", "failed", "the doctest fails"),
        ("plain::listing fails", "failed", "the trial fails"),
        ("plain::listing is_ignored", "ignored", ""),
        ("plain::listing passes", "ok", ""),
        ("plain::opaque main", "ok", ""),
        ("plain::plain runs_the_program", "ok", ""),
        ("plain::plain/bin in_a_program", "ok", ""),
        ("stand-in tests::fails", "failed", "on the stand-in"),
        ("stand-in tests::needs_a_gpu", "ignored", "needs a GPU"),
        ("stand-in tests::passes", "ok", ""),
        ("stand-in::doc doctests", "ignored", "no test to run"),
    ]);
}

#[test]
fn selection_spans_the_workspace() {
    let package = workspace();
    let run = |words| shell(&package, &format!("hwtest run {words}"));
    run("-- --hw-classification GENERIC").passed().says("2 passed").says("14 unclassified");
    assert_eq!(run("-- --list --tag slow").listed(), ["stand-in tests::fails"]);
    assert_eq!(run("-p plain --lib pa -- --list").listed(), ["plain panics", "plain passes"]);
    assert_eq!(run("--doc -p plain -- --list").listed(), ["plain::doc doctests"]);
    run("-p plain --lib --test listing -- --ignored --exact is_ignored").passed().says("2 passed");
    run("-- --explain").passed().says("runs      own-main::ops passes [GENERIC]");
    run("-- --tag slwo").failed().says("did you mean `slow`?");
    run("-- --variant fast").failed().says("no test has the variant `fast`");
    run("--no-run").passed().lacks("running");
}

#[test]
fn what_failed_runs_again_from_a_command_a_record_or_journals() {
    let package = workspace();
    let first = shell(&package, "cd plain; hwtest run --workspace -- --report-dir failed");
    let commands =
        first.failed().stdout.lines().filter_map(|line| line.strip_prefix("rerun: cargo "));
    let summaries =
        commands.map(|line| shell(&package, line).failed().says("0 passed; 1 failed").code);
    assert_eq!(summaries.count(), FAILED.len(), "{first}");

    assert_eq!(shell(&package, "hwtest run -- --list --rerun-failed").listed(), FAILED);
    assert_eq!(shell(&package, "hwtest run -- --list --failed-in plain/failed").listed(), FAILED);
    let single =
        shell(&package, "cargo test -p stand-in --lib -- --list --failed-in ../plain/failed");
    assert_eq!(single.listed(), ["tests::fails"]);
    shell(&package, "hwtest run -- --failed-in nowhere").failed().says("nowhere");
}

#[test]
fn shards_split_all_tests_and_a_report_misses_a_binary() {
    let package = workspace();
    let list = |words: &str| {
        let run = shell(&package, &format!("hwtest run -- --list {words}"));
        Vec::from_iter(run.listed().into_iter().map(str::to_owned))
    };
    let shards = ["1/2", "2/2"].map(|shard| list(&format!("--shard {shard}")));
    // Tests with the same name in different binaries are spread over the shards.
    assert!(
        shards.iter().all(|shard| shard.iter().any(|name| name.ends_with(" passes"))),
        "{shards:?}"
    );
    let (mut together, mut all) = (shards.concat(), list(""));
    together.sort();
    all.sort();
    assert_eq!(together, all);

    let run =
        "for n in 1 2; do hwtest run passes -- --shard $n/2 --report-dir shards || exit; done";
    shell(&package, &format!("{run}; hwtest report shards")).passed().lacks("MISSING");
    shell(&package, "rm shards/own-main-*; hwtest report shards")
        .exited(1)
        .says("MISSING: own-main::ops");
}

#[test]
fn a_build_error_is_cargos_own() {
    let package = Package::bare("unbuilt", "2024", "", &[("src/lib.rs", "fn f() -> u8 { \"\" }")]);
    shell(&package, "hwtest run").exited(101).says("mismatched types").lacks("running");
    shell(&package, "hwtest run --no-such-flag").exited(1).says("--no-such-flag");
    shell(&package, "hwtest run -- --no-such-flag").failed().lacks("Compiling");
}

#[test]
fn a_libtest_test_that_ends_its_process_fails_alone() {
    let source = "#[test] fn aborts() { std::process::abort() } #[test] fn exits() { std::process::exit(0) }
        #[test] fn hangs() { loop { std::thread::park() } } #[test] fn passes() {}
        #[test] fn pretends() { println!(\"test result: ok. 1 passed; 0 failed; 0 ignored;\"); panic!(\"truly\") }";
    let config = "[[override]]\nmatch = 'hangs'\ntimeout = '100ms'";
    let package =
        Package::bare("ending", "2024", "", &[("src/lib.rs", source), ("hwtest.toml", config)]);
    shell(&package, "hwtest run --lib -- --format json").failed().has_results(&[
        ("ending aborts", "failed", "SIGABRT"),
        ("ending exits", "failed", "exited with code 0"),
        ("ending hangs", "failed", "timed out"),
        ("ending passes", "ok", ""),
        ("ending pretends", "failed", "truly"),
    ]);
}

#[test]
fn binaries_and_doctests_get_cargos_runner_however_it_is_given() {
    let check = "assert_eq!(std::env::var(\"RUNNER\").unwrap(), \"yes\");";
    let source = format!("//! ```\n//! {check}\n//! ```\n#[test] fn is_run() {{ {check} }}");
    let package = Package::on_stand_in("with-runner", "2021", "", &[("src/lib.rs", &source)]);
    let host = shell(&package, "rustc --print host-tuple").stdout.trim().to_owned();
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    shell(&package, "hwtest run").failed().says("2 failed");
    shell(&package, &format!("{variable}='env RUNNER=yes' hwtest run")).passed().says("2 passed");
    for (platform, runner) in
        [(&*host, "'env RUNNER=yes'"), ("'cfg(unix)'", "['env', 'A= \"b', 'RUNNER=yes']")]
    {
        package.write(".cargo/config.toml", &format!("[target.{platform}]\nrunner = {runner}"));
        shell(&package, "hwtest run").passed().says("2 passed");
    }
    shell(&package, "hwtest run -- --ctest-export out").passed().says("without cargo's runner");
}

#[test]
fn an_entry_is_called_stale_only_when_the_whole_workspace_is_in_the_run() {
    let package = workspace();
    package.write(
        "entries.toml",
        "[[xfail]]\nmatch = '^tests::fails$'\n[[xfail]]\nmatch = 'renamed'\n",
    );
    let list = |directory: &str, selection: &str| {
        let line = format!(
            "config=$PWD/entries.toml; cd {directory}; hwtest run {selection} -- --list --config $config"
        );
        shell(&package, &line)
    };
    for (directory, selection) in [(".", ""), ("plain", "--workspace")] {
        list(directory, selection).passed().says("entries.toml:3").lacks("entries.toml:1");
    }
    for (directory, selection) in
        [("plain", ""), (".", "-p plain"), (".", "--manifest-path plain/Cargo.toml")]
    {
        list(directory, selection).passed().lacks("no test matches");
    }
}
