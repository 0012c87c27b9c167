//! Writes to standard output and standard error, with colours and a status line that stays at the
//! bottom of the terminal.

use std::fs::File;
use std::io::{self, IsTerminal};

use crate::environment::setting;
use crate::options::{Color, Format, ReportOptions};
use crate::sys;

#[derive(Clone, Copy)]
pub(super) enum TextColor {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

const ERASE_LINE: &str = "\r\x1b[K";

/// The run's terminal output. Text for standard output is buffered until the next flush.
pub(crate) struct Console {
    /// Both streams are duplicates of the original file descriptors, because `--isolation none`
    /// redirects descriptors 1 and 2 to the pipe that captures test output.
    stdout: File,
    stderr: File,
    pending: String,
    colored: bool,
    live: bool,
    status: String,
    status_shown: bool,

    /// The first failure to write to standard output.
    pub(super) error: Option<io::Error>,
}

impl Console {
    pub(super) fn new(options: &ReportOptions) -> io::Result<Self> {
        let stdout = sys::copy_of_stdout()?;
        let capable = stdout.is_terminal()
            && !options.live_output
            && setting("TERM").as_deref() != Some("dumb");
        Ok(Self {
            stdout,
            stderr: sys::copy_of_stderr()?,
            pending: String::new(),
            colored: match options.color {
                Color::Auto => capable && setting("NO_COLOR").is_none(),
                choice => choice == Color::Always,
            },
            live: capable && options.format == Format::Pretty,
            status: String::new(),
            status_shown: false,

            error: None,
        })
    }

    /// Returns whether a status line is shown.
    pub(super) fn is_live(&self) -> bool {
        self.live
    }

    pub(crate) fn write(&mut self, text: &str) {
        self.erase_status();
        self.pending.push_str(text);
    }

    pub(super) fn paint(&mut self, ink: TextColor, text: &str) {
        match self.colored {
            true => self.write(&format!("\x1b[{}m{text}\x1b[0m", ink as u8)),
            false => self.write(text),
        }
    }

    /// Writes a line to standard error.
    pub(super) fn write_error_line(&mut self, line: &str) {
        self.echo(format!("{line}\n").as_bytes());
    }

    /// Writes bytes to standard error, after any text that is buffered for standard output.
    pub(super) fn echo(&mut self, bytes: &[u8]) {
        self.erase_status();
        self.send();
        // There is nowhere to report that standard error is closed.
        let _ = sys::write_unless_stopped(&self.stderr, bytes);
    }

    pub(super) fn set_status(&mut self, status: String) {
        if status != self.status {
            self.erase_status();
            self.status = status;
        }
    }

    fn erase_status(&mut self) {
        if self.status_shown {
            self.pending.push_str(ERASE_LINE);
            self.status_shown = false;
        }
    }

    /// Writes the buffered text, and redraws the status line below it.
    pub(super) fn flush(&mut self) {
        if !self.status_shown && !self.status.is_empty() {
            self.pending.push_str(&self.status);
            self.status_shown = true;
        }
        self.send();
    }

    fn send(&mut self) {
        if !self.pending.is_empty() && self.error.is_none() {
            self.error = sys::write_unless_stopped(&self.stdout, self.pending.as_bytes()).err();
        }
        self.pending.clear();
    }
}
