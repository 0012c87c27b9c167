//! A supervisor's end of one worker: its process and its pipes.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::{ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use crate::environment::Changes;
use crate::protocol::{Inbox, Message, Reply, Request, WORKER_FLAG};
use crate::sys::{self, Grouping, Handle, Poller, Tree};

pub(super) struct Connection {
    requests: PipeWriter,
    /// How many bytes of requests can be waiting.
    pub(super) capacity: usize,
    /// This and `output` become `None` at their ends.
    replies: Option<PipeReader>,
    inbox: Inbox,
    /// Descriptors 1 and 2 share this pipe, which keeps their order.
    output: Option<PipeReader>,
    /// The same pipe, once a thread discards what comes through it.
    ignored: Option<PipeReader>,
    /// `None` for a thread of this process, and for a worker from before an `exec`.
    pub(super) process: Option<Tree>,
}

pub(super) struct Spawn<'a> {
    pub(super) env: &'a Changes,
    pub(super) capture: bool,
    pub(super) grouping: Grouping,
    /// Locks that the worker holds too, so that they last as long as it does.
    pub(super) held: &'a [Handle<'a>],
}

/// A pipe that nobody writes to. Its end tells every worker that we are gone, even after SIGKILL.
pub(super) fn lifeline() -> io::Result<&'static (PipeReader, PipeWriter)> {
    static LIFELINE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
    match LIFELINE.get() {
        Some(lifeline) => Ok(lifeline),
        None => io::pipe().map(|pipe| LIFELINE.get_or_init(|| pipe)),
    }
}

impl Connection {
    pub(super) fn spawn(Spawn { env, capture, grouping, held }: Spawn) -> io::Result<Self> {
        let (their_requests, requests) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        let ends = [
            sys::handle(&their_requests),
            sys::handle(&their_replies),
            sys::handle(&lifeline()?.0),
        ];
        let inherit = [&ends, held].concat();

        let mut command = sys::own_program()?;
        command.arg(WORKER_FLAG).args(inherit.iter().copied().map(sys::token)).stdin(Stdio::null());
        env.apply_to(&mut command);
        let mut output = None;
        if capture {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            output = Some(reader);
        }
        let process = Tree::spawn(&mut command, &inherit, grouping)?;
        Ok(Self { process: Some(process), ..Self::over(requests, replies, output) })
    }

    pub(super) fn over(
        requests: PipeWriter,
        replies: PipeReader,
        output: Option<PipeReader>,
    ) -> Self {
        Self {
            capacity: sys::capacity(&requests),
            requests,
            replies: Some(replies),
            inbox: Inbox::default(),
            output,
            ignored: None,
            process: None,
        }
    }

    /// A worker that cannot be written to is dead, which [`Self::status`] will show.
    pub(super) fn send(&mut self, request: &Request) {
        self.send_all(std::slice::from_ref(request));
    }

    pub(super) fn send_all(&mut self, requests: &[Request]) {
        let mut frames = Vec::with_capacity(64 * requests.len());
        let encoded = requests.iter().try_for_each(|request| request.encode(&mut frames));
        let _ = encoded.and_then(|()| self.requests.write_all(&frames));
    }

    /// Takes two positions of the poller, from `first`.
    pub(super) fn watch(&self, poller: &mut Poller, first: usize) {
        poller.set(first, self.replies.as_ref());
        poller.set(first + 1, self.output.as_ref());
    }

    /// Reads the replies that the poller found, and notes a pipe that has ended. Says whether there
    /// is output.
    pub(super) fn read(&mut self, poller: &mut Poller, first: usize) -> bool {
        if poller.ready(first)
            && let Some(pipe) = &mut self.replies
            && !self.inbox.fill(pipe).unwrap_or(false)
        {
            self.replies = None;
            poller.set(first, None);
        }
        if poller.ready(first + 1) && self.unread_output() == 0 {
            self.output = None;
            poller.set(first + 1, None);
        }
        poller.ready(first + 1)
    }

    fn unread_output(&self) -> usize {
        self.output.as_ref().map_or(0, sys::unread)
    }

    /// Takes the output that has been written up to now, and does not wait for more: a child that
    /// was left behind may hold the pipe open, or never stop writing.
    pub(super) fn read_output(&mut self) -> Vec<u8> {
        self.read_exactly(self.unread_output())
    }

    /// The same while a test runs. Output that came after a reply may be the next test's, so it
    /// waits until that reply has been read.
    pub(super) fn read_output_of_running_test(&mut self) -> Vec<u8> {
        let count = self.unread_output();
        self.read_exactly(if self.has_unread_replies() { 0 } else { count })
    }

    pub(super) fn has_unread_replies(&self) -> bool {
        self.replies.as_ref().is_some_and(|pipe| sys::unread(pipe) > 0)
    }

    fn read_exactly(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        if let Some(pipe) = &mut self.output {
            pipe.read_exact(&mut bytes).expect("a pipe gives the bytes that it has");
        }
        bytes
    }

    pub(super) fn reply(&mut self) -> io::Result<Option<Reply>> {
        self.inbox.take().inspect_err(|_| self.inbox = Inbox::default())
    }

    pub(super) fn has_hung_up(&self) -> bool {
        self.replies.is_none()
    }

    /// How the worker ended, if it has. Its last replies are then in the inbox.
    pub(super) fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = match &mut self.process {
            Some(process) => process.try_wait()?,
            None => self.has_hung_up().then(ExitStatus::default),
        };
        if status.is_some() {
            self.read_waiting_replies()?;
        }
        Ok(status)
    }

    pub(super) fn read_waiting_replies(&mut self) -> io::Result<()> {
        while let Some(pipe) = &mut self.replies
            && sys::unread(pipe) > 0
        {
            self.inbox.fill(pipe)?;
        }
        Ok(())
    }

    /// For a supervisor of one worker: waits a moment for what it does next.
    pub(super) fn listen(&mut self, mut sink: impl FnMut(&[u8])) -> io::Result<Heard> {
        let mut status = None;
        let mut reply = self.reply()?;
        if reply.is_none() {
            let mut poller = Poller::new();
            self.watch(&mut poller, 0);
            poller.wait(Duration::from_millis(if self.has_hung_up() { 0 } else { 50 }))?;
            self.read(&mut poller, 0);
            status = self.status()?;
            reply = self.reply()?;
        }
        let output = self.read_output();
        if !output.is_empty() {
            sink(&output);
        }
        Ok(reply.map(Heard::Reply).or(status.map(Heard::Ended)).unwrap_or(Heard::Nothing))
    }

    /// Discards the worker's output from now on, so that it never blocks on a full pipe.
    pub(super) fn ignore_output(&mut self) -> io::Result<()> {
        let Some(mut pipe) = self.output.take() else { return Ok(()) };
        self.ignored = Some(pipe.try_clone()?);
        std::thread::Builder::new().spawn(move || io::copy(&mut pipe, &mut io::sink())).map(drop)
    }

    /// What [`Self::adopt`] needs after an `exec`.
    pub(super) fn handles(&self) -> Option<Vec<Handle<'_>>> {
        let pipes = [sys::handle(&self.requests), sys::handle(self.replies.as_ref()?)];
        Some(pipes.into_iter().chain(self.ignored.as_ref().map(sys::handle)).collect())
    }

    pub(super) fn adopt(mut files: impl Iterator<Item = File>) -> Option<Self> {
        let (requests, replies) = (sys::into_pipe(files.next()?), sys::into_pipe(files.next()?));
        Some(Self::over(requests, replies, files.next().map(sys::into_pipe)))
    }
}

pub(super) enum Heard {
    Reply(Reply),
    Ended(ExitStatus),
    Nothing,
}
