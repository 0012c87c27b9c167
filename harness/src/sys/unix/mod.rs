mod baseline;
mod host;
mod pipes;
mod signals;
mod tree;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod kernel;
#[cfg(not(target_os = "linux"))]
#[path = "bsd.rs"]
mod kernel;

pub(crate) use baseline::Baseline;
pub(crate) use host::{find, is_executable, is_root, memory, open_to_all, terminal_width};
pub(crate) use kernel::{ancestors, apple_chip, capacity, debugger_attached};
pub(crate) use pipes::{
    Handle, Poller, adopt, copy_of_stderr, copy_of_stdout, flush_stdio, handle, into_file,
    into_pipe, keep_across_exec, redirect_stdio, stdout_is_drained, token, unbuffer_c_stdio,
    unread,
};
pub(crate) use signals::{Signals, describe, leave_signals_to_others, suspend, was_killed};
pub(crate) use tree::{
    Orphans, Tree, die_with_descendants, is_shortage, own_program, replace_process,
};

fn checked(status: libc::c_int) -> std::io::Result<libc::c_int> {
    if status < 0 { Err(std::io::Error::last_os_error()) } else { Ok(status) }
}
