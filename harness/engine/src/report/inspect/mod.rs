//! The commands that print information and run no test: `--list`, `--explain` and `--show-config`.

mod explain;
mod list;
mod show_config;

pub(crate) use self::explain::explain;
pub use self::list::list;
pub(crate) use self::show_config::{machine_kind, show_config};
