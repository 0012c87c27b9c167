//! Files that the runs of all users on a machine share.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Local to the machine, and the same for every user.
pub fn shared_directory() -> PathBuf {
    std::env::var_os("ProgramData").map_or(r"C:\ProgramData".into(), PathBuf::from)
}

/// All users can add files under `ProgramData` already.
pub fn open_to_all(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn create_shared(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

/// Another user's file can only be read, which here is enough to lock it.
pub fn open_shared(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Nothing cleans `ProgramData` up, so a file is taken to stay.
pub fn has_name(_: &File) -> bool {
    true
}
