//! Describes who started the run (`cargo hwtest`, nextest, a debugger, another test), and derives
//! options from that. Later stages see only the derived options.

use std::fmt;

use super::InProcessOptions;
use crate::sys::Catch;

/// The circumstances in which the run was started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    /// Whether this is `cargo hwtest run`, which runs many binaries and has no tests itself.
    pub(crate) is_workspace: bool,
    /// Whether nextest started this process. nextest starts a process per test, and stops a test by
    /// signalling its process group. It shows a test as skipped only if we list that test as
    /// ignored.
    pub(crate) is_under_nextest: bool,
    pub(crate) single: Option<InProcessReason>,
    pub(crate) blind_tool: Option<BlindCoverageTool>,
}

/// Why tests must run in the host (the process that the user started), even without
/// `--isolation none`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InProcessReason {
    Debugger,
    /// This environment variable, such as `UPDATE_EXPECT`, makes a snapshot library rewrite source
    /// files. The library tracks its edit positions within one process only.
    Rewriting(&'static str),
    /// A death test has started its own binary to run one test, and checks how that process ends.
    Child,
}

/// A coverage set-up that misses the code which runs in worker processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlindCoverageTool {
    /// Tarpaulin's default engine traces only the process that it starts, and only until an `exec`.
    Tarpaulin,
    /// `LLVM_PROFILE_FILE` names a single file, so each process would overwrite the counters of the
    /// one before.
    OneProfileFile,
}

impl BlindCoverageTool {
    pub(crate) fn warning(self) -> &'static str {
        match self {
            Self::Tarpaulin => {
                "tests have run in a worker process, so their coverage is missing; run tarpaulin with `--engine llvm`"
            }
            Self::OneProfileFile => {
                "tests have run in a worker process, so their coverage is missing; put `%m` or `%p` in LLVM_PROFILE_FILE"
            }
        }
    }
}

impl fmt::Display for InProcessReason {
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
        self.single == Some(InProcessReason::Debugger)
    }

    pub(super) fn is_child(self) -> bool {
        self.single == Some(InProcessReason::Child)
    }

    /// Whether a debugger or a death test observes the host process. If so, hwtest captures no
    /// output and catches no signals.
    pub(super) fn is_watched(self) -> bool {
        self.is_debugged() || self.is_child()
    }

    /// Returns the set of signals that the host should catch.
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
            // Hiding the flags takes an `exec`, which would disturb a debugger.
            hides_flags: has_own_flags && !self.is_debugged(),
            may_exit: self.is_child(),
            only_environment: self.single.filter(|_| !self.is_child()).map(reason),
        }
    }
}
