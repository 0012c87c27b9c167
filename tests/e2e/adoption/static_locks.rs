//! Tests that exclude each other with a `static` mutex, as they can under libtest, must share one
//! worker process.

use std::collections::BTreeSet;

use crate::package::{Package, SUBCOMMAND};

/// The source of a function that logs its process id, and panics if two tests call it at once.
const ALONE: &str = r#"
    fn alone() {
        use std::{fs, io::Write};
        writeln!(fs::File::options().create(true).append(true).open("processes").unwrap(), "{}", std::process::id()).unwrap();
        fs::File::create_new("busy").expect("two tests overlap");
        std::thread::sleep(std::time::Duration::from_millis(300));
        fs::remove_file("busy").unwrap();
    }"#;

const TWO_TESTS: &str = "
    #[test] fn a() { let _held = crate::db::DB.lock(); crate::alone() }
    #[test] fn b() { let _held = crate::db::DB.lock(); crate::alone() }";

/// The source of two tests without a lock, which pass only if they run at the same time.
const FREE: &str = r#"
    fn meet(own: &str, other: &str) {
        std::fs::write(own, "").unwrap();
        assert!((0..3000).any(|_| { std::thread::sleep(std::time::Duration::from_millis(10)); std::fs::exists(other).unwrap() }));
    }
    #[test] fn x() { meet("x", "y") }
    #[test] fn y() { meet("y", "x") }"#;

#[test]
fn the_tests_of_a_static_lock_take_turns_in_one_worker() {
    let lock = "pub static DB: std::sync::Mutex<()> = std::sync::Mutex::new(());";
    let files = [
        ("src/lib.rs", &*format!("#![cfg(test)] mod db; mod free; mod user; {ALONE}")),
        ("src/db.rs", &format!("{lock}{TWO_TESTS}")),
        ("src/user.rs", TWO_TESTS),
        ("src/free.rs", FREE),
        ("tests/whole/main.rs", &format!("mod db; {ALONE}{TWO_TESTS}")),
        ("tests/whole/db.rs", lock),
        ("hwtest.toml", "# Kept.\nretries = 0\n"),
    ];
    let package = Package::on_stand_in("locking", "2021", "", &files);
    let takes_turns = |line: &str, note| {
        let run = package.shell(&format!("rm -f processes x y busy; RUST_TEST_THREADS=3 {line}"));
        run.passed().says(note);
        assert_eq!(BTreeSet::from_iter(package.read("processes").lines()).len(), 1);
    };
    let found = "4 tests take turns in one worker, for the static lock `DB` (src/db.rs:1)";
    takes_turns("cargo test --lib", found);
    takes_turns(&format!("{SUBCOMMAND} run --lib"), found);
    takes_turns("cargo test --test whole", "2 tests take turns");

    let config = "# Kept.\nretries = 0\n\n[static-locks]\n\
        files = [\"src/db.rs\", \"src/user.rs\"]\ntargets = [\"tests/whole/main.rs\"]\n";
    let init = format!("{SUBCOMMAND} init --keep-rustdoc");
    package.shell(&init).passed().says("hwtest.toml");
    package.shell(&init).passed().says("nothing to change");
    assert_eq!(package.read("hwtest.toml"), config);
    for selector in ["--lib", "--test whole"] {
        let copy = format!("cp '{}' copy", package.binary(selector).display());
        package.shell(&copy).passed();
        takes_turns("./copy --config hwtest.toml", "as `[static-locks]` in hwtest.toml says");
    }

    package.write("hwtest.toml", "static-locks.find = false");
    package.shell(&init).passed().says("nothing to change");
    package.shell("cargo test --test whole -- --test-threads 2").failed().says("two tests overlap");
}
