//! Every kind of test, for targets on which hwtest has no supervisor, such as Miri. The tests in
//! `fails` are meant to fail.

#![cfg(test)]

use std::thread;

use hwtest::libtest_mimic::Trial;
use hwtest::{hw, params, skip, types, variants};

#[test]
fn built_in() {
    assert_eq!(thread::current().name(), Some("built_in"));
}

#[hw(GENERIC)]
#[types(T = [u8])]
#[params(size = [1, 2])]
fn sized<T>(size: usize) {
    assert!(size_of::<T>() <= size);
}

#[hw(CPU)]
#[variants(default, eager("EAGER=1"))]
fn varied() {}

#[test]
#[should_panic(expected = "known")]
fn panics() {
    panic!("a known bug");
}

#[test]
#[ignore]
fn ignored() {}

#[hwtest::trials]
fn trials() -> Vec<Trial> {
    vec![Trial::test("made", || Ok(()))]
}

mod skips {
    #[test]
    #[should_panic]
    fn by_itself() {
        hwtest::skip!("not today");
    }

    #[hwtest::gpu]
    fn for_a_device() {}

    #[hwtest::isolated]
    fn for_isolation() {}

    #[hwtest::requires("os == linux")]
    fn for_a_condition() {}

    #[hwtest::depends_on(super::built_in)]
    fn for_a_dependency() {}

    #[hwtest::xfail]
    fn for_a_known_bug() {}

    #[test]
    fn for_a_command() {
        hwtest::command("true").run();
    }

    #[test]
    fn for_a_fact() {
        hwtest::fact("os");
    }
}

mod fails {
    use super::*;

    #[test]
    fn by_an_error() -> Result<(), u8> {
        Err(1)
    }

    #[test]
    #[should_panic]
    fn without_its_panic() {}

    #[test]
    fn in_a_subtest() {
        hwtest::subtest("part", || panic!());
    }

    #[test]
    fn in_a_thread_before_a_skip() {
        let _ = thread::spawn(|| panic!()).join();
        skip!("too late");
    }

    mod hooked {
        #[hwtest::around_each]
        fn check(test: impl FnOnce()) {
            test();
            panic!();
        }

        #[test]
        #[should_panic]
        fn in_its_hook() {
            panic!();
        }
    }
}
