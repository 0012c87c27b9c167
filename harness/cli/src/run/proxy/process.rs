//! Runs a process of another harness, and reads its output line by line.

use std::io::{self, ErrorKind, PipeReader};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use hwtest_runtime::sys::{self, Grouping, Tree};

const LONGEST_LINE: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// A child process whose standard output and standard error share one pipe. Dropping this value
/// kills the process.
pub(super) struct Process {
    tree: Tree,
    output: PipeReader,
    buffer: Vec<u8>,
    /// The current line, whose newline has not arrived yet.
    line: Vec<u8>,
    pause: Duration,
}

impl Process {
    pub(super) fn start(words: &[&str]) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        sys::never_wait(&output)?;
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let tree = Tree::spawn(&mut command, &[], Grouping::Ours).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {}: {error}", words[0]))
        })?;
        Ok(Self {
            tree,
            output,
            buffer: vec![0; LONGEST_LINE],
            line: Vec::new(),
            pause: Duration::from_micros(50),
        })
    }

    /// Passes the new lines of output to `take`, or waits briefly if there are none. Returns the
    /// exit status once the process has ended.
    ///
    /// This does not wait for the pipe to close, since a leftover child process may hold it open.
    pub(super) fn poll(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<Option<ExitStatus>> {
        let status = self.tree.try_wait()?;
        if status.is_some() {
            self.buffer.resize(sys::unread(&self.output), 0);
        }
        let read = match sys::read_now(&self.output, &mut self.buffer) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                None
            }
            count => Some(count?),
        };
        for piece in self.buffer[..read.unwrap_or(0)].split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= LONGEST_LINE {
                take(&std::mem::take(&mut self.line));
            }
        }
        match (status, read) {
            (Some(_), _) => take(&self.line),
            (None, None) => drop(sys::wait(&[Some(&self.output)], LONGEST_WAIT)?),
            // The pipe has closed, so the process is most likely about to exit.
            (None, Some(0)) => {
                std::thread::sleep(self.pause);
                self.pause = LONGEST_WAIT.min(self.pause * 2);
            }
            (None, Some(_)) => {}
        }
        Ok(status)
    }

    /// Kills the process. Keep calling `poll` until it returns a status, to get the rest of the
    /// output.
    pub(super) fn kill(&self) {
        self.tree.kill();
    }
}
