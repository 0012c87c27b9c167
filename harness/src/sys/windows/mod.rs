mod host;
mod pipes;
mod shared;
mod signals;
mod tree;

pub(crate) use host::{
    Baseline, Daemons, ancestors, ancestors_variable, apple_chip, change_environment,
    create_private_directory, debugger_attached, find, group_of, host_name, is_denied_by_mode,
    is_executable, is_root, memory, own_program, real_arguments, take_forked, terminal_width,
};
pub(crate) use pipes::{
    Handle, adopt, copy_of_stderr, copy_of_stdout, flush_stdio, handle, into_file, never_wait,
    read_now, redirect_stdio, stdout_is_drained, token, unbuffer_c_stdio, unread, wait,
    write_unless_stopped,
};
pub(crate) use shared::{create_shared, has_name, open_shared, open_to_all, shared_directory};
pub(crate) use signals::{
    Signals, describe, is_stopped, leave_signals_to_others, suspend, use_terminal_from_background,
    was_killed,
};
#[cfg(feature = "cli")]
pub(crate) use tree::kill_descendants_on_stop;
pub(crate) use tree::{Orphans, Tree, die_with_descendants, is_shortage, replace_process};

fn checked(succeeded: i32) -> std::io::Result<()> {
    if succeeded == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
