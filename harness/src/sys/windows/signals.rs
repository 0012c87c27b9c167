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
    STOPPED.store(true, Ordering::Relaxed);
    PIPE.get().is_some_and(|mut pipe| pipe.write_all(&[0]).is_ok()).into()
}

/// Console events as bytes in a pipe, so that one wait covers them and the workers.
pub(crate) struct Signals(PipeReader);

impl Signals {
    pub(crate) fn catch(which: Catch) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        PIPE.get_or_init(|| writer);
        if which != Catch::Nothing {
            // SAFETY: the handler is a function that lives as long as the process.
            checked(unsafe { SetConsoleCtrlHandler(Some(note), 1) })?;
        }
        Ok(Self(reader))
    }

    pub(crate) fn pipe(&self) -> &PipeReader {
        &self.0
    }

    pub(crate) fn take(&self) -> Option<Signal> {
        let mut events = vec![0; unread(&self.0)];
        (&self.0).read_exact(&mut events).ok()?;
        (!events.is_empty()).then_some(Signal::Stop("Ctrl-C"))
    }
}

/// Whether the run has ever been told to stop.
pub(crate) fn is_stopped() -> bool {
    STOPPED.load(Ordering::Relaxed)
}

/// Windows has no job control.
pub(crate) fn suspend() {}

/// Any process may use its console.
pub(crate) fn use_terminal_from_background() {}

/// Console events already have a thread of their own.
pub(crate) fn leave_signals_to_others() {}

/// A process that is terminated has whatever code its killer chose.
pub(crate) fn was_killed(_: ExitStatus) -> bool {
    false
}

/// How a process ended, as the rest of a sentence.
pub(crate) fn describe(status: ExitStatus) -> String {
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
