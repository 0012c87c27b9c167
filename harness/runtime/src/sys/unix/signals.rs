//! Signals: those that reach a run, and the names of those that end a process.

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
/// How many [`Signals`] have been made.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);

/// Signals as bytes in a pipe, so that one wait covers them and the workers. Only the newest of these gets any.
pub struct Signals {
    pipe: PipeReader,
    /// Without a writer, the pipe would always be ready.
    _relay: Relay,
    suspend: fn(),
}

/// Adds signals to a [`Signals`].
#[derive(Clone)]
pub struct Relay(Arc<PipeWriter>);

impl Relay {
    /// Takes what [`Signals::take_numbers`] gave. It is safe in a handler.
    pub fn deliver(&self, numbers: &[u8]) {
        STOPPED.fetch_or(numbers.iter().any(|&it| STOPS.contains(&it.into())), Ordering::Relaxed);
        let _ = rustix::io::write(&*self.0, numbers);
    }
}

/// `nohup` has made us ignore SIGHUP, and it stays so for us and our children.
fn stops() -> impl Iterator<Item = c_int> {
    STOPS.into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(SIGHUP))
}

/// Unlike `SIG_IGN`, a handler is not passed on to children.
fn ignore(signal: c_int) -> io::Result<()> {
    // SAFETY: the handler does nothing.
    unsafe { register(signal, || ()) }.map(drop)
}

/// For a process that gets such signals through a [`Relay`], and would otherwise get those for its group twice.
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

    /// For signals that another process catches. `suspend` stops that process.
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
                // The child of a test's `fork` has our handlers, and our pipe.
                if std::process::id() != process {
                    let _ = emulate_default_handler(signal);
                } else if number >= CATCHERS.load(Ordering::SeqCst) {
                    relay.deliver(&[signal as u8]);
                }
            };
            // SAFETY: it neither allocates nor locks, and its calls are safe in a handler.
            unsafe { register(signal, note) }?;
        }
        CATCHERS.store(number, Ordering::SeqCst);
        Ok((Self { pipe, suspend, _relay: relay.clone() }, relay))
    }

    pub fn pipe(&self) -> &PipeReader {
        &self.pipe
    }

    /// The signals since the last call.
    pub fn take_numbers(&self) -> Vec<u8> {
        let mut numbers = vec![0; unread(&self.pipe)];
        (&self.pipe).read_exact(&mut numbers).map(|()| numbers).unwrap_or_default()
    }

    /// The most urgent of the signals since the last call.
    pub fn take(&self) -> Option<Signal> {
        let numbers = self.take_numbers();
        let came = |signal: c_int| numbers.contains(&(signal as u8));
        let stop = STOPS.into_iter().find(|&signal| came(signal)).and_then(signal_name);
        stop.map(Signal::Stop).or(came(SIGTSTP).then_some(Signal::Suspend))
    }

    /// Stops the process that catches the signals, and returns when it is continued.
    pub fn suspend(&self) {
        (self.suspend)();
    }
}

/// Whether the run has ever been told to stop.
pub fn is_stopped() -> bool {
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

/// Keeps signals that a test sends to its process away from the calling thread.
pub fn leave_signals_to_others() {
    let mut all = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(SIGKILL)
}

/// How a process ended, as the rest of a sentence: "was killed by SIGSEGV (signal 11)".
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
