//! The errors of the built-in probes.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::sys;

#[derive(Debug, thiserror::Error)]
pub enum DetectError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Content { path: PathBuf, problem: Box<dyn std::error::Error + Send + Sync> },
    #[error("{} {}: {last_line}", program.display(), sys::describe(*status))]
    Program { program: PathBuf, status: ExitStatus, last_line: String },
    #[error("`{0} --version` printed no version")]
    NoVersion(String),
    #[error("the CPU feature `{0}` cannot be detected on this system; write a `#[probe]` for it")]
    UnknownCpuFeature(String),
    #[error("HWTEST_SYSROOT: {} is not a directory", .0.display())]
    NoSysroot(PathBuf),
    #[error("HWTEST_MPIEXEC: there is no program `{0}`")]
    NoLauncher(String),
    /// A vendor's driver reported an error or is misconfigured.
    #[error("{0}")]
    Driver(String),
}

/// Returns a `map_err` callback for an I/O error on `path`.
pub fn at(path: &Path) -> impl Fn(io::Error) -> DetectError {
    move |cause| DetectError::File { path: path.to_owned(), cause }
}

/// Returns a `map_err` callback for invalid content in the file at `path`.
pub fn invalid_content<E>(path: &Path) -> impl Fn(E) -> DetectError
where
    E: std::error::Error + Send + Sync + 'static,
{
    move |problem| DetectError::Content { path: path.to_owned(), problem: problem.into() }
}
