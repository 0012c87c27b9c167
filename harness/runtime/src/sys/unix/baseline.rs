//! Detects process state that one test leaves changed for the next.
//!
//! The state is read after every test by unoptimized code, so this file calls `libc` directly: that
//! costs a fraction of `rustix`'s wrappers.

use std::mem::MaybeUninit;

use libc::{SIG_DFL, SIG_IGN, c_int};
use signal_hook::low_level::signal_name;

use super::environ::Snapshot;
use super::signals::action;
use super::tree::has_children;
use crate::sys::Change;

/// The signals whose disposition is checked. Children inherit an ignored signal, which makes `wait`
/// or `kill` misbehave. A new handler does not count as a change, because language runtimes install
/// theirs once and rely on them.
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

/// A snapshot of the process state, taken before the first test.
pub struct Baseline {
    variables: Snapshot,
    state: ProcessState,
}

#[derive(PartialEq)]
struct ProcessState {
    /// The device and inode of the working directory, stdin, stdout and stderr.
    files: [[u64; 2]; 4],
    /// The file status flags and the descriptor flags of stdin, stdout and stderr.
    flags: [[c_int; 2]; 3],
    handlers: [libc::sighandler_t; SIGNALS.len()],
    limits: [[libc::rlim_t; 2]; LIMITS.len()],
    umask: libc::mode_t,
    user: libc::uid_t,
    has_alarm: bool,
}

impl Baseline {
    pub fn take() -> Self {
        Self { variables: Snapshot::take(), state: ProcessState::now(0o022) }
    }

    /// Returns the first difference from the snapshot. Also undoes the changes that could do harm
    /// before this process exits: file status flags and a pending alarm.
    pub fn change(&self) -> Option<Change> {
        let now = ProcessState::now(self.state.umask);
        if now != self.state
            && let Some(change) = now.change_since(&self.state)
        {
            self.undo(&now);
            return Some(change);
        }
        self.variables.change().or_else(|| has_children().then_some(Change::ChildProcess))
    }

    fn undo(&self, now: &ProcessState) {
        // Without output capture, other processes share these open files and would see the changed
        // flags.
        for fd in (0..3).filter(|&fd| now.files[fd + 1] == self.state.files[fd + 1]) {
            // SAFETY: this `fcntl` takes only integers.
            unsafe { libc::fcntl(fd as c_int, libc::F_SETFL, self.state.flags[fd][0]) };
        }
        if now.has_alarm && !self.state.has_alarm {
            // SAFETY: `alarm` takes only an integer.
            unsafe { libc::alarm(0) };
        }
    }
}

impl ProcessState {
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
            // SAFETY: `geteuid` takes no arguments, and cannot fail.
            user: unsafe { libc::geteuid() },
            has_alarm: has_alarm(),
        }
    }

    /// Returns the first difference from `before` that matters. New handlers and raised limits do
    /// not, since runtimes such as the JVM and Go cause both as they start.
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

/// Returns the device and inode of `fd`, or zeros on error. `AT_FDCWD` means the working directory.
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
    // Keep only the flags that matter: macOS also has one for whether the file has been written to.
    [file & (libc::O_NONBLOCK | libc::O_APPEND | libc::O_ASYNC), own]
}

fn limit(resource: c_int) -> [libc::rlim_t; 2] {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `getrlimit` writes one `rlimit`.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    [limit.rlim_cur, limit.rlim_max]
}

/// Reads the umask, which is possible only by setting it. If `likely` is the current mask, other
/// threads never see a change.
fn umask(likely: libc::mode_t) -> libc::mode_t {
    // SAFETY: `umask` takes only an integer.
    unsafe {
        let mask = libc::umask(likely);
        if mask != likely {
            libc::umask(mask);
        }
        mask
    }
}

/// Returns whether an `alarm` is pending, which would kill a later test. A repeating timer belongs
/// to a profiler, and does not count.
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

// Older versions of the libc crate lack `getitimer` on Linux.
unsafe extern "C" {
    fn getitimer(which: c_int, timer: *mut libc::itimerval) -> c_int;
}
