//! Runs a plan: starts workers, watches them, and turns their reports into results. This module
//! knows a test binary only by its manifest and by how to launch it.

mod attempt;
mod connection;
pub mod describe;
mod directory;
mod facts;
mod health;
mod helper;
mod history;
mod hooks;
mod in_process;
mod launch;
mod launcher;
mod locks;
mod prober;
mod rank;
mod replacements;
mod results;
mod returns;
mod seeds;
mod suite;
mod supervisor;
mod verdict;
mod worker;

pub use self::connection::Breach;
pub(crate) use self::helper::Helper;
pub use self::helper::with_output;
pub(crate) use self::history::{FailureContext, WorkerHistory};
pub(crate) use self::hooks::{HookError, HookFailure, Hooks};
pub(crate) use self::in_process::InProcess;
pub use self::in_process::RestartState;
pub use self::launch::Launch;
pub(crate) use self::launcher::WorkerLauncher;
pub(crate) use self::prober::Prober;
pub use self::prober::serve_drivers;
pub(crate) use self::rank::supervise_rank;
pub use self::suite::Suite;
pub(crate) use self::supervisor::Supervisor;
pub use self::verdict::timed_out;
