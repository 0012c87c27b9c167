//! The supervisor's connection to one worker: its process and its pipes. All reads and writes are
//! non-blocking, so no worker can keep a run from ending.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::process::ExitStatus;
use std::time::Duration;

use crate::program::Build;
use crate::protocol::{Garbled, Inbox, Reply, Request, encode};
use crate::sys::{self, Signals, Tree};

pub(super) struct Connection {
    /// End-of-file on this pipe tells the worker that the supervisor is gone, even after SIGKILL.
    requests: PipeWriter,
    /// Encoded requests that have not been written to the pipe yet.
    outbox: Vec<u8>,
    /// `None` after end-of-file.
    replies: Option<PipeReader>,
    inbox: Inbox,
    /// Standard output and error, which share this pipe to keep their order. `None` if they are not
    /// captured, and after end-of-file.
    output: Option<PipeReader>,
    /// `None` for the host's main thread.
    pub(super) process: Option<Tree>,
    planned: Option<Build>,
    /// Whether the worker has sent `Reply::Ready`, which must come only once.
    is_ready: bool,
}

/// A violation of the protocol, after which no reply of the worker can be trusted.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Breach {
    #[error(transparent)]
    Garbled(#[from] Garbled),
    #[error("it sent a message out of turn")]
    OutOfTurn,
    #[error("its binary was built again after the run had begun; start the run again")]
    OtherBuild,
    #[error(
        "a wrapper or runner started it a second time; make that tool run its command only once"
    )]
    StartedTwice,
}

/// What a worker did next.
pub(super) enum WorkerEvent {
    Reply(Reply),
    Ended(ExitStatus),
}

impl Connection {
    pub(super) fn new(
        requests: PipeWriter,
        replies: PipeReader,
        output: Option<PipeReader>,
        process: Option<Tree>,
        planned: Option<Build>,
    ) -> io::Result<Self> {
        sys::never_wait(&requests)?;
        output.iter().chain([&replies]).try_for_each(sys::never_wait)?;
        Ok(Self {
            requests,
            outbox: Vec::new(),
            replies: Some(replies),
            inbox: Inbox::default(),
            output,
            process,
            planned,
            is_ready: false,
        })
    }

    pub(super) fn send(&mut self, request: &Request) {
        self.queue(request);
        self.flush();
    }

    pub(super) fn queue(&mut self, request: &Request) {
        encode(request, &mut self.outbox);
    }

    /// Writes as much of the queued requests as the pipe has room for.
    pub(super) fn flush(&mut self) {
        while !self.outbox.is_empty() {
            match self.requests.write(&self.outbox) {
                Ok(count) => drop(self.outbox.drain(..count)),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    return;
                }
                // The worker is dead, which its status will show.
                Err(_) => self.outbox.clear(),
            }
        }
    }

    /// Returns the pipes to poll: the replies, then the output.
    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        [self.replies.as_ref(), self.output.as_ref()]
    }

    /// Reads the replies that have been written so far into the inbox.
    pub(super) fn receive(&mut self) {
        let Some(pipe) = &self.replies else { return };
        // Bounded, since a test may write to this pipe without end.
        for _ in 0..Self::MOST_READS {
            match self.inbox.fill(|buffer| sys::read_now(pipe, buffer)) {
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(false) | Err(_) => return self.replies = None,
            }
        }
    }

    /// The most reads in one `receive`. Enough to empty the largest pipe.
    const MOST_READS: usize = 64;

    /// Takes the next complete reply from the inbox, and checks the worker's handshake.
    pub(super) fn reply(&mut self) -> Result<Option<Reply>, Breach> {
        let reply = self.inbox.take().inspect_err(|_| self.inbox = Inbox::default())?;
        match reply {
            Some(Reply::Ready { .. }) if std::mem::replace(&mut self.is_ready, true) => {
                Err(Breach::StartedTwice)
            }
            Some(Reply::Ready { build, .. }) if self.planned.is_some_and(|it| it != build) => {
                Err(Breach::OtherBuild)
            }
            Some(Reply::Test(ticket, report)) => Ok(Some(Reply::Test(ticket, report.in_full()))),
            reply => Ok(reply),
        }
    }

    pub(super) fn has_hung_up(&self) -> bool {
        self.replies.is_none()
    }

    /// Takes the output that has been written up to now, and does not wait for more: a child that
    /// was left behind may hold the pipe open, or never stop writing.
    pub(super) fn read_output(&mut self) -> Vec<u8> {
        let count = self.unread_output();
        self.read_up_to(count)
    }

    /// Like `read_output`, but returns nothing while a reply is unread. That reply may end the
    /// running test, and the output may then belong to the next test.
    pub(super) fn read_output_of_running_test(&mut self) -> Vec<u8> {
        let count = self.unread_output();
        let has_unread_replies = self.replies.as_ref().is_some_and(|pipe| sys::unread(pipe) > 0);
        self.read_up_to(if has_unread_replies { 0 } else { count })
    }

    /// Returns how many bytes of output are waiting. Closes the pipe at end-of-file, which shows as
    /// readable but empty.
    fn unread_output(&mut self) -> usize {
        let Some(pipe) = &self.output else { return 0 };
        if !sys::wait(&[Some(pipe)], Duration::ZERO).is_ok_and(|ready| ready[0]) {
            return 0;
        }
        let count = sys::unread(pipe);
        if count == 0 {
            self.output = None;
        }
        count
    }

    fn read_up_to(&self, count: usize) -> Vec<u8> {
        let Some(pipe) = self.output.as_ref().filter(|_| count > 0) else { return Vec::new() };
        let mut bytes = vec![0; count];
        let read = sys::read_now(pipe, &mut bytes).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    /// Returns the worker's exit status if it has exited. Its last replies are then in the inbox.
    pub(super) fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        // The host's main thread ends only with its process, and so with the run.
        let status = self.process.as_mut().map(Tree::try_wait).transpose()?.flatten();
        if status.is_some() {
            self.receive();
        }
        Ok(status)
    }

    /// Returns the worker's next reply or its exit, if there is one, and passes its output to
    /// `sink`. Only for a worker that handles one request at a time.
    pub(super) fn poll(&mut self, mut sink: impl FnMut(&[u8])) -> io::Result<Option<WorkerEvent>> {
        self.flush();
        self.receive();
        let status = self.status()?;
        let reply = self.reply().map_err(io::Error::other)?;
        let output = self.read_output();
        if !output.is_empty() {
            sink(&output);
        }
        Ok(reply.map(WorkerEvent::Reply).or(status.map(WorkerEvent::Ended)))
    }

    /// Waits up to 50 ms for a reply, output or a signal.
    pub(super) fn pause(&self, signals: Option<&Signals>) -> io::Result<()> {
        let [replies, output] = self.pipes();
        let moment = Duration::from_millis(if self.has_hung_up() || !self.outbox.is_empty() {
            1
        } else {
            50
        });
        sys::wait(&[replies, output, signals.map(Signals::pipe)], moment).map(drop)
    }
}
