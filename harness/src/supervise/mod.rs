//! Running a plan: starting workers, watching them, and judging what they report. All that it knows
//! of a test binary is its manifest and how to launch it.

mod attempt;
mod connection;
#[cfg(feature = "cli")]
pub(crate) mod describe;
mod directory;
mod facts;
mod health;
mod helper;
mod hooks;
mod in_process;
mod launch;
mod launcher;
mod locks;
mod rank;
mod results;
mod suite;
mod supervisor;
mod verdict;
mod worker;

#[cfg(feature = "cli")]
pub(crate) use self::connection::Breach;
pub(crate) use self::helper::Helper;
#[cfg(feature = "cli")]
pub(crate) use self::helper::with_output;
pub(crate) use self::hooks::{HookError, HookFailure, Hooks};
pub(crate) use self::in_process::{InProcess, Restart};
pub(crate) use self::launch::Launch;
pub(crate) use self::launcher::Launcher;
pub(crate) use self::rank::supervise_rank;
pub(crate) use self::suite::Suite;
pub(crate) use self::supervisor::{Histories, Supervisor};
