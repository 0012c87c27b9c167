//! Threads that outlive their test. These tests check which test hwtest blames; the generated
//! suites check the verdicts.

use support::{Run, Sandbox};

use crate::package::Package;

fn run(words: &str) -> Run {
    Sandbox::default().run(env!("CARGO_BIN_EXE_leftovers"), &format!("{words} --test-threads 1"))
}

#[test]
fn a_crash_fails_the_run_and_names_the_test_that_left_the_thread() {
    run("late::")
        .failed()
        .says("3 passed; 0 failed")
        .says("killed by SIGSEGV (signal 11) during late::c_known_bug, in a thread that late::a_leaves had left running")
        .says("support::sys::segfault");
}

#[test]
fn a_crash_in_a_shared_pool_belongs_to_the_test_that_repeats_it() {
    run("pool::a pool::b").passed().says("1 failed as expected");
    run("pool::a pool::c").failed().says("1 passed; 1 failed").lacks("left running");
}

#[test]
fn where_panics_abort_a_leftover_panic_is_such_a_crash() {
    let source = "use std::sync::Barrier; static MEET: Barrier = Barrier::new(2);
        #[test] fn a() { std::thread::spawn(|| { MEET.wait(); panic!(\"late\") }); LEFT.set(()).unwrap() }
        static LEFT: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] #[should_panic] fn b() { if LEFT.get().is_some() { MEET.wait(); loop { std::thread::park() } } }";
    let package = Package::on_stand_in("leftover", "2024", "", &[("tests/t.rs", source)]);
    Sandbox::default()
        .run(package.aborting_binary("t"), "--test-threads 1")
        .failed()
        .says("test did not panic as expected")
        .says("late during b, in a thread that a had left running");
}
