//! Child processes, each with everything that it starts.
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

/// The children that a live [`Tree`] will reap.
static OWNED: Mutex<Vec<pid_t>> = Mutex::new(Vec::new());

/// How long to wait for killed processes. One that is stuck in a driver may never go.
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
    pub fn spawn(
        command: &mut Command,
        inherit: &[Handle],
        grouping: Grouping,
    ) -> io::Result<Self> {
        if grouping == Grouping::Own {
            command.process_group(0);
        }
        // A `pre_exec` hook would be tidier, but forces a `fork` of all our memory.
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

    /// The child's group, if it leads one.
    fn target(&self) -> pid_t {
        if self.grouping == Grouping::Own { -self.pid() } else { self.pid() }
    }

    /// The child's status, once it has ended. What is left of its process group ends with it.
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

    /// Asks the processes to end, which lets a launcher clean up.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Terminates, waits up to `grace`, and kills what is left.
    pub fn shut_down(mut self, grace: Duration) -> ExitStatus {
        let descendants = self.signal(Signal::TERM);
        within(grace, || !matches!(self.try_wait(), Ok(None)));
        let status = self.status.unwrap_or(ExitStatus::from_raw(Signal::KILL.as_raw()));
        drop(self);
        // Those that have outlived the child are our own children now.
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

    fn signal(&self, signal: Signal) -> Vec<pid_t> {
        if self.status.is_some() {
            return Vec::new();
        }
        let descendants = descendants(self.pid());
        send(self.target(), signal);
        // It may have left its group.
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
        within(KILL_LIMIT, || !matches!(self.try_wait(), Ok(None)));
        reap(descendants);
    }
}

/// The processes that our children leave behind, which become our own children. Dropping this
/// kills them.
pub struct Orphans {
    is_on: bool,
    /// Children from before the run, and those that would not die.
    spared: Vec<pid_t>,
    /// After `service & exec tests`, that service's orphans come to us too. Then only those with
    /// this mark are ours.
    mark: Option<kernel::Mark>,
}

impl Orphans {
    pub fn adopt() -> Self {
        let mut spared = own_children();
        spared.retain(|&pid| !is_owned(pid));
        let mark = if spared.is_empty() { None } else { kernel::Mark::set() };
        if spared.is_empty() || mark.is_some() {
            kernel::become_subreaper();
        }
        Self { is_on: true, spared, mark }
    }

    /// Adopts none, and kills none.
    pub fn leave() -> Self {
        Self { is_on: false, spared: Vec::new(), mark: None }
    }

    /// Kills them all, and then theirs.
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

/// Ends a worker whose supervisor is gone, and all that it started.
pub fn die_with_descendants() -> ! {
    // A second pass catches what was being forked during the first.
    for _ in 0..2 {
        descendants(own_pid()).into_iter().for_each(|pid| send(pid, Signal::KILL));
    }
    // This reaches a group only if we lead one.
    send(-own_pid(), Signal::KILL);
    crate::sys::exit_at_once(101)
}

/// Until a run catches signals itself, one that asks us to stop kills all that we have started from now on. Then
/// `exit` gets its name.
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
        // No other thread can start or reap a child any more.
        let _owned = owned();
        // A stopped process cannot fork, so the second pass finds all.
        (0..2).flat_map(|_| ours()).for_each(|pid| send(pid, Signal::STOP));
        ours().into_iter().rev().for_each(|pid| send(pid, Signal::KILL));
        exit(name)
    };
    std::thread::Builder::new().name("hwtest-signals".into()).spawn(watch).map(drop)
}

/// Becomes `command`. Returns only on failure.
pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

fn own_pid() -> pid_t {
    std::process::id() as pid_t
}

/// Asks without waiting or reaping.
const LOOK: WaitIdOptions =
    WaitIdOptions::EXITED.union(WaitIdOptions::NOHANG).union(WaitIdOptions::NOWAIT);

pub(super) fn has_children() -> bool {
    process::waitid(WaitId::All, LOOK).is_ok()
}

pub(super) fn has_dead_child() -> bool {
    matches!(process::waitid(WaitId::All, LOOK), Ok(Some(_)))
}

pub(super) fn is_owned(pid: pid_t) -> bool {
    owned().contains(&pid)
}

/// Listing them takes far longer than learning that there are none.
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

/// To a group, if `target` is negative. It fails if the process has just ended, which is as good.
fn send(target: pid_t, signal: Signal) {
    let Some(pid) = Pid::from_raw(target.abs()) else { return };
    let _ = if target < 0 {
        process::kill_process_group(pid, signal)
    } else {
        process::kill_process(pid, signal)
    };
}

/// Looks without reaping, so that the id stays ours.
fn has_ended(child: &Child) -> io::Result<bool> {
    let status = process::waitid(WaitId::Pid(Pid::from_child(child)), LOOK)?;
    // macOS also reports a child that is only stopped.
    Ok(status.is_some_and(|status| !status.stopped()))
}

/// Reaps those of these killed processes, or groups if negative, that are our children. Returns
/// those that are still there.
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
    within(KILL_LIMIT, || {
        pids.retain(is_left);
        pids.is_empty()
    });
    pids
}

fn within(limit: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Whether a spawn failed for want of descriptors, processes or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    let code = crate::sys::error_code(error);
    matches!(code, Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}
