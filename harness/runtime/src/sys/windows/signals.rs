//! Catches console events such as Ctrl-C, and describes how a process ended.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

use super::{checked, unread};
use crate::sys::{Catch, Signal};

static PIPE: OnceLock<PipeWriter> = OnceLock::new();
static STOPPED: AtomicBool = AtomicBool::new(false);

/// The console control handler. Windows runs it on a new thread, and 1 means "handled".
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

/// Ignores console events. A process that gets them through a [`Relay`] would otherwise get them
/// twice.
pub fn ignore_stops() -> io::Result<()> {
    handle_events(ignore)
}

/// Receives console events as bytes in a pipe, so that one wait covers both events and workers.
pub struct Signals(PipeReader);

/// Writes to the [`Signals`] pipe.
pub struct Relay;

impl Relay {
    /// Delivers events, as [`Signals::take_numbers`] returns them.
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

    /// Creates a receiver for events that another process catches and forwards through the
    /// [`Relay`].
    pub fn relayed(_: Catch, _suspend: fn()) -> io::Result<(Self, Relay)> {
        Ok((Self::catch(Catch::Nothing)?, Relay))
    }

    pub fn pipe(&self) -> &PipeReader {
        &self.0
    }

    /// Returns a byte for each event since the last call.
    pub fn take_numbers(&self) -> Vec<u8> {
        let mut events = vec![0; unread(&self.0)];
        (&self.0).read_exact(&mut events).map(|()| events).unwrap_or_default()
    }

    pub fn take(&self) -> Option<Signal> {
        (!self.take_numbers().is_empty()).then_some(Signal::Stop("Ctrl-C"))
    }

    /// Does nothing, since Windows has no job control.
    pub fn suspend(&self) {}
}

/// Returns whether the run has ever been told to stop.
pub fn is_stopped() -> bool {
    STOPPED.load(Ordering::Relaxed)
}

/// Does nothing, since any process may use its console on Windows.
pub fn leave_terminal() {}

/// Does nothing, since console events already run on a thread of their own.
pub fn leave_signals_to_others() {}

/// Returns `false`: a terminated process has whatever exit code its killer chose, so we cannot
/// tell.
pub fn was_killed(_: ExitStatus) -> bool {
    false
}

/// Describes how a process ended, as the rest of a sentence: "exited with code 1".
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
