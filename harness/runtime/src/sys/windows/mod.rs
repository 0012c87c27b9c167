//! The implementation of `sys` for Windows.

#[path = "../exit.rs"]
mod exit;
mod host;
#[path = "../library.rs"]
mod library;
mod pipes;
mod shutdown;
mod signals;
mod tree;

pub use exit::{allow_exit, at_exit, exit_at_once, forbid_exit};
pub use host::{
    Baseline, Daemons, ancestors, ancestors_variable, apple_chip, change_environment,
    create_private_directory, debugger_attached, find, host_name, is_executable, is_root, memory,
    own_image, real_arguments, take_forked,
};
pub use library::can_load;
pub use pipes::{
    Handle, adopt, convert, copy_of_stderr, copy_of_stdout, flush_stdio, handle, never_wait,
    read_now, redirect_stdio, stdout_is_drained, token, unbuffer_c_stdio, unread, wait,
    write_unless_stopped,
};
pub use signals::{
    Relay, Signals, describe, ignore_stops, is_stopped, leave_signals_to_others, leave_terminal,
    was_killed,
};
pub use std::process::id as process_id;
pub use tree::{
    Orphans, Tree, die_with_descendants, is_shortage, kill_descendants_on_stop, replace_process,
};

/// Converts a Win32 `BOOL` into a result, with the last OS error on failure.
fn checked(succeeded: i32) -> std::io::Result<()> {
    if succeeded == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
