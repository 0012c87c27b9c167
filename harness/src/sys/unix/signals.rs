//! Signals: those that reach a run, and the names of those that end a process.

use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::c_int;

use super::{checked, unread};
use crate::sys::{Catch, Signal};

const STOPS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// The pipe that the handler writes each signal's number to.
static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note(signal: c_int) {
    let byte = signal as u8;
    // SAFETY: `write` may be called in a handler. It leaves `errno` alone unless the pipe is full,
    // which takes thousands of unread signals.
    unsafe { libc::write(PIPE.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
}

/// Signals as bytes in a pipe, so that one wait covers them and the workers.
pub(crate) struct Signals(PipeReader);

impl Signals {
    pub(crate) fn catch(which: Catch) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let writer = writer.into_raw_fd();
        // SAFETY: we own the descriptor, and never close it.
        checked(unsafe { libc::fcntl(writer, libc::F_SETFL, libc::O_NONBLOCK) })?;
        PIPE.store(writer, Ordering::Relaxed);

        let signals = match which {
            Catch::Nothing => Vec::new(),
            Catch::Stops => STOPS.to_vec(),
            Catch::All => [&STOPS[..], &[libc::SIGCHLD, libc::SIGTSTP]].concat(),
        };
        for signal in signals {
            // SAFETY: the handler makes one call, which is safe in a handler.
            unsafe {
                let earlier = libc::signal(signal, note as extern "C" fn(c_int) as usize);
                if earlier == libc::SIG_IGN && signal == libc::SIGHUP {
                    libc::signal(signal, libc::SIG_IGN); // We run under `nohup`.
                }
            }
        }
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
        let stop = STOPS.into_iter().find(|&s| came(s));
        stop.and_then(name).map(Signal::Stop).or(came(libc::SIGTSTP).then_some(Signal::Suspend))
    }
}

/// Stops this process; returns when it is continued.
pub(crate) fn suspend() {
    // SAFETY: `raise` takes only an integer.
    unsafe { libc::raise(libc::SIGSTOP) };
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
    status.signal() == Some(libc::SIGKILL)
}

/// How a process ended, as the rest of a sentence: "was killed by SIGSEGV (signal 11)".
pub(crate) fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => match name(signal) {
            Some(name) => format!("was killed by {name} (signal {signal})"),
            None => format!("was killed by signal {signal}"),
        },
        _ => format!("ended with {status}"),
    }
}

fn name(signal: c_int) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => { match signal { $(libc::$name => Some(stringify!($name)),)* _ => None } };
    }
    names! {
        SIGABRT SIGALRM SIGBUS SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGKILL SIGPIPE SIGPROF SIGQUIT
        SIGSEGV SIGSYS SIGTERM SIGTRAP SIGUSR1 SIGUSR2 SIGVTALRM SIGXCPU SIGXFSZ
    }
}
