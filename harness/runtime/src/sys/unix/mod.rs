//! The implementation of `sys` for Linux and macOS. The module `kernel` holds what differs between
//! them.

mod baseline;
mod daemons;
mod environ;
#[path = "../exit.rs"]
mod exit;
mod fork;
mod host;
#[path = "../library.rs"]
mod library;
mod pipes;
pub(super) mod procfs;
pub(super) mod signals;
mod tree;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod kernel;
#[cfg(not(target_os = "linux"))]
#[path = "bsd.rs"]
mod kernel;

pub use baseline::Baseline;
pub use daemons::Daemons;
pub use environ::change_environment;
pub use exit::{allow_exit, at_exit, exit_at_once, forbid_exit};
pub use fork::take_forked;
pub use host::{
    create_private_directory, find, host_name, is_executable, is_root, leave_terminal, memory,
};
pub use kernel::{
    ancestors, ancestors_variable, apple_chip, debugger_attached, own_image, real_arguments,
};
pub use library::can_load;
pub use pipes::{
    Handle, adopt, convert, copy_of_stderr, copy_of_stdout, flush_stdio, handle, never_wait,
    read_now, redirect_stdio, stdout_is_drained, token, unbuffer_c_stdio, unread, wait,
    write_unless_stopped,
};
pub use signals::{
    Relay, Signals, describe, ignore_stops, is_stopped, leave_signals_to_others, was_killed,
};
pub use std::process::id as process_id;
pub use tree::{
    Orphans, Tree, die_with_descendants, is_shortage, kill_descendants_on_stop, replace_process,
};
