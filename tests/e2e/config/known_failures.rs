//! `[[xfail]]` entries, and the file of such entries that `report --format xfail` writes.

use support::{Run, Runnable, Sandbox};

use super::{ON_EACH_ADAPTER, command};

const SUBCOMMAND: &str = env!("CARGO_BIN_EXE_subcommand");

/// Runs the tests in `ops` with `known.toml` included, after deleting the earlier journals.
fn run(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Run {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    let config = format!("include = ['known.toml']\n{ON_EACH_ADAPTER}");
    command(sandbox, &config, "ops --report-dir out").envs(variables.iter().copied()).run()
}

/// Writes `known.toml` from the journals of the last run.
fn write_file(sandbox: &Sandbox) -> Run {
    let report = sandbox.run(SUBCOMMAND, "report out --format xfail");
    sandbox.write("known.toml", &report.stdout);
    report
}

const FILE: &str = r#"# Known failures, written by `cargo hwtest report --format xfail`.

[[xfail]]
match = "^ops::tanh$"
binary = "^hwtest-tests::rules$"
when = "name == card and backend == gl"
matches = "#;

#[test]
fn a_written_file_makes_the_run_green_until_its_failure_changes() {
    let sandbox = Sandbox::default();
    sandbox.write("known.toml", "");
    run(&sandbox, &[("TANH", "1")]).failed();
    write_file(&sandbox)
        .says(FILE)
        .says(r#"(?mR)it's "off" at \S+\nby 1$"#)
        .says("the run had only the tests of `ops`");

    run(&sandbox, &[("TANH", "1")]).passed().says("1 failed as expected");
    // The instance is `ops::tanh::card` when the other back end is missing.
    run(&sandbox, &[("TANH", "1"), ("ADAPTERS", "gl")]).passed().says("1 failed as expected");
    for changed in ["12", "crashes"] {
        run(&sandbox, &[("TANH", changed)])
            .failed()
            .says("the `[[xfail]]` at known.toml:3 expects a failure that matches");
    }
    write_file(&sandbox).says("SIGABRT").lacks("off").lacks("expects");
    run(&sandbox, &[("TANH", "crashes")]).passed();

    run(&sandbox, &[("TANH", "mended")])
        .failed()
        .says("the test passed, but the `[[xfail]]` at known.toml:3");
    write_file(&sandbox).lacks("[[xfail]]").lacks("no entry can excuse");
    run(&sandbox, &[("TANH", "mended")]).passed();
}

#[test]
fn what_a_person_has_changed_in_an_entry_stays() {
    let sandbox = Sandbox::default();
    let keys = "matches = 'by \\d+'\nreason = \"see the tracker\"\nstrict = false\n";
    sandbox.write("known.toml", format!("[[xfail]]\nmatch = 'tanh'\n{keys}"));
    run(&sandbox, &[("TANH", "7")]).passed();
    write_file(&sandbox).passed().says(keys).says("backend == gl").lacks("vulkan");
}

#[test]
fn a_fault_outside_the_body_gets_no_entry_and_is_named() {
    let sandbox = Sandbox::default();
    sandbox.write("known.toml", "");
    run(&sandbox, &[("ADAPTERS", "panics")]).failed();
    write_file(&sandbox).exited(1).lacks("[[xfail]]").says("no entry can excuse 2 failures");
}

#[test]
fn a_contributors_own_file_is_read_last() {
    let sandbox = Sandbox::default();
    sandbox.write("known.toml", "[[xfail]]\nmatch = 'tanh'\n");
    run(&sandbox, &[]).failed();
    sandbox.write(
        "hwtest.local.toml",
        "[[quarantine]]\nmatch = 'tanh'\nreason = 'it hangs my laptop'",
    );
    run(&sandbox, &[]).passed().says("2 skipped: quarantined: it hangs my laptop");
}
