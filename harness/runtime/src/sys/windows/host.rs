//! Small Windows calls about the machine and this process, and stubs for what only Unix has.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::System::Diagnostics::Debug::IsDebuggerPresent;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use super::{checked, tree};
use crate::sys::{Change, changed_variable};

/// The state of a process that one test could leave changed for the next.
pub struct Baseline {
    directory: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    handles: [usize; 3],
}

impl Baseline {
    pub fn take() -> Self {
        let handles = [
            io::stdin().as_raw_handle(),
            io::stdout().as_raw_handle(),
            io::stderr().as_raw_handle(),
        ];
        Self {
            directory: std::env::current_dir().ok(),
            variables: std::env::vars_os().collect(),
            handles: handles.map(|handle| handle.addr()),
        }
    }

    /// Returns the first difference from this snapshot.
    pub fn change(&self) -> Option<Change> {
        let now = Self::take();
        ((now.directory != self.directory).then_some(Change::Directory))
            .or((now.handles != self.handles).then_some(Change::Descriptor))
            .or_else(|| changed_variable(&self.variables))
            .or_else(|| tree::has_descendants().then_some(Change::ChildProcess))
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file()
}

pub fn is_root() -> bool {
    false
}

/// Returns the physical memory in bytes.
pub fn memory() -> Option<u64> {
    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure states its own size.
    checked(unsafe { GlobalMemoryStatusEx(&mut status) }).ok().map(|()| status.ullTotalPhys)
}

pub fn debugger_attached() -> bool {
    // SAFETY: the call takes nothing.
    unsafe { IsDebuggerPresent() != 0 }
}

/// Returns nothing, since Windows has no documented way to read another process's command line.
pub fn ancestors() -> impl Iterator<Item = Vec<String>> {
    std::iter::empty()
}

pub fn own_image() -> Option<PathBuf> {
    None
}

/// Returns nothing, since tools that run a program inside their process are not detected on
/// Windows.
pub fn real_arguments() -> Vec<OsString> {
    Vec::new()
}

/// A stub, since Windows has no zombies to reap.
#[derive(Default)]
pub struct Daemons {}

impl Daemons {
    pub fn reap_until_readable(&mut self, _: &std::fs::File, _: fn() -> bool, _: impl Fn()) {}
}

/// Returns `false`, since Windows has no `fork`.
pub fn take_forked() -> bool {
    false
}

/// Creates a directory with default permissions, since each user's temporary directory is already
/// private.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

/// Sets these environment variables, and removes those whose value is `None`.
pub fn change_environment(
    changes: impl IntoIterator<Item = (impl AsRef<OsStr>, Option<impl AsRef<OsStr>>)>,
) {
    for (name, value) in changes {
        // SAFETY: Windows synchronizes all access to the environment.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}

/// Returns `None`, since other processes' environments are not read on Windows.
pub fn ancestors_variable(_: &str) -> Option<String> {
    None
}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

pub fn apple_chip() -> Option<String> {
    None
}

pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
