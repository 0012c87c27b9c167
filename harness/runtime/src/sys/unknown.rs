//! Stubs of `sys` for Miri, wasm and any other system. There is no supervisor here, so nothing
//! starts a process or waits on a pipe. Only the names that a worker and `hwtest::command` use are
//! defined.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind::Unsupported, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::{Change, Grouping};

pub enum Handle {}

pub enum Signals {}

pub enum Tree {}

impl Tree {
    pub fn spawn(_: &mut Command, _: &[Handle], _: Grouping) -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        match *self {}
    }

    pub fn shut_down(self, _: Duration) -> ExitStatus {
        match self {}
    }
}

pub struct Orphans;

impl Orphans {
    pub fn adopt() -> Self {
        Self
    }
}

#[derive(Default)]
pub struct Daemons {}

impl Daemons {
    pub fn reap_until_readable(&mut self, _: &File, _: fn() -> bool, _: impl Fn()) {}
}

/// Detects no changes, since a changed process could not be replaced with a fresh one anyway.
pub struct Baseline;

impl Baseline {
    pub fn take() -> Self {
        Self
    }

    pub fn change(&self) -> Option<Change> {
        None
    }
}

/// Returns the process id, or 0 on wasm, where `std::process::id` panics.
pub fn process_id() -> u32 {
    if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
}

pub fn exit_at_once(code: u8) -> ! {
    std::process::exit(code.into())
}

pub fn die_with_descendants() -> ! {
    std::process::abort()
}

pub fn describe(status: ExitStatus) -> String {
    format!("ended with {status}")
}

pub fn flush_stdio() {
    let _ = io::stdout().flush();
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file()
}

pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

pub fn adopt(_: &str) -> io::Result<File> {
    Err(Unsupported.into())
}

pub fn wait(_: &[Option<&PipeReader>], _: Duration) -> io::Result<Vec<bool>> {
    Err(Unsupported.into())
}

pub fn unread(_: &PipeReader) -> usize {
    0
}

pub fn stdout_is_drained() -> bool {
    false
}

pub fn take_forked() -> bool {
    false
}

pub fn can_load(_: &str) -> bool {
    false
}

pub fn is_root() -> bool {
    false
}

pub fn memory() -> Option<u64> {
    None
}

pub fn own_image() -> Option<PathBuf> {
    None
}

pub fn host_name() -> String {
    String::new()
}

pub fn real_arguments() -> Vec<OsString> {
    Vec::new()
}

pub fn change_environment(
    _: impl IntoIterator<Item = (impl AsRef<OsStr>, Option<impl AsRef<OsStr>>)>,
) {
}

pub fn at_exit(_: extern "C" fn()) {}

pub fn leave_signals_to_others() {}

pub fn unbuffer_c_stdio() {}

pub fn leave_terminal() {}
