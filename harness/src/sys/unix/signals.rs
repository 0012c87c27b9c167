//! Signals: those that reach a run, and the names of those that end a process.

use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, c_int};
use signal_hook::low_level::{emulate_default_handler, raise, register, signal_name};

use super::{never_wait, unread};
use crate::sys::{Catch, Signal};

const STOPS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

static STOPPED: AtomicBool = AtomicBool::new(false);
/// How many [`Signals`] have been made.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);

/// Signals as bytes in a pipe, so that one wait covers them and the workers. Only the newest of these gets any.
pub(crate) struct Signals(PipeReader);

impl Signals {
    pub(crate) fn catch(which: Catch) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        never_wait(&reader).and_then(|()| never_wait(&writer))?;
        let (writer, process) = (Arc::new(writer), std::process::id());
        let number = CATCHERS.load(Ordering::SeqCst) + 1;
        let signals = match which {
            Catch::Nothing => Vec::new(),
            Catch::Stops => STOPS.to_vec(),
            Catch::All => [&STOPS[..], &[SIGCHLD, SIGTSTP]].concat(),
        };
        // `nohup` has made us ignore that one.
        for signal in signals.into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(SIGHUP))
        {
            let writer = Arc::clone(&writer);
            let note = move || {
                // The child of a test's `fork` has our handlers, and our pipe.
                if std::process::id() != process {
                    return drop(emulate_default_handler(signal));
                }
                STOPPED.fetch_or(STOPS.contains(&signal), Ordering::Relaxed);
                if number >= CATCHERS.load(Ordering::SeqCst) {
                    let _ = rustix::io::write(&*writer, &[signal as u8]);
                }
            };
            // SAFETY: it neither allocates nor locks, and its calls are safe in a handler.
            unsafe { register(signal, note) }?;
        }
        CATCHERS.store(number, Ordering::SeqCst);
        Ok(Self(reader))
    }

    pub(crate) fn pipe(&self) -> &PipeReader {
        &self.0
    }

    /// The most urgent of the signals since the last call.
    pub(crate) fn take(&self) -> Option<Signal> {
        let mut numbers = vec![0; unread(&self.0)];
        (&self.0).read_exact(&mut numbers).ok()?;
        let came = |signal: c_int| numbers.contains(&(signal as u8));
        let stop = STOPS.into_iter().find(|&signal| came(signal)).and_then(signal_name);
        stop.map(Signal::Stop).or(came(SIGTSTP).then_some(Signal::Suspend))
    }
}

/// Whether the run has ever been told to stop.
pub(crate) fn is_stopped() -> bool {
    STOPPED.load(Ordering::Relaxed)
}

/// What this process does on the signal. Safe in a handler.
pub(in crate::sys) fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and the call only writes it.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    action(signal).sa_sigaction == libc::SIG_IGN
}

/// Stops this process; returns when it is continued.
pub(crate) fn suspend() {
    let _ = raise(SIGSTOP);
}

/// A worker's process group is not the terminal's, so it would be stopped for good if it set the
/// terminal's mode or read from it. After this the first works, and the second is an error.
pub(crate) fn use_terminal_from_background() {
    for signal in [libc::SIGTTOU, libc::SIGTTIN] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Keeps signals that a test sends to its process away from the calling thread.
pub(crate) fn leave_signals_to_others() {
    let mut all = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

pub(crate) fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(SIGKILL)
}

/// How a process ended, as the rest of a sentence: "was killed by SIGSEGV (signal 11)".
pub(crate) fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => match signal_name(signal) {
            Some(name) => format!("was killed by {name} (signal {signal})"),
            None => format!("was killed by signal {signal}"),
        },
        _ => format!("ended with {status}"),
    }
}
