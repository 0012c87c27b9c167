//! The crate that `rust_analyzer.py` opens. Two of the tests are meant to fail.

#[cfg(test)]
mod tests {
    use hwtest::{env, gpu, hw, params, variants};

    #[test]
    fn plain() {
        print!("no newline");
    }

    #[hw(GENERIC)]
    fn classed() {}

    #[gpu(count = 1000)]
    fn needs_gpus() {}

    #[variants(default, eager("EAGER=1"))]
    fn varied() {
        assert!(std::env::var("EAGER").is_err(), "not lazy");
    }

    #[params(size = [1, 2])]
    #[env("A=1")]
    fn values(size: u8) {
        assert!(size > 0);
    }

    #[hw(CPU)]
    mod inner {
        #[test]
        fn r#match() {}

        #[test]
        fn crashes() {
            std::process::abort();
        }
    }
}
