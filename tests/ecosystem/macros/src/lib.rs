//! Other crates' test macros under hwtest.

#![deny(warnings)]

#[cfg(test)]
#[macro_use]
extern crate hwtest;
#[cfg(test)]
hwtest::main!();

/// Only workers call this, so coverage of it shows that they write their profiles.
pub fn double(number: u8) -> u16 {
    2 * u16::from(number)
}

#[cfg(test)]
mod tests {
    use serial_test::serial;
    use tokio::runtime::{Handle, RuntimeFlavor};

    use super::double;

    #[test]
    #[tokio::test(flavor = "multi_thread")]
    async fn tokio_below() {
        assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::MultiThread);
    }

    #[tokio::test]
    #[env("A=1")]
    async fn tokio_above() -> Result<(), std::env::VarError> {
        assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
        std::env::var("A").map(drop)
    }

    #[env("A=1")]
    #[rstest::rstest]
    #[case(1, 2)]
    #[case(2, 4)]
    fn rstest_cases(#[case] number: u8, #[case] doubled: u16) {
        assert_eq!((double(number), std::env::var("A")), (doubled, Ok("1".into())));
    }

    #[test]
    #[test_case::test_case(1 => 2)]
    #[test_case::test_case(3 => 6)]
    fn test_cases(number: u8) -> u16 {
        double(number)
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn property(number: u8) {
            assert_eq!(double(number) % 2, 0);
        }
    }

    #[test]
    fn snapshot() {
        insta::assert_debug_snapshot!(double(21));
    }

    #[test]
    #[tracing_test::traced_test]
    fn traced() {
        tracing::info!("an event");
        assert!(logs_contain("an event"));
    }

    mod foreign {
        use ntest::timeout;

        #[test]
        #[timeout(5000)]
        fn time_limit() {}
    }

    /// Fails if two tests call it at once, since the directory then exists already.
    fn take_turn() {
        let path =
            std::env::temp_dir().join(format!("turn-{}", std::os::unix::process::parent_id()));
        std::fs::create_dir(&path).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::fs::remove_dir(path).unwrap();
    }

    #[test]
    #[serial(port)]
    fn serial_below() {
        take_turn();
    }

    #[test]
    #[serial_test::parallel(port)]
    fn parallel() {
        take_turn();
    }

    #[serial(port)]
    #[test]
    fn serial_above() {
        take_turn();
    }
}
