//! Takes libtest's place, so that every test target of a package runs on
//! [hwtest](https://docs.rs/hwtest). No source has to name it.
//!
//! ```toml
//! [dev-dependencies]
//! hwtest = "0.1"
//! hwtest-libtest = "0.1"
//! ```
//!
//! rustc hands its list of tests to whichever crate is named `test`. That is a detail of the compiler
//! and no stable interface; if it changes, the tests fail to compile, and none is lost.

mod list;

use std::collections::HashMap;
use std::panic::Location;
#[doc(hidden)]
pub use std::process::ExitCode;

use hwtest::__private::{Panics, main_with_doctests, main_with_list};

pub use self::bench::{Bencher, black_box};
#[doc(hidden)]
pub use self::list::{TestFn::*, TestName::*, *};

/// What a `#[bench]` function uses. It runs once, as a test, and nothing is measured.
pub mod bench {
    pub use std::hint::black_box;

    pub use hwtest::__private::Bencher;
}

/// hwtest's attributes name this, so that they compile with no other crate called `test`.
#[doc(hidden)]
pub const IS_HWTEST_LIBTEST: () = ();

#[doc(hidden)]
#[track_caller]
pub fn test_main_env_args(tests: &[&TestDescAndFn]) -> ExitCode {
    run(tests, Panics::Unwind).into()
}

#[doc(hidden)]
#[track_caller]
pub fn test_main_env_args_abort(tests: &[&TestDescAndFn]) -> ExitCode {
    run(tests, Panics::Abort).into()
}

/// What older compilers call, from a `main` that returns nothing.
#[doc(hidden)]
#[track_caller]
pub fn test_main_static(tests: &[&TestDescAndFn]) {
    exit_unless_zero(run(tests, Panics::Unwind));
}

#[doc(hidden)]
#[track_caller]
pub fn test_main_static_abort(tests: &[&TestDescAndFn]) {
    exit_unless_zero(run(tests, Panics::Abort));
}

/// What rustdoc's runner for merged doctests calls. Without it, rustdoc would compile each doctest alone, several times
/// slower, and say nothing.
#[doc(hidden)]
pub fn test_main(arguments: &[String], tests: Vec<TestDescAndFn>, _options: Option<()>) {
    let mut tests = Vec::from_iter(tests.iter().map(TestDescAndFn::translate_doctest));
    // The doctests that one macro makes can have one name. hwtest needs a name for each.
    let mut counts = HashMap::new();
    for test in &mut tests {
        let count = counts.entry(test.path).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            test.path = format!("{} ({count})", test.path).leak();
        }
    }
    exit_unless_zero(main_with_doctests(tests, arguments));
}

fn exit_unless_zero(code: u8) {
    if code != 0 {
        std::process::exit(code.into());
    }
}

/// The caller is the generated `main`, which stands in the crate's root file.
#[track_caller]
fn run(tests: &[&TestDescAndFn], panics: Panics) -> u8 {
    main_with_list(
        tests.iter().map(|test| test.translate()).collect(),
        Location::caller().file(),
        panics,
    )
}
