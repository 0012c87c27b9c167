//! Console events that reach a run, and the names of the exceptions that end a process.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

use super::{checked, unread};
use crate::sys::{Catch, Signal};

static PIPE: OnceLock<PipeWriter> = OnceLock::new();
static STOPPED: AtomicBool = AtomicBool::new(false);

/// Runs on a thread of its own, and says whether the event is handled.
extern "system" fn note(_event: u32) -> i32 {
    Relay.deliver(&[0]);
    1
}

extern "system" fn ignore(_event: u32) -> i32 {
    1
}

fn handle_events(handler: extern "system" fn(u32) -> i32) -> io::Result<()> {
    // SAFETY: the handler is a function that lives as long as the process.
    checked(unsafe { SetConsoleCtrlHandler(Some(handler), 1) })
}

/// For a process that gets the events through a [`Relay`], and would otherwise get them twice.
pub fn ignore_stops() -> io::Result<()> {
    handle_events(ignore)
}

/// Console events as bytes in a pipe, so that one wait covers them and the workers.
pub struct Signals(PipeReader);

/// Adds events to the [`Signals`].
pub struct Relay;

impl Relay {
    /// Takes what [`Signals::take_numbers`] gave.
    pub fn deliver(&self, numbers: &[u8]) {
        STOPPED.fetch_or(!numbers.is_empty(), Ordering::Relaxed);
        let _ = PIPE.get().map(|mut pipe| pipe.write_all(numbers));
    }
}

impl Signals {
    pub fn catch(which: Catch) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        PIPE.get_or_init(|| writer);
        if which != Catch::Nothing {
            handle_events(note)?;
        }
        Ok(Self(reader))
    }

    /// For events that another process catches.
    pub fn relayed(_: Catch, _suspend: fn()) -> io::Result<(Self, Relay)> {
        Ok((Self::catch(Catch::Nothing)?, Relay))
    }

    pub fn pipe(&self) -> &PipeReader {
        &self.0
    }

    /// A byte for each event since the last call.
    pub fn take_numbers(&self) -> Vec<u8> {
        let mut events = vec![0; unread(&self.0)];
        (&self.0).read_exact(&mut events).map(|()| events).unwrap_or_default()
    }

    pub fn take(&self) -> Option<Signal> {
        (!self.take_numbers().is_empty()).then_some(Signal::Stop("Ctrl-C"))
    }

    /// Windows has no job control.
    pub fn suspend(&self) {}
}

/// Whether the run has ever been told to stop.
pub fn is_stopped() -> bool {
    STOPPED.load(Ordering::Relaxed)
}

/// Any process may use its console.
pub fn leave_terminal() {}

/// Console events already have a thread of their own.
pub fn leave_signals_to_others() {}

/// A process that is terminated has whatever code its killer chose.
pub fn was_killed(_: ExitStatus) -> bool {
    false
}

/// How a process ended, as the rest of a sentence.
pub fn describe(status: ExitStatus) -> String {
    let code = status.code().unwrap_or_default() as u32;
    let name = match code {
        0x8000_0003 => "STATUS_BREAKPOINT",
        0xC000_0005 => "STATUS_ACCESS_VIOLATION",
        0xC000_001D => "STATUS_ILLEGAL_INSTRUCTION",
        0xC000_0094 => "STATUS_INTEGER_DIVIDE_BY_ZERO",
        0xC000_00FD => "STATUS_STACK_OVERFLOW",
        0xC000_0135 => "STATUS_DLL_NOT_FOUND",
        0xC000_0374 => "STATUS_HEAP_CORRUPTION",
        0xC000_0409 => "STATUS_STACK_BUFFER_OVERRUN, which is also how `abort` ends",
        _ => return format!("exited with code {code}"),
    };
    format!("was killed by {name} ({code:#x})")
}
