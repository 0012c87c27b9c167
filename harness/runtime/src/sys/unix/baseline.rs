//! The state of a process that one test could leave changed for the next.
//!
//! It is read after every test by unoptimised code, where the C library's calls cost a fraction of
//! `rustix`'s.

use std::mem::MaybeUninit;

use libc::c_int;

use super::environ::Snapshot;
use super::signals::is_ignored;
use super::tree::has_children;

/// An ignored signal is inherited by children, and makes `wait` or a kill misbehave. A handler is
/// no such change: runtimes install theirs once, and count on them.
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
    ignored: u32,
    limits: [[libc::rlim_t; 2]; LIMITS.len()],
    umask: libc::mode_t,
    user: libc::uid_t,
    has_alarm: bool,
}

impl Baseline {
    pub fn take() -> Self {
        Self { variables: Snapshot::take(), state: State::now(0o022) }
    }

    /// Whether all is as it was, and no child process is left.
    pub fn holds(&self) -> bool {
        let now = State::now(self.state.umask);
        if now == self.state {
            return self.variables.holds() && !has_children();
        }
        // Without capture, other processes share these files, and would inherit the flags.
        for fd in (0..3).filter(|&fd| now.files[fd + 1] == self.state.files[fd + 1]) {
            // SAFETY: this `fcntl` takes only integers.
            unsafe { libc::fcntl(fd as c_int, libc::F_SETFL, self.state.flags[fd][0]) };
        }
        false
    }
}

impl State {
    fn now(likely_umask: libc::mode_t) -> Self {
        let mut ignored = 0;
        let mut limits = [[0; 2]; LIMITS.len()];
        let mut next = 0;
        while next < SIGNALS.len() {
            ignored = ignored << 1 | is_ignored(SIGNALS[next]) as u32;
            if next < LIMITS.len() {
                limits[next] = limit(LIMITS[next]);
            }
            next += 1;
        }
        Self {
            files: [file(libc::AT_FDCWD), file(0), file(1), file(2)],
            flags: [flags(0), flags(1), flags(2)],
            ignored,
            limits,
            umask: umask(likely_umask),
            // SAFETY: it takes nothing, and cannot fail.
            user: unsafe { libc::geteuid() },
            has_alarm: has_alarm(),
        }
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

/// An `alarm` that is still set would kill a later test. Asking for it cancels it.
fn has_alarm() -> bool {
    // SAFETY: it takes only an integer.
    unsafe { libc::alarm(0) != 0 }
}
