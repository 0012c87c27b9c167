//! Running a plan: the supervisor's side. It leaves the user's code to `crate::worker`.

mod attempt;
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

pub(crate) use self::helper::Helper;
pub(crate) use self::here::{Here, Resume};
pub(crate) use self::hooks::Hooks;
pub(crate) use self::launcher::Launcher;
pub(crate) use self::rank::supervise_rank;
pub(crate) use self::supervisor::{Relay, Supervisor};
