//! Other crates' test macros under hwtest-libtest. The `expected` file has the verdicts.

#![cfg(test)]
#![deny(warnings)]

use std::env::var;

/// Tests that other crates' macros generate. Each fails on purpose, which proves that it ran.
mod made {
    use googletest::prelude::*;

    #[gtest]
    fn by_gtest() {
        expect_that!(1, eq(2));
    }

    macro_rules! suite {
        ($name:ident) => {
            #[test_log::test]
            fn $name() {
                panic!("it ran");
            }
        };
    }
    suite!(in_a_macro);

    #[cfg_attr(test, tokio::test)]
    async fn by_cfg_attr() {
        panic!("it ran");
    }

    mod imported {
        use test_log::test;

        #[test]
        fn attribute() {
            panic!("it ran");
        }
    }
}

mod above {
    use googletest::prelude::*;
    use hwtest::{env, params};

    #[env("A=1")]
    #[gtest]
    fn gtest() {
        expect_that!(super::var("A"), ok(eq("1")));
    }

    #[env("A=1")]
    #[params(number = [1, 2])]
    #[tokio::test]
    async fn tokio(number: u8) {
        assert!(number > 0 && super::var("A").is_ok());
    }

    #[env("A=1")]
    #[rstest::rstest]
    #[case(1)]
    fn by_rstest(#[case] number: u8) {
        assert_eq!(super::var("A"), Ok(number.to_string()));
    }

    #[env("A=1")]
    #[test_case::test_case(1; "one")]
    fn by_test_case(number: u8) {
        assert_eq!(super::var("A"), Ok(number.to_string()));
    }

    mod imported {
        use tokio::test;

        #[hwtest::env("A=1")]
        #[test]
        async fn attribute() {
            assert!(crate::var("A").is_ok());
        }
    }
}

mod below {
    use googletest::prelude::*;
    use hwtest::env;

    #[gtest]
    #[env("A=1")]
    fn gtest() {
        expect_that!(super::var("A"), ok(eq("1")));
    }

    #[tokio::test]
    #[env("A=1")]
    async fn tokio() {
        assert!(super::var("A").is_ok());
    }

    #[test_log::test]
    #[env("A=1")]
    fn test_log() {
        assert!(super::var("A").is_ok());
    }

    #[rstest::rstest]
    #[case(1)]
    #[env("A=1")]
    fn by_rstest(#[case] number: u8) {
        assert_eq!(super::var("A"), Ok(number.to_string()));
    }

    #[test_case::test_case(1; "one")]
    #[env("A=1")]
    fn by_test_case(number: u8) {
        assert_eq!(super::var("A"), Ok(number.to_string()));
    }
}

mod process {
    use ntest::timeout;
    use rusty_fork::rusty_fork_test;

    #[test]
    fn has_no_arguments_for_clap() {
        #[derive(clap::Parser)]
        struct Arguments {}
        <Arguments as clap::Parser>::parse();
    }

    #[hwtest::hw(GENERIC)]
    #[timeout(50)]
    #[should_panic]
    fn has_another_crates_time_limit() {
        std::thread::sleep(std::time::Duration::from_secs(5));
    }

    rusty_fork_test! {
        #[test]
        fn forks() {
            assert!(super::var("RUSTY_FORK_OCCURS").is_ok());
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            fork: true,
            failure_persistence: None,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        #[should_panic(expected = "number = 100")]
        fn shrinks_a_crash(number: u8) {
            if number >= 100 {
                std::process::abort();
            }
        }
    }
}

mod serial {
    use serial_test::serial;

    /// Fails if two tests call it at once, since the directory then exists already.
    fn take_turn() -> std::io::Result<()> {
        let run = std::os::unix::process::parent_id();
        let path = std::env::temp_dir().join(format!("turn-{run}"));
        std::fs::create_dir(&path)?;
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::fs::remove_dir(path)
    }

    #[tokio::test]
    #[serial]
    async fn below_tokio() -> std::io::Result<()> {
        take_turn()
    }

    #[serial]
    #[tokio::test]
    async fn above_tokio() -> std::io::Result<()> {
        take_turn()
    }

    #[rstest::rstest]
    #[case(1)]
    #[case(2)]
    #[serial]
    fn cases(#[case] _number: u8) -> std::io::Result<()> {
        take_turn()
    }
}
