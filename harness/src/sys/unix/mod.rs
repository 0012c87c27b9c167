mod baseline;
mod daemons;
mod environ;
mod fork;
mod host;
mod pipes;
pub(super) mod procfs;
mod shared;
pub(super) mod signals;
mod tree;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod kernel;
#[cfg(not(target_os = "linux"))]
#[path = "bsd.rs"]
mod kernel;

pub(crate) use baseline::Baseline;
pub(crate) use daemons::Daemons;
pub(crate) use environ::change_environment;
pub(crate) use fork::take_forked;
pub(crate) use host::{
    create_private_directory, find, group_of, host_name, is_denied_by_mode, is_executable, is_root,
    memory, terminal_width,
};
pub(crate) use kernel::{
    ancestors, ancestors_variable, apple_chip, debugger_attached, own_program, real_arguments,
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
