//! Starts, signals and reaps process trees: a child together with all its descendants.
//!
//! Only our own descendants are ever signalled, and a child only before it is reaped, so that no
//! process id can have been reused.

use std::io;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use libc::pid_t;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::pipes::keep_across_exec;
use super::{Handle, kernel};
use crate::sys::Grouping;

/// The process ids of the children that a live [`Tree`] will reap.
static OWNED: Mutex<Vec<pid_t>> = Mutex::new(Vec::new());

/// How long to wait for killed processes. A process that is stuck in a driver may never exit.
const KILL_LIMIT: Duration = Duration::from_secs(2);

fn owned() -> MutexGuard<'static, Vec<pid_t>> {
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child and its descendants. Dropping it kills them.
pub struct Tree {
    child: Child,
    grouping: Grouping,
    status: Option<ExitStatus>,
}

impl Tree {
    /// Starts `command`, and lets the child inherit the file descriptors in `inherit`.
    pub fn spawn(
        command: &mut Command,
        inherit: &[Handle],
        grouping: Grouping,
    ) -> io::Result<Self> {
        if grouping == Grouping::Own {
            command.process_group(0);
        }
        // Clear close-on-exec just for this spawn, under the lock. A `pre_exec` hook would be
        // tidier, but forces a `fork` of all our memory.
        let mut owned = owned();
        inherit.iter().try_for_each(|&handle| keep_across_exec(handle, true))?;
        let child = command.spawn();
        inherit.iter().try_for_each(|&handle| keep_across_exec(handle, false))?;
        let child = child?;
        owned.push(child.id() as pid_t);
        Ok(Self { child, grouping, status: None })
    }

    fn pid(&self) -> pid_t {
        self.child.id() as pid_t
    }

    /// Returns the target for `send`: the child's process group if it leads one, or else the child.
    fn target(&self) -> pid_t {
        if self.grouping == Grouping::Own { -self.pid() } else { self.pid() }
    }

    /// Returns the child's exit status if it has exited, and then kills the rest of its process
    /// group.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none() && has_ended(&self.child)? {
            send(self.target(), Signal::KILL);
            self.status = Some(self.child.wait()?);
            owned().retain(|&pid| pid != self.pid());
            if self.grouping == Grouping::Own {
                reap(vec![-self.pid()]);
            }
        }
        Ok(self.status)
    }

    /// Sends SIGTERM to the tree, which lets an MPI launcher clean up.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGTERM, waits up to `grace` for the child to exit, and kills what is left.
    pub fn shut_down(mut self, grace: Duration) -> ExitStatus {
        let descendants = self.signal(Signal::TERM);
        wait_until(grace, || !matches!(self.try_wait(), Ok(None)));
        let status = self.status.unwrap_or(ExitStatus::from_raw(Signal::KILL.as_raw()));
        drop(self);
        // Descendants that outlived the child are our own children now, since we are a subreaper.
        let ours = own_children();
        let left: Vec<pid_t> = descendants.into_iter().filter(|pid| ours.contains(pid)).collect();
        left.iter()
            .flat_map(|&pid| [vec![pid], self::descendants(pid)].concat())
            .for_each(|pid| send(pid, Signal::KILL));
        reap(left);
        status
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends `signal` to the child and its descendants, and returns the descendants.
    fn signal(&self, signal: Signal) -> Vec<pid_t> {
        if self.status.is_some() {
            return Vec::new();
        }
        let descendants = descendants(self.pid());
        send(self.target(), signal);
        // The child may have left its process group.
        if self.grouping == Grouping::Own
            && process::getpgid(Pid::from_raw(self.pid())).ok() != Pid::from_raw(self.pid())
        {
            send(self.pid(), signal);
        }
        descendants.iter().for_each(|&pid| send(pid, signal));
        descendants
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let descendants = self.signal(Signal::KILL);
        wait_until(KILL_LIMIT, || !matches!(self.try_wait(), Ok(None)));
        reap(descendants);
    }
}

/// Tracks the processes that our children leave behind, which we adopt as a subreaper. Dropping
/// this value kills them.
pub struct Orphans {
    is_on: bool,
    /// Children that `sweep` leaves alone: those from before the run, and those that survived
    /// SIGKILL.
    spared: Vec<pid_t>,
    /// If we had children before the run, as after `service & exec tests`, their orphans come to us
    /// too. Then only the processes with this mark are ours to kill.
    mark: Option<kernel::Mark>,
}

impl Orphans {
    /// Starts adopting orphaned descendants.
    pub fn adopt() -> Self {
        let mut spared = own_children();
        spared.retain(|&pid| !is_owned(pid));
        let mark = if spared.is_empty() { None } else { kernel::Mark::set() };
        if spared.is_empty() || mark.is_some() {
            kernel::become_subreaper();
        }
        Self { is_on: true, spared, mark }
    }

    /// Returns a value that adopts and kills nothing.
    pub fn leave() -> Self {
        Self { is_on: false, spared: Vec::new(), mark: None }
    }

    /// Kills all adopted orphans, and repeats for the orphans that they leave in turn.
    pub fn sweep(&mut self) {
        while self.is_on {
            let mut strays = own_children();
            strays.retain(|pid| !self.spared.contains(pid) && !is_owned(*pid));
            strays.retain(|&pid| self.mark.as_ref().is_none_or(|mark| mark.is_on(pid)));
            if strays.is_empty() {
                return;
            }
            strays.iter().for_each(|&pid| send(pid, Signal::KILL));
            self.spared.extend(reap(strays));
        }
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        self.sweep();
    }
}

/// Kills this process and all its descendants. A worker calls this when its supervisor is gone.
pub fn die_with_descendants() -> ! {
    // A second pass catches what was being forked during the first.
    for _ in 0..2 {
        descendants(own_pid()).into_iter().for_each(|pid| send(pid, Signal::KILL));
    }
    // Kill our process group. This has no effect unless we lead the group.
    send(-own_pid(), Signal::KILL);
    crate::sys::exit_at_once(101)
}

/// Handles stop signals until a run catches them itself. On such a signal, kills all descendants
/// started after this call, and then calls `exit` with the signal's name.
pub fn kill_descendants_on_stop(exit: fn(&str) -> !) -> io::Result<()> {
    use crate::sys::{Catch, Signals, wait};
    let (signals, spared) = (Signals::catch(Catch::Stops)?, own_children());
    let ours = move || {
        let children = own_children().into_iter().filter(|pid| !spared.contains(pid));
        Vec::from_iter(children.flat_map(|pid| [vec![pid], descendants(pid)].concat()))
    };
    let watch = move || {
        let name = loop {
            if let Some(crate::sys::Signal::Stop(name)) = signals.take() {
                break name;
            }
            let _ = wait(&[Some(signals.pipe())], Duration::from_secs(3600));
        };
        // Hold the lock, so that no other thread can start or reap a child any more.
        let _owned = owned();
        // A stopped process cannot fork, so the second pass finds all descendants.
        (0..2).flat_map(|_| ours()).for_each(|pid| send(pid, Signal::STOP));
        ours().into_iter().rev().for_each(|pid| send(pid, Signal::KILL));
        exit(name)
    };
    std::thread::Builder::new().name("hwtest-signals".into()).spawn(watch).map(drop)
}

/// Replaces this process with `command`, through `exec`. Returns only on failure.
pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

fn own_pid() -> pid_t {
    std::process::id() as pid_t
}

/// `waitid` options that check for an exited child without blocking or reaping it.
const PEEK: WaitIdOptions =
    WaitIdOptions::EXITED.union(WaitIdOptions::NOHANG).union(WaitIdOptions::NOWAIT);

pub(super) fn has_children() -> bool {
    process::waitid(WaitId::All, PEEK).is_ok()
}

pub(super) fn has_dead_child() -> bool {
    matches!(process::waitid(WaitId::All, PEEK), Ok(Some(_)))
}

pub(super) fn is_owned(pid: pid_t) -> bool {
    owned().contains(&pid)
}

/// Lists our children. Checks first whether there are any, which is far quicker than listing them.
fn own_children() -> Vec<pid_t> {
    if has_children() { kernel::children(own_pid()) } else { Vec::new() }
}

fn descendants(root: pid_t) -> Vec<pid_t> {
    let mut found = kernel::children(root);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(kernel::children(pid));
        next += 1;
    }
    found
}

/// Sends `signal` to a process, or to a process group if `target` is negative. Errors are ignored,
/// since they mean that the process has just exited.
fn send(target: pid_t, signal: Signal) {
    let Some(pid) = Pid::from_raw(target.abs()) else { return };
    let _ = if target < 0 {
        process::kill_process_group(pid, signal)
    } else {
        process::kill_process(pid, signal)
    };
}

/// Returns whether the child has exited. It is not reaped, so its process id cannot be reused yet.
fn has_ended(child: &Child) -> io::Result<bool> {
    let status = process::waitid(WaitId::Pid(Pid::from_child(child)), PEEK)?;
    // macOS also reports a child that is only stopped.
    Ok(status.is_some_and(|status| !status.stopped()))
}

/// Reaps those of the killed `pids` that are our children, where a negative id is a process group.
/// Returns the ids that are still alive after `KILL_LIMIT`.
fn reap(mut pids: Vec<pid_t>) -> Vec<pid_t> {
    let is_left = |&target: &pid_t| loop {
        let Some(pid) = Pid::from_raw(target.abs()) else { return false };
        let reaped = match target {
            ..0 => process::waitpgid(pid, WaitOptions::NOHANG),
            _ => process::waitpid(Some(pid), WaitOptions::NOHANG),
        };
        if !matches!(reaped, Ok(Some(_))) {
            return reaped.is_ok();
        }
    };
    wait_until(KILL_LIMIT, || {
        pids.retain(is_left);
        pids.is_empty()
    });
    pids
}

fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Returns whether a spawn failed for lack of file descriptors, processes or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    let code = crate::sys::error_code(error);
    matches!(code, Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}
