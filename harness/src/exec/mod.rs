//! Running a plan: the supervisor's side. It runs no user code; `crate::worker` is the other side.

mod attempt;
mod capture;
mod connection;
mod directory;
pub(crate) mod fixture;
mod helper;
mod here;
mod hooks;
mod launcher;
mod ledger;
mod locks;
mod rank;
mod seat;
mod supervisor;

pub(crate) use self::capture::Capture;
pub(crate) use self::helper::Helper;
pub(crate) use self::here::{Here, Resume};
pub(crate) use self::hooks::Hooks;
pub(crate) use self::launcher::Launcher;
pub(crate) use self::rank::supervise_rank;
pub(crate) use self::supervisor::{Relay, Supervisor};
