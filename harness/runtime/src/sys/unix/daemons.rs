//! Reaps the daemons that a test has stopped.
//!
//! A worker is a subreaper: it adopts its orphaned descendants, so that none escapes. A dead orphan
//! would then stay a zombie, and a test that waits for its process id to disappear would hang.
//!
//! Linux makes orphans children of the main thread. It does the same with the children of threads
//! that have ended, whose exit status a test may still want. So only a zombie that looks like a
//! daemon is reaped.

use std::fmt::Display;
use std::fs::File;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, WaitOptions};

use super::pipes::poll_for;
use super::procfs;
use super::signals::is_ignored;
use super::tree::{has_dead_child, is_owned};

const INTERVAL: Duration = Duration::from_millis(100);

/// The dead daemons found by the last poll. They are reaped only by the next poll, so that a test
/// which waits for one has time to collect its exit status.
#[derive(Default)]
pub struct Daemons(Vec<Pid>);

impl Daemons {
    /// Reaps dead daemons until `file` is readable, and calls `meanwhile` about ten times a second.
    ///
    /// `main_thread_is_ours` returns whether the main thread runs no test, and so has started none
    /// of its children itself.
    pub fn reap_until_readable(
        &mut self,
        file: &File,
        main_thread_is_ours: fn() -> bool,
        meanwhile: impl Fn(),
    ) {
        while let Ok(0) = poll_for(&mut [PollFd::new(file, PollFlags::IN)], INTERVAL) {
            meanwhile();
            let found =
                if has_dead_child() { dead_daemons(main_thread_is_ours()) } else { Vec::new() };
            for &pid in found.iter().filter(|pid| self.0.contains(pid)) {
                // This fails harmlessly if the test has reaped the process first.
                let _ = process::waitpid(Some(pid), WaitOptions::NOHANG);
            }
            self.0 = found;
        }
    }
}

/// Lists the main thread's zombie children that look like daemons. Without `/proc` the list is
/// empty, but then we adopt no orphans either.
fn dead_daemons(main_thread_is_ours: bool) -> Vec<Pid> {
    let children = procfs::read("self", &format!("task/{}/children", std::process::id()));
    let pids = children.iter().flat_map(|list| list.split_whitespace().flat_map(str::parse));
    let should_reap =
        |&pid: &i32| !is_owned(pid) && is_dead_daemon(pid, main_thread_is_ours) == Some(true);
    pids.filter(should_reap).filter_map(Pid::from_raw).collect()
}

fn is_dead_daemon(pid: i32, main_thread_is_ours: bool) -> Option<bool> {
    let stat = Stat::of(pid)?;
    // Read our own session id from `/proc` too: in a container it may be 0, which rustix's `getsid`
    // cannot return.
    let has_own_session = stat.session != Stat::of("self")?.session;
    // A shell makes its background jobs ignore this signal.
    let is_background_job =
        stat.ignored_signals & 1 << (libc::SIGQUIT - 1) != 0 && !is_ignored(libc::SIGQUIT);
    let was_killed = [libc::SIGTERM, libc::SIGINT, libc::SIGKILL].contains(&stat.wait_status);
    Some(
        stat.is_zombie
            && (has_own_session || is_background_job || (was_killed && main_thread_is_ours)),
    )
}

/// The fields of `/proc/PID/stat` that identify a dead daemon.
struct Stat {
    is_zombie: bool,
    session: i32,
    ignored_signals: u64,
    wait_status: i32,
}

impl Stat {
    fn of(process: impl Display) -> Option<Self> {
        let text = procfs::read(process, "stat")?;
        let fields = Vec::from_iter(text.rsplit_once(") ")?.1.split_whitespace());
        // Fields are numbered as in proc_pid_stat(5). Field 3 is the first after the process name.
        let field = |number: usize| fields.get(number - 3);
        Some(Self {
            is_zombie: *field(3)? == "Z",
            session: field(6)?.parse().ok()?,
            ignored_signals: field(33)?.parse().ok()?,
            wait_status: field(52)?.parse().ok()?,
        })
    }
}
