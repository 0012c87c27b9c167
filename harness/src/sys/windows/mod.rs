mod host;
mod pipes;
mod signals;
mod tree;

pub(crate) use host::{
    Baseline, ancestors, apple_chip, capacity, debugger_attached, find, is_executable, is_root,
    memory, open_to_all, terminal_width,
};
pub(crate) use pipes::{
    Handle, Poller, adopt, copy_of_stderr, copy_of_stdout, flush_stdio, handle, into_file,
    into_pipe, keep_across_exec, redirect_stdio, stdout_is_drained, token, unbuffer_c_stdio,
    unread,
};
pub(crate) use signals::{Signals, describe, leave_signals_to_others, suspend, was_killed};
pub(crate) use tree::{
    Orphans, Tree, die_with_descendants, is_shortage, own_program, replace_process,
};

fn checked(succeeded: i32) -> std::io::Result<()> {
    if succeeded == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
