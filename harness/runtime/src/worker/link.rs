//! A worker's end of its two pipes. A thread of its own reads the requests, so that a recall, or
//! the supervisor's death, is noticed whatever the test does.
//!
//! That thread allocates nothing while a body runs, since a test may count its process's allocations. So the calls that
//! are sent ahead stay encoded until the main thread takes them up.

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

/// Room for all that a supervisor sends ahead, with names of a thousand bytes.
const BUFFER_SIZE: usize = 256 << 10;

pub struct Link {
    /// The worker's own process. The child of a test's `fork` has these pipes too, but no say.
    pub(super) process: u32,
    /// Whether this process is the run's host, which outlives its supervisor's last request.
    pub(super) is_in_process: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Absent where there is no supervisor.
    replies: Option<File>,
    /// Replies that have not been written yet.
    frames: Vec<u8>,
    requests: VecDeque<Request>,
    /// Holds only [`Request::Next`], and comes after `requests`.
    ahead: Inbox,
    /// Set while what was sent ahead is to be dropped.
    declining: bool,
    answer: Option<(Ticket, Result<Option<Fact>, String>)>,
    /// Set once no more requests can come.
    closed: bool,
    /// Set if the reader ends before the process does, since a leak checker would report its thread.
    is_exiting: bool,
    reader: Option<JoinHandle<()>>,
}

impl Link {
    fn new(replies: Option<File>, is_in_process: bool) -> Arc<Self> {
        Arc::new(Self {
            process: sys::process_id(),
            is_in_process,
            state: Mutex::new(State {
                replies,
                frames: Vec::with_capacity(1 << 10),
                ahead: Inbox::with_capacity(BUFFER_SIZE),
                ..State::default()
            }),
            changed: Condvar::new(),
        })
    }

    /// A link to no supervisor. Its replies stay in it, for `take_replies`.
    pub fn to_nobody() -> Arc<Self> {
        Self::new(None, true)
    }

    /// Their frames.
    pub fn take_replies(&self) -> Vec<u8> {
        std::mem::take(&mut self.state().frames)
    }

    pub(super) fn has_supervisor(&self) -> bool {
        !self.is_forked() && self.state().replies.is_some()
    }

    /// Unless it `is_in_process`, this process ends when the supervisor closes its end, or dies.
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
                // Without this thread, the worker would wait for its next request for good.
                Err(_) => give_up("the worker's own thread has panicked"),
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, mut requests: &File) -> io::Result<()> {
        let mut inbox = Inbox::with_capacity(BUFFER_SIZE);
        let mut daemons = sys::Daemons::default();
        let mut read = |buffer: &mut [u8]| {
            let report_crash = || stacks::report_crash(|reply| self.send_last_words(&reply));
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
                self.send_last_words(&Reply::Stacks(stacks));
            }
            if is_exiting {
                break;
            }
        }
        Ok(())
    }

    /// Comes after `Request::Exit`.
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

    /// Gives `None` once the supervisor has closed its end.
    pub fn receive(&self) -> Option<Request> {
        let mut state = self.state();
        if !state.has_request() {
            state.flush();
            state = self.wait(state, State::has_request);
        }
        match state.requests.pop_front() {
            None => state.ahead.take().unwrap_or_else(|error| give_up(&error.to_string())),
            request => request,
        }
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        has_come: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waited = self.changed.wait_while(state, |state| !has_come(state) && !state.closed);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, reply: &Reply) {
        // In a forked child the lock may be held for good, by a thread that is not there.
        if !self.is_forked() {
            let mut state = self.state();
            encode(reply, &mut state.frames);
            state.flush();
        }
    }

    /// Growing the shared buffer could take a lock of the allocator that a crashed thread holds.
    fn send_last_words(&self, reply: &Reply) {
        let frame = framed(reply);
        let mut state = self.state();
        state.flush();
        // With the supervisor gone, there is nobody to tell.
        let _ = state.replies.as_mut().map(|replies| replies.write_all(&frame));
    }

    /// For an exit handler, whose thread may be the one that holds the lock.
    pub(super) fn send_unless_busy(&self, reply: &Reply) {
        if !self.is_forked() && context::without_waiting(&self.state).is_some() {
            self.send_last_words(reply);
        }
    }

    /// Sends the last report on a call.
    pub fn finish(&self, ticket: Ticket, report: Report) {
        sys::wait_out_a_crash();
        let mut state = self.state();
        let goes_on = matches!(report, Report::Done(Done { goes_on: true, .. }));
        encode(&Reply::Test(ticket, report.shortened()), &mut state.frames);
        if !goes_on {
            state.decline();
        }
        // Otherwise it shares a write with the start of the next test.
        if state.ahead.is_empty() {
            state.flush();
        }
    }

    pub(super) fn ask(&self, ticket: Ticket, fact: &str) -> Result<Option<Fact>, String> {
        self.send(&Reply::Test(ticket, Report::Ask(fact.to_owned())));
        let is_ours = |state: &State| matches!(state.answer, Some((about, _)) if about == ticket);
        let answer = self.wait(self.state(), is_ours).answer.take();
        answer.map_or(Err("the supervisor has gone".into()), |(_, answer)| answer)
    }
}

impl State {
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

    /// Drops what was sent ahead, and gives the first of it.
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
            // With the supervisor gone, the reader ends the work.
            _ => self.frames.clear(),
        }
    }
}

fn lose_pipe(error: &io::Error) -> ! {
    give_up(&format!("a test has closed the worker's own pipe: {error}"))
}

fn give_up(reason: &str) -> ! {
    // `eprintln!` would panic on a broken pipe, and the process would stay.
    let _ = writeln!(io::stderr(), "hwtest: {reason}");
    std::process::exit(FAILURE.into())
}
