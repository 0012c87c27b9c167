//! Helpers for the tests inside the fixtures. With them a test leaves files in the sandbox, which
//! the end-to-end test then checks, or synchronizes with tests in other processes.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

/// Returns the path of a file in the sandbox, which is the fixture's temporary directory.
pub fn path(name: &str) -> PathBuf {
    std::env::temp_dir().join(name)
}

/// Returns the value of an environment variable, or the text `unset`.
pub fn var(name: &str) -> String {
    std::env::var(name).unwrap_or("unset".into())
}

/// Appends a line to a file in the sandbox, in one write so that processes do not interleave.
pub fn append(name: &str, line: impl std::fmt::Display) {
    let mut file = File::options().append(true).create(true).open(path(name)).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Appends a line to a file in the sandbox, and returns how many lines the file now has.
pub fn log(name: &str, line: impl std::fmt::Display) -> usize {
    append(name, line);
    fs::read_to_string(path(name)).unwrap().lines().count()
}

/// Writes a process id to `<name>.pid`, where `Sandbox::pids` finds it.
pub fn leave_pid(name: &str, pid: u32) {
    fs::write(path(&format!("{name}.pid")), pid.to_string()).unwrap();
}

/// Marks the named resources as busy for 15 ms and while `meanwhile` runs. Panics if another test
/// is using one of them, which shows that two tests have overlapped.
pub fn occupy(resources: &[&str], meanwhile: impl FnOnce()) {
    let files: Vec<_> = resources.iter().map(|name| path(&format!("busy-{name}"))).collect();
    for file in &files {
        File::create_new(file).expect("no other test holds it");
    }
    sleep(Duration::from_millis(15));
    meanwhile();
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
}

/// A barrier across processes: returns once `count` tests have called this with the same `place`.
pub fn meet(place: &str, count: usize) {
    log(place, "here");
    crate::wait_until(|| fs::read_to_string(path(place)).unwrap().lines().count() >= count);
}

pub fn hang() -> ! {
    loop {
        sleep(Duration::from_secs(1));
    }
}
