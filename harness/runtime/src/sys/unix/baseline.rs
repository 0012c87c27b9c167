//! The state of a process that one test could leave changed for the next.
//!
//! It is read after every test by unoptimised code, where the C library's calls cost a fraction of
//! `rustix`'s.

use std::mem::MaybeUninit;

use libc::{SIG_DFL, SIG_IGN, c_int};
use signal_hook::low_level::signal_name;

use super::environ::Snapshot;
use super::signals::action;
use super::tree::has_children;
use crate::sys::Change;

/// Ignoring one of these is inherited by children, and makes `wait` or a kill misbehave. A handler is
/// no change: runtimes install theirs once, and count on them.
const SIGNALS: [c_int; 9] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGUSR1, SIGUSR2]
};

const LIMITS: [c_int; 8] = {
    use libc::*;
    [
        RLIMIT_AS as _,
        RLIMIT_CPU as _,
        RLIMIT_DATA as _,
        RLIMIT_FSIZE as _,
        RLIMIT_MEMLOCK as _,
        RLIMIT_NOFILE as _,
        RLIMIT_NPROC as _,
        RLIMIT_STACK as _,
    ]
};

pub struct Baseline {
    variables: Snapshot,
    state: State,
}

#[derive(PartialEq)]
struct State {
    /// The working directory, and the standard descriptors.
    files: [[u64; 2]; 4],
    /// Of each standard descriptor: its file's, and its own.
    flags: [[c_int; 2]; 3],
    handlers: [libc::sighandler_t; SIGNALS.len()],
    limits: [[libc::rlim_t; 2]; LIMITS.len()],
    umask: libc::mode_t,
    user: libc::uid_t,
    has_alarm: bool,
}

impl Baseline {
    pub fn take() -> Self {
        Self { variables: Snapshot::take(), state: State::now(0o022) }
    }

    /// The first thing that is not as it was. It also undoes what would do harm before this process has ended.
    pub fn change(&self) -> Option<Change> {
        let now = State::now(self.state.umask);
        if now != self.state
            && let Some(change) = now.change_since(&self.state)
        {
            self.undo(&now);
            return Some(change);
        }
        self.variables.change().or_else(|| has_children().then_some(Change::ChildProcess))
    }

    fn undo(&self, now: &State) {
        // Without capture, other processes share these files, and would inherit the flags.
        for fd in (0..3).filter(|&fd| now.files[fd + 1] == self.state.files[fd + 1]) {
            // SAFETY: this `fcntl` takes only integers.
            unsafe { libc::fcntl(fd as c_int, libc::F_SETFL, self.state.flags[fd][0]) };
        }
        if now.has_alarm && !self.state.has_alarm {
            // SAFETY: it takes only an integer.
            unsafe { libc::alarm(0) };
        }
    }
}

impl State {
    fn now(likely_umask: libc::mode_t) -> Self {
        let mut handlers = [SIG_DFL; SIGNALS.len()];
        let mut limits = [[0; 2]; LIMITS.len()];
        let mut next = 0;
        while next < SIGNALS.len() {
            handlers[next] = action(SIGNALS[next]).sa_sigaction;
            if next < LIMITS.len() {
                limits[next] = limit(LIMITS[next]);
            }
            next += 1;
        }
        Self {
            files: [file(libc::AT_FDCWD), file(0), file(1), file(2)],
            flags: [flags(0), flags(1), flags(2)],
            handlers,
            limits,
            umask: umask(likely_umask),
            // SAFETY: it takes nothing, and cannot fail.
            user: unsafe { libc::geteuid() },
            has_alarm: has_alarm(),
        }
    }

    /// What a runtime does as it starts is no change: the JVM and Go install handlers, and raise the limit on files.
    fn change_since(&self, before: &Self) -> Option<Change> {
        let is_unhandled = |&at: &usize| {
            self.handlers[at] != before.handlers[at]
                && matches!(self.handlers[at], SIG_DFL | SIG_IGN)
        };
        if let Some(at) = (0..SIGNALS.len()).find(is_unhandled) {
            return Some(Change::Signal(signal_name(SIGNALS[at]).unwrap_or_default().into()));
        }
        let mut limits = self.limits.as_flattened().iter().zip(before.limits.as_flattened());
        let changes = [
            (self.files[0] != before.files[0], Change::Directory),
            (self.files != before.files || self.flags != before.flags, Change::Descriptor),
            (limits.any(|(now, before)| now < before), Change::Limit),
            (self.umask != before.umask, Change::Umask),
            (self.user != before.user, Change::User),
            (self.has_alarm && !before.has_alarm, Change::Alarm),
        ];
        changes.into_iter().find_map(|(has_changed, change)| has_changed.then_some(change))
    }
}

/// The device and the inode, or zeros.
fn file(fd: c_int) -> [u64; 2] {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: either call fills `status` when it returns 0.
    unsafe {
        let failed = match fd {
            libc::AT_FDCWD => libc::stat(c".".as_ptr(), status.as_mut_ptr()),
            fd => libc::fstat(fd, status.as_mut_ptr()),
        };
        if failed != 0 {
            return [0; 2];
        }
        let status = status.assume_init_ref();
        [status.st_dev as _, status.st_ino as _]
    }
}

fn flags(fd: c_int) -> [c_int; 2] {
    // SAFETY: these `fcntl`s take only integers.
    let (file, own) = unsafe { (libc::fcntl(fd, libc::F_GETFL), libc::fcntl(fd, libc::F_GETFD)) };
    // macOS also notes there whether the file has been written to.
    [file & (libc::O_NONBLOCK | libc::O_APPEND | libc::O_ASYNC), own]
}

fn limit(resource: c_int) -> [libc::rlim_t; 2] {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    [limit.rlim_cur, limit.rlim_max]
}

/// The mask can be read only by setting it. Set to what it is, it never changes for other threads.
fn umask(likely: libc::mode_t) -> libc::mode_t {
    // SAFETY: it takes only an integer.
    unsafe {
        let mask = libc::umask(likely);
        if mask != likely {
            libc::umask(mask);
        }
        mask
    }
}

/// An `alarm` that is still set would kill a later test. A timer that repeats is a profiler's, and no alarm.
fn has_alarm() -> bool {
    let is_set = |time: libc::timeval| time.tv_sec != 0 || time.tv_usec != 0;
    // SAFETY: all zeros is a valid timer, and the call only writes it.
    let timer = unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        getitimer(libc::ITIMER_REAL, &mut timer);
        timer
    };
    is_set(timer.it_value) && !is_set(timer.it_interval)
}

// Older versions of the libc crate lack it on Linux.
unsafe extern "C" {
    fn getitimer(which: c_int, timer: *mut libc::itimerval) -> c_int;
}
