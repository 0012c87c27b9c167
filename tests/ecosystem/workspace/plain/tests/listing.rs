//! A target on libtest-mimic: a custom harness that can list its tests.

use libtest_mimic::{Arguments, Trial};

fn main() {
    let trials = vec![
        Trial::test("passes", || Ok(())),
        Trial::test("fails", || Err("the trial fails".into())),
        Trial::test("is_ignored", || Ok(())).with_ignored_flag(true),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
