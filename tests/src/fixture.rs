//! What the fixtures' tests use to leave evidence in the sandbox.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

pub fn path(name: &str) -> PathBuf {
    std::env::temp_dir().join(name)
}

pub fn var(name: &str) -> String {
    std::env::var(name).unwrap_or("unset".into())
}

pub fn append(name: &str, line: impl std::fmt::Display) {
    let mut file = File::options().append(true).create(true).open(path(name)).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Appends a line to a file, and gives its number of lines.
pub fn log(name: &str, line: impl std::fmt::Display) -> usize {
    append(name, line);
    fs::read_to_string(path(name)).unwrap().lines().count()
}

pub fn leave_pid(name: &str, pid: u32) {
    fs::write(path(&format!("{name}.pid")), pid.to_string()).unwrap();
}

/// Holds resources for a moment, and panics if another test holds one.
pub fn occupy(resources: &[&str], meanwhile: impl FnOnce()) {
    let files: Vec<_> = resources.iter().map(|name| path(&format!("busy-{name}"))).collect();
    for file in &files {
        File::create_new(file).expect("no other test holds it");
    }
    sleep(Duration::from_millis(15));
    meanwhile();
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
}

/// Returns once this many tests have come here.
pub fn meet(place: &str, count: usize) {
    log(place, "here");
    crate::wait_until(|| fs::read_to_string(path(place)).unwrap().lines().count() >= count);
}

pub fn hang() -> ! {
    loop {
        sleep(Duration::from_secs(1));
    }
}
