//! Verdicts that are easy to get wrong. A green run hides no failure, and each result belongs to
//! its own test.

use support::{Runnable, Sandbox};

const VERDICTS_SUITE: &str = env!("CARGO_BIN_EXE_verdicts");
const ATTRIBUTES_SUITE: &str = env!("CARGO_BIN_EXE_attributes");

#[test]
fn a_failing_exit_fails_the_run_whichever_test_came_last() {
    for last in ["b_skips", "c_fails_as_expected", "d_is_flaky"] {
        let run =
            Sandbox::default().run(VERDICTS_SUITE, &format!("a_leaks {last} --test-threads 1"));
        run.failed().says(&format!("exited with code 23 after its last test, exits::{last}"));
        run.says("7 bytes leaked").says("0 failed");
    }
}

#[test]
fn the_failing_exit_of_a_process_with_one_test_fails_that_test() {
    Sandbox::default()
        .run(VERDICTS_SUITE, "a_leaks b_skips --isolation process --format json")
        .failed()
        .has_results(&[
            (
                "exits::a_leaks",
                "failed",
                "7 bytes leaked\nnote: the test's process exited with code 23 after",
            ),
            ("exits::b_skips", "ignored", "not here"),
        ]);
}

#[test]
fn a_failing_exit_counts_however_slow_and_shows_without_workers() {
    let sandbox = Sandbox::default();
    let slow =
        sandbox.command(VERDICTS_SUITE, "b_skips").env("TROUBLE", "set-up leaks slowly").run();
    slow.failed().says("after the run's teardown, its process exited with code 23");
    sandbox.run(VERDICTS_SUITE, "a_leaks --isolation none").exited(23).says("7 bytes leaked");
}

#[test]
fn a_skip_hides_no_failure() {
    Sandbox::default()
        .run(VERDICTS_SUITE, "skips:: --test-threads 1 --format json")
        .failed()
        .has_results(&[
            ("skips::a_replaces_the_hook", "ok", ""),
            ("skips::b_fails_then_skips", "failed", "a real failure"),
            ("skips::c_replaces_the_hook", "ok", ""),
            ("skips::d_passes_a_skip_on", "ignored", "no second device"),
            ("skips::e_replaces_the_hook_fails_and_skips", "failed", "a real failure"),
            ("skips::for_a_panic_that_it_has_joined", "failed", "no driver"),
            ("skips::resumed_beside_a_failure", "failed", "a real failure"),
            ("skips::then_aborts", "failed", "SIGABRT"),
            ("skips::then_errs", "failed", "a real error"),
            ("skips::then_hangs", "failed", "timed out"),
            ("skips::then_panics", "failed", "a real failure"),
        ]);
}

#[test]
fn a_thread_of_an_earlier_test_skips_no_later_one() {
    Sandbox::default()
        .run(VERDICTS_SUITE, "strays --test-threads 1 --format json")
        .failed()
        .has_results(&[
            ("strays::a_leaves", "ok", ""),
            ("strays::b_fails", "failed", "a real failure"),
            ("strays::c_leaves", "ok", ""),
            ("strays::d_passes", "ok", ""),
        ]);
}

#[test]
fn a_forked_child_speaks_only_through_its_exit_code() {
    let sandbox = Sandbox::default();
    sandbox.run(VERDICTS_SUITE, "forks --test-threads 1").passed().says("3 passed");
    assert_eq!(sandbox.list(""), ["hwtest-locks", "root", "teardown"]);
}

#[test]
fn xfail_excuses_no_test_that_never_ran() {
    let sandbox = Sandbox::default();
    let mut command =
        sandbox.command(VERDICTS_SUITE, "never_runs --format json --timeout-scale 0.05");
    command.env("HWTEST_MPIEXEC", "false").run().failed().has_results(&[
        ("never_runs::for_its_launcher", "failed", "no result came from rank 0, rank 1"),
        ("never_runs::for_its_parameters::1::panic", "failed", "no values here"),
        (
            "never_runs::for_its_parameters::1::abort",
            "failed",
            "SIGABRT (signal 6) before the test began",
        ),
        (
            "never_runs::for_its_parameters::1::hang",
            "failed",
            "its cases had not been made after 3s",
        ),
    ]);
}

#[test]
fn probes_and_lists_are_on_no_tests_clock_and_stop_no_other() {
    Sandbox::default()
        .run(VERDICTS_SUITE, "clocks --test-threads 3 --format json")
        .failed()
        .has_results(&[
            ("clocks::asks", "ok", ""),
            ("clocks::lists::1", "ok", ""),
            ("clocks::overruns", "failed", "timed out after 300ms"),
        ]);
}

#[test]
fn a_test_that_changes_its_process_costs_a_worker() {
    for words in ["", "--nocapture"] {
        let sandbox = Sandbox::default();
        sandbox
            .run(VERDICTS_SUITE, &format!("changes --test-threads 1 {words}"))
            .passed()
            .says("12 passed");
        for change in ["alarm", "descriptor", "limit", "nothing", "signal", "umask"] {
            let workers = sandbox.read(change);
            let (first, second) = workers.trim().split_once('\n').unwrap();
            assert_eq!(first == second, change == "nothing", "{change}");
        }
    }
}

#[test]
fn a_teardown_runs_although_the_set_ups_process_has_died() {
    let sandbox = Sandbox::default();
    let run = sandbox.command(VERDICTS_SUITE, "outlives").env("TROUBLE", "set-up dies").run();
    run.failed()
        .says("1 passed")
        .says("did not last")
        .says("SIGABRT")
        .says("server: out of memory");
    assert_eq!(sandbox.read("teardown"), "80\n");
}

#[test]
fn a_failing_exit_of_the_set_ups_process_fails_the_run() {
    let run =
        Sandbox::default().command(VERDICTS_SUITE, "b_skips").env("TROUBLE", "set-up leaks").run();
    run.failed().says("exited with code 23").says("7 bytes leaked");
}

#[test]
fn a_skip_cannot_be_turned_into_anything_else() {
    Sandbox::default().run(ATTRIBUTES_SUITE, "skips:: --format json").failed().has_results(&[
        ("skips::plain", "ignored", "no queues"),
        ("skips::caught", "ignored", "caught"),
        ("skips::joined", "ignored", "in a thread"),
        ("skips::under_should_panic", "ignored", "not a panic"),
        ("skips::after_a_handled_panic", "ignored", "handled"),
        ("skips::after_a_failure", "failed", "first"),
    ]);
}
