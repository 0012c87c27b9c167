//! A suite for Windows, which `.ci/ecosystem` runs under Wine. The `expected` file has the
//! verdicts.
#![cfg(test)]

#[macro_use]
extern crate hwtest;

use std::env::{current_exe, temp_dir, var};
use std::fs::File;
use std::process::Command;
use std::time::Duration;

#[probe]
fn answer() -> u32 {
    42
}

#[run_setup]
fn export() -> [(&'static str, &'static str); 1] {
    [("EXPORTED", "yes")]
}

#[env("LAYER=module")]
#[variants(default, eager("LAYER=variant"))]
mod defaults {
    #[test]
    fn apply() {
        let name = std::thread::current().name().unwrap().to_owned();
        let expected = if name.ends_with("eager") { "variant" } else { "module" };
        assert_eq!(super::var("LAYER").unwrap(), expected);
        assert_eq!(super::var("EXPORTED").unwrap(), "yes");
    }
}

#[test]
#[requires("answer == 42 and os == windows")]
#[exclusive("lock")]
fn probed() {}

#[test]
#[requires("answer > 42")]
fn unmet() {}

#[test]
fn crashes() {
    // SAFETY: none; the fault is the purpose.
    unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
}

#[test]
fn exits() {
    std::process::exit(0);
}

#[test]
fn prints() {
    unsafe extern "C" {
        fn puts(text: *const std::ffi::c_char) -> i32;
    }
    print!("from Rust, ");
    std::io::Write::flush(&mut std::io::stdout()).unwrap();
    // SAFETY: the text ends with a NUL.
    unsafe { puts(c"and from C".as_ptr()) };
    panic!("so that it shows");
}

#[test]
#[timeout("1s")]
fn hangs() {
    std::thread::sleep(Duration::MAX);
}

/// Checks that a leftover child process is killed. A file lock ends with its process, so the lock
/// shows whether the child is alive.
mod child {
    use super::*;

    fn is_alive() -> bool {
        File::create(temp_dir().join("child")).unwrap().try_lock().is_err()
    }

    #[test]
    #[ignore]
    fn waits() {
        let file = File::create(temp_dir().join("child")).unwrap();
        file.lock().unwrap();
        std::thread::sleep(Duration::from_secs(120));
    }

    #[test]
    #[timeout("1m")]
    fn is_left() {
        let words = ["child::waits", "--exact", "--ignored", "--isolation=none"];
        let _child = Command::new(current_exe().unwrap()).args(words).spawn().unwrap();
        while !is_alive() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[test]
    #[depends_on(is_left)]
    #[timeout("30s")]
    fn is_killed() {
        while is_alive() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
