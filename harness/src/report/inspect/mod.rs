//! The answers that run no test: `--list`, `--explain`, `--show-config` and `--ctest-export`.

mod ctest;
mod explain;
mod list;
mod show_config;

pub(crate) use self::ctest::export_to_ctest;
pub(crate) use self::explain::explain;
pub(crate) use self::list::{list, list_skips};
pub(crate) use self::show_config::{machine_name, show_config};
