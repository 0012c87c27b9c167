//! Who has started the run, and what follows from that. The stages get only the consequences, in their own options.

use std::fmt;

use super::InProcessOptions;
use crate::sys::Catch;

#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    /// `cargo hwtest run`, whose own process has no tests.
    pub(crate) is_workspace: bool,
    /// nextest starts a process for each test, and ends one by signalling its process group. It knows no skip but that
    /// of a test which we list as ignored.
    pub(crate) is_nextests: bool,
    pub(crate) single: Option<Single>,
    pub(crate) blind_tool: Option<Blind>,
}

/// Why tests run in the host, although `--isolation none` did not ask for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Single {
    Debugger,
    /// This variable makes a library rewrite sources, by positions that it tracks within one process.
    Rewriting(&'static str),
    /// A test has started its own binary on one test, and wants to see how that process fares.
    Child,
}

/// A coverage tool that does not count what runs in a worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blind {
    /// Its default engine traces the process that it starts, up to an `exec`.
    Tarpaulin,
    /// Each process would overwrite the counts of the last.
    OneProfileFile,
}

impl Blind {
    pub(crate) fn warning(self) -> &'static str {
        match self {
            Self::Tarpaulin => {
                "tests have run in a worker, which tarpaulin counts only with `--engine llvm`"
            }
            Self::OneProfileFile => {
                "tests have run in a worker, which is counted only if LLVM_PROFILE_FILE has `%m` or `%p`"
            }
        }
    }
}

impl fmt::Display for Single {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Debugger => f.write_str("a debugger"),
            Self::Rewriting(variable) => write!(f, "a run with {variable}"),
            Self::Child => f.write_str("a test's child"),
        }
    }
}

impl Mode {
    pub(super) fn is_debugged(self) -> bool {
        self.single == Some(Single::Debugger)
    }

    pub(super) fn is_child(self) -> bool {
        self.single == Some(Single::Child)
    }

    /// A debugger or a death test watches the host, so there hwtest captures no output and catches no signal.
    pub(super) fn is_watched(self) -> bool {
        self.is_debugged() || self.is_child()
    }

    pub(super) fn catch(self, in_process: bool) -> Catch {
        match in_process {
            _ if self.is_watched() => Catch::Nothing,
            true => Catch::Stops,
            false => Catch::All,
        }
    }

    pub(super) fn in_process(self, has_own_flags: bool) -> InProcessOptions {
        let reason = |what| {
            format!("{what} gets one environment; pick this one with `--exact` and the full name")
        };
        InProcessOptions {
            // A debugger is better off without an `exec`.
            hides_flags: has_own_flags && !self.is_debugged(),
            may_exit: self.is_child(),
            only_environment: self.single.filter(|_| !self.is_child()).map(reason),
        }
    }
}
