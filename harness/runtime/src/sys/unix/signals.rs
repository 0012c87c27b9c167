//! Catches the signals that are sent to a run, and describes how a process ended.

use std::io::{self, PipeReader, PipeWriter, Read};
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
/// How many [`Signals`] have been created. A handler compares its own number with this count, so
/// that only the newest `Signals` receives anything.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);

/// Receives signals as bytes in a pipe, so that one `poll` waits for both signals and workers. If
/// there are several `Signals`, only the newest receives any.
pub struct Signals {
    pipe: PipeReader,
    /// Keeps the write end open. Otherwise the pipe would be at end of file, and always poll as
    /// ready.
    _relay: Relay,
    suspend: fn(),
}

/// The write end of a [`Signals`] pipe.
#[derive(Clone)]
pub struct Relay(Arc<PipeWriter>);

impl Relay {
    /// Delivers signal numbers, as [`Signals::take_numbers`] returns them. It is async-signal-safe.
    pub fn deliver(&self, numbers: &[u8]) {
        STOPPED.fetch_or(numbers.iter().any(|&it| STOPS.contains(&it.into())), Ordering::Relaxed);
        let _ = rustix::io::write(&*self.0, numbers);
    }
}

/// Returns the signals that stop a run. If SIGHUP is already ignored, as under `nohup`, it is left
/// out so that it stays ignored for us and our children.
fn stops() -> impl Iterator<Item = c_int> {
    STOPS.into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(SIGHUP))
}

/// Ignores `signal` through an empty handler, because children would inherit `SIG_IGN`.
fn ignore(signal: c_int) -> io::Result<()> {
    // SAFETY: the handler does nothing.
    unsafe { register(signal, || ()) }.map(drop)
}

/// Ignores the signals that stop a run. A process that gets them through a [`Relay`] would
/// otherwise get a signal to its process group twice.
pub fn ignore_stops() -> io::Result<()> {
    stops().try_for_each(ignore)
}

impl Signals {
    pub fn catch(which: Catch) -> io::Result<Self> {
        let signals = match which {
            Catch::Nothing => Vec::new(),
            Catch::Stops => stops().collect(),
            Catch::All => stops().chain([SIGCHLD, SIGTSTP]).collect(),
        };
        Ok(Self::of(&signals, || _ = raise(SIGSTOP))?.0)
    }

    /// Creates a receiver for signals that another process catches and forwards through the
    /// returned [`Relay`]. `suspend` must suspend that other process.
    pub fn relayed(which: Catch, suspend: fn()) -> io::Result<(Self, Relay)> {
        match which {
            Catch::All => ignore(SIGTSTP).and_then(|()| Self::of(&[SIGCHLD], suspend)),
            Catch::Nothing | Catch::Stops => Self::of(&[], suspend),
        }
    }

    fn of(signals: &[c_int], suspend: fn()) -> io::Result<(Self, Relay)> {
        let (pipe, writer) = io::pipe()?;
        never_wait(&pipe).and_then(|()| never_wait(&writer))?;
        let (relay, process) = (Relay(Arc::new(writer)), std::process::id());
        let number = CATCHERS.load(Ordering::SeqCst) + 1;
        for &signal in signals {
            let relay = relay.clone();
            let note = move || {
                // A test's forked child inherits our handlers and our pipe, but its signals are not
                // for the run.
                if std::process::id() != process {
                    let _ = emulate_default_handler(signal);
                } else if number >= CATCHERS.load(Ordering::SeqCst) {
                    relay.deliver(&[signal as u8]);
                }
            };
            // SAFETY: the handler neither allocates nor locks, and makes only async-signal-safe
            // calls.
            unsafe { register(signal, note) }?;
        }
        CATCHERS.store(number, Ordering::SeqCst);
        Ok((Self { pipe, suspend, _relay: relay.clone() }, relay))
    }

    pub fn pipe(&self) -> &PipeReader {
        &self.pipe
    }

    /// Returns the numbers of the signals received since the last call.
    pub fn take_numbers(&self) -> Vec<u8> {
        let mut numbers = vec![0; unread(&self.pipe)];
        (&self.pipe).read_exact(&mut numbers).map(|()| numbers).unwrap_or_default()
    }

    /// Returns the most urgent of the signals received since the last call.
    pub fn take(&self) -> Option<Signal> {
        let numbers = self.take_numbers();
        let came = |signal: c_int| numbers.contains(&(signal as u8));
        let stop = STOPS.into_iter().find(|&signal| came(signal)).and_then(signal_name);
        stop.map(Signal::Stop).or(came(SIGTSTP).then_some(Signal::Suspend))
    }

    /// Suspends the process that catches the signals, and returns when it is continued.
    pub fn suspend(&self) {
        (self.suspend)();
    }
}

/// Returns whether the run has ever been told to stop.
pub fn is_stopped() -> bool {
    STOPPED.load(Ordering::Relaxed)
}

/// Returns this process's current disposition for `signal`. It is async-signal-safe.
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

/// Blocks all signals in the calling thread, so that a signal which a test sends to its own process
/// goes to another thread.
pub fn leave_signals_to_others() {
    let mut all = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// Returns whether the process died of SIGKILL.
pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(SIGKILL)
}

/// Describes how a process ended, as the rest of a sentence: "was killed by SIGSEGV (signal 11)".
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => match signal_name(signal) {
            Some(name) => format!("was killed by {name} (signal {signal})"),
            None => format!("was killed by signal {signal}"),
        },
        _ => format!("ended with {status}"),
    }
}
