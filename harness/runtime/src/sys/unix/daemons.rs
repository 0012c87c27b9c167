//! Reaps the daemons that a test has stopped.
//!
//! A worker adopts its orphaned descendants, so that none gets away. A dead one would then stay a zombie,
//! and a test that waits for it to go would wait for good.
//!
//! Linux gives orphans to the main thread. It also gives it the children of threads that have ended,
//! whose status a test may still want. So only a zombie that looks like a daemon's is reaped.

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

/// The zombies of the last look. Whoever waits for one has had the time since.
#[derive(Default)]
pub struct Daemons(Vec<Pid>);

impl Daemons {
    /// `main_thread_is_ours` says that none of that thread's children is one that it started itself.
    /// `meanwhile` is called about ten times a second.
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
                // It fails if its owner was quicker.
                let _ = process::waitpid(Some(pid), WaitOptions::NOHANG);
            }
            self.0 = found;
        }
    }
}

/// None where there is no `/proc`, and there we adopt none.
fn dead_daemons(main_thread_is_ours: bool) -> Vec<Pid> {
    let children = procfs::read("self", &format!("task/{}/children", std::process::id()));
    let pids = children.iter().flat_map(|list| list.split_whitespace().flat_map(str::parse));
    let is_one =
        |&pid: &i32| !is_owned(pid) && is_dead_daemon(pid, main_thread_is_ours) == Some(true);
    pids.filter(is_one).filter_map(Pid::from_raw).collect()
}

fn is_dead_daemon(pid: i32, main_thread_is_ours: bool) -> Option<bool> {
    let stat = Stat::of(pid)?;
    // In a container ours may be 0, which rustix's `getsid` cannot give.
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
        // As proc_pid_stat(5) numbers them. The third is the first after the name.
        let field = |number: usize| fields.get(number - 3);
        Some(Self {
            is_zombie: *field(3)? == "Z",
            session: field(6)?.parse().ok()?,
            ignored_signals: field(33)?.parse().ok()?,
            wait_status: field(52)?.parse().ok()?,
        })
    }
}
