//! The worker's end of the request and reply pipes. A dedicated thread reads the requests, so that
//! a recall or the supervisor's death is noticed whatever the test does.
//!
//! The reader thread allocates nothing while a body runs, since a test may count its process's
//! allocations. So `Next` requests stay encoded until the main thread takes them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use super::{context, echo, stacks};
use crate::model::Fact;
use crate::model::code::FAILURE;
use crate::protocol::{Ahead, Done, Inbox, Reply, Report, Request, Ticket, encode, framed};
use crate::{program, sys};

/// The size of the request buffers: enough for all the `Next` requests that a supervisor sends at
/// once, with names of a thousand bytes.
const BUFFER_SIZE: usize = 256 << 10;

/// A worker's connection to its supervisor.
pub struct Link {
    /// The worker's process id. A test's forked child inherits the pipes, but must not write to
    /// them.
    pub(super) process: u32,
    /// Whether the worker is the run's host process, which must keep running after the last
    /// request.
    pub(super) is_in_process: bool,
    state: Mutex<LinkState>,
    changed: Condvar,
}

#[derive(Default)]
struct LinkState {
    /// The reply pipe, or `None` if there is no supervisor.
    replies: Option<File>,
    /// Replies that have not been written yet.
    frames: Vec<u8>,
    requests: VecDeque<Request>,
    /// The queued [`Request::Next`] messages, still encoded. They are served after `requests`.
    ahead: Inbox,
    /// Whether incoming `Next` requests are dropped. The next `Run` clears this flag.
    declining: bool,
    answer: Option<(Ticket, Result<Option<Fact>, String>)>,
    /// Set once no more requests can come.
    closed: bool,
    /// Whether the reader thread ends before the process does. Under a leak checker it must, or the
    /// checker would report the thread.
    is_exiting: bool,
    reader: Option<JoinHandle<()>>,
}

impl Link {
    fn new(replies: Option<File>, is_in_process: bool) -> Arc<Self> {
        Arc::new(Self {
            process: sys::process_id(),
            is_in_process,
            state: Mutex::new(LinkState {
                replies,
                frames: Vec::with_capacity(1 << 10),
                ahead: Inbox::with_capacity(BUFFER_SIZE),
                ..LinkState::default()
            }),
            changed: Condvar::new(),
        })
    }

    /// Creates a link without a supervisor. Replies are buffered until [`Link::take_replies`].
    pub fn to_nobody() -> Arc<Self> {
        Self::new(None, true)
    }

    /// Returns the encoded replies that have been buffered, and empties the buffer.
    pub fn take_replies(&self) -> Vec<u8> {
        std::mem::take(&mut self.state().frames)
    }

    pub(super) fn has_supervisor(&self) -> bool {
        !self.is_forked() && self.state().replies.is_some()
    }

    /// Connects to a supervisor, and starts the reader thread. Unless `is_in_process` is set, this
    /// process ends when the supervisor closes its end or dies.
    pub(crate) fn open(
        requests: File,
        replies: File,
        is_in_process: bool,
    ) -> io::Result<Arc<Self>> {
        let link = Self::new(Some(replies), is_in_process);
        let shared = Arc::clone(&link);
        let read = move || {
            sys::leave_signals_to_others();
            match panic::catch_unwind(AssertUnwindSafe(|| shared.read(&requests))) {
                Ok(result) => result.unwrap_or_else(|error| lose_pipe(&error)),
                // Without the reader thread, the worker would wait forever for its next request.
                Err(_) => give_up("the worker's thread that reads requests has panicked"),
            }
            if !is_in_process && !shared.state().is_exiting {
                sys::die_with_descendants();
            }
            shared.state().closed = true;
            shared.changed.notify_all();
        };
        let reader =
            std::thread::Builder::new().name("hwtest-requests".into()).stack_size(512 << 10);
        match reader.spawn(read) {
            Ok(reader) => {
                link.state().reader = Some(reader);
                Ok(link)
            }
            Err(error) => {
                link.send(&Reply::Starved(error.to_string()));
                Err(error)
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, LinkState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The reader thread's loop. It queues requests, and between them reaps daemons and reports
    /// crashes.
    fn read(&self, mut requests: &File) -> io::Result<()> {
        let mut inbox = Inbox::with_capacity(BUFFER_SIZE);
        let mut daemons = sys::Daemons::default();
        let mut read = |buffer: &mut [u8]| {
            let report_crash = || stacks::report_crash(|reply| self.send_unbuffered(&reply));
            daemons.reap_until_readable(requests, context::runs_on_own_thread, report_crash);
            requests.read(buffer)
        };
        while inbox.fill(&mut read)? {
            let (mut state, mut wants_stacks) = (self.state(), false);
            loop {
                if let Some(Ahead::Next(_)) = inbox.peek() {
                    inbox.pass_to(&mut state.ahead);
                    if state.declining {
                        state.ahead.clear();
                    }
                    continue;
                }
                match inbox.take().map_err(io::Error::other)? {
                    Some(Request::Stacks) => wants_stacks = true,
                    Some(request) => state.accept(request),
                    None => break,
                }
            }
            let is_exiting = matches!(state.requests.back(), Some(Request::Exit))
                && !self.is_in_process
                && program::is_checked();
            state.is_exiting = is_exiting;
            drop(state);
            self.changed.notify_all();
            if wants_stacks {
                let stacks = stacks::all();
                echo::show_ends();
                self.send_unbuffered(&Reply::Stacks(stacks));
            }
            if is_exiting {
                break;
            }
        }
        Ok(())
    }

    /// Joins the reader thread if it is ending. Call this after `Request::Exit`.
    pub fn close(&self) {
        let mut state = self.state();
        let is_exiting = state.is_exiting;
        let reader = state.reader.take_if(|_| is_exiting);
        drop(state);
        reader.into_iter().for_each(|reader| drop(reader.join()));
    }

    pub(super) fn is_forked(&self) -> bool {
        sys::process_id() != self.process
    }

    /// Waits for the next request. Returns `None` once the supervisor has closed its end.
    pub fn receive(&self) -> Option<Request> {
        let mut state = self.state();
        if !state.has_request() {
            state.flush();
            state = self.wait(state, LinkState::has_request);
        }
        match state.requests.pop_front() {
            None => state.ahead.take().unwrap_or_else(|error| give_up(&error.to_string())),
            request => request,
        }
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, LinkState>,
        has_come: impl Fn(&LinkState) -> bool,
    ) -> MutexGuard<'a, LinkState> {
        let waited = self.changed.wait_while(state, |state| !has_come(state) && !state.closed);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, reply: &Reply) {
        // A forked child sends nothing. The lock may even be held forever there, by a thread that
        // the fork did not copy.
        if !self.is_forked() {
            let mut state = self.state();
            encode(reply, &mut state.frames);
            state.flush();
        }
    }

    /// Sends a reply while the process may be dying. It bypasses the shared buffer, because growing
    /// that could take an allocator lock which a crashed thread holds.
    fn send_unbuffered(&self, reply: &Reply) {
        let frame = framed(reply);
        let mut state = self.state();
        state.flush();
        // With the supervisor gone, there is nobody to tell.
        let _ = state.replies.as_mut().map(|replies| replies.write_all(&frame));
    }

    /// Sends a reply unless the link stays locked. An exit handler needs this, since its own thread
    /// may hold the lock.
    pub(super) fn send_unless_busy(&self, reply: &Reply) {
        if !self.is_forked() && context::try_lock_briefly(&self.state).is_some() {
            self.send_unbuffered(reply);
        }
    }

    /// Sends the final report on a call. Unless the report has `goes_on`, drops the queued `Next`
    /// requests.
    pub fn finish(&self, ticket: Ticket, report: Report) {
        sys::wait_out_a_crash();
        let mut state = self.state();
        let goes_on = matches!(report, Report::Done(Done { goes_on: true, .. }));
        encode(&Reply::Test(ticket, report.shortened()), &mut state.frames);
        if !goes_on {
            state.decline();
        }
        // If another test is queued, save a system call: the report goes out with that test's first
        // one.
        if state.ahead.is_empty() {
            state.flush();
        }
    }

    /// Asks the supervisor for a fact, and blocks until the answer arrives.
    pub(super) fn ask(&self, ticket: Ticket, fact: &str) -> Result<Option<Fact>, String> {
        self.send(&Reply::Test(ticket, Report::Ask(fact.to_owned())));
        let is_ours =
            |state: &LinkState| matches!(state.answer, Some((about, _)) if about == ticket);
        let answer = self.wait(self.state(), is_ours).answer.take();
        answer.map_or(Err("the supervisor has gone".into()), |(_, answer)| answer)
    }
}

impl LinkState {
    fn has_request(&self) -> bool {
        !self.requests.is_empty() || !self.ahead.is_empty()
    }

    fn accept(&mut self, request: Request) {
        match request {
            Request::Recall => {
                if let Some(first) = self.decline() {
                    encode(&Reply::Test(first, Report::Declined), &mut self.frames);
                    self.flush();
                }
            }
            Request::Tell(ticket, answer) => self.answer = Some((ticket, answer)),
            request => {
                self.declining &= !matches!(request, Request::Run(_));
                self.requests.push_back(request);
            }
        }
    }

    /// Drops the queued `Next` requests and any that follow, and returns the ticket of the first.
    fn decline(&mut self) -> Option<Ticket> {
        let first = self.ahead.peek().map(|Ahead::Next(ticket)| ticket);
        self.ahead.clear();
        self.declining = true;
        first
    }

    fn flush(&mut self) {
        let Some(replies) = &mut self.replies else { return };
        match replies.write_all(&self.frames) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => lose_pipe(&error),
            // Ignore a broken pipe: the supervisor is gone, and the reader thread will shut the
            // worker down.
            _ => self.frames.clear(),
        }
    }
}

fn lose_pipe(error: &io::Error) -> ! {
    give_up(&format!("a test has closed the worker's own pipe: {error}"))
}

fn give_up(reason: &str) -> ! {
    // `eprintln!` would panic on a broken pipe, and the process would then not exit.
    let _ = writeln!(io::stderr(), "hwtest: {reason}");
    std::process::exit(FAILURE.into())
}
