//! Tests on `hwtest-libtest`, which check that they get the environment that cargo would give them.

#[cfg(test)]
mod tests {
    use std::env::var;

    use hwtest::{gpu, hw, tags};

    #[test]
    #[hw(GENERIC)]
    fn passes() {
        let expected = [
            ("CARGO_PKG_NAME", "stand-in"),
            ("FROM_BUILD", "script"),
            ("FROM_CARGO", "config"),
            ("FROM_HWTEST", "package"),
        ];
        expected.iter().for_each(|(name, value)| assert_eq!(var(name).unwrap(), *value));
        assert!(var("LD_LIBRARY_PATH").unwrap().contains(env!("OUT_DIR")));
        assert_eq!(std::env::current_dir().unwrap().to_str(), Some(env!("CARGO_MANIFEST_DIR")));
        assert!(var("FROM_SETUP").is_err());
    }

    #[test]
    #[tags(slow)]
    fn fails() {
        panic!("on the stand-in");
    }

    #[gpu]
    fn needs_a_gpu() {
        assert_eq!(hwtest::devices().len(), 1);
    }
}
