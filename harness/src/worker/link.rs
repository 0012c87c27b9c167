//! A worker's end of its two pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::Instant;

use crate::outcome::code::FAILURE;
use crate::protocol::{Ask, Done, GO_ON_WITHIN, Inbox, Message, Reply, Request, Told};

pub(crate) struct Link {
    requests: File,
    replies: File,
    inbox: Inbox,
    frame: Vec<u8>,
    /// What came while a test waited for an answer.
    held: VecDeque<Request>,
    /// When the last request was about to be answered.
    answered: Instant,
}

impl Link {
    pub(crate) fn new(requests: File, replies: File) -> Self {
        Self {
            requests,
            replies,
            inbox: Inbox::default(),
            frame: Vec::new(),
            held: VecDeque::new(),
            answered: Instant::now(),
        }
    }

    pub(super) fn send(&mut self, reply: &Reply) {
        self.frame.clear();
        match reply.encode(&mut self.frame).and_then(|()| self.replies.write_all(&self.frame)) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => give_up(&error),
            // With the supervisor gone, the next `receive` ends the work.
            _ => {}
        }
    }

    /// Answers the last request, and gives the next, or `None` once the supervisor has closed its
    /// end. What was sent ahead is passed over, unless [`GO_ON_WITHIN`] allows it.
    pub(super) fn exchange(&mut self, reply: &Reply) -> Option<Request> {
        let before = std::mem::replace(&mut self.answered, Instant::now());
        self.send(reply);
        let offered = matches!(reply, Reply::Done(Done { goes_on: true, .. }));
        let goes_on = offered && before.elapsed() < GO_ON_WITHIN;

        let mut request = self.receive();
        if !goes_on && matches!(request, Some(Request::Next(_))) {
            if offered {
                self.send(&Reply::Declined);
            }
            while let Some(Request::Next(_)) = request {
                request = self.receive();
            }
        }
        request
    }

    fn receive(&mut self) -> Option<Request> {
        self.held.pop_front().or_else(|| self.read())
    }

    pub(super) fn ask(&mut self, ask: Ask) -> Result<Told, String> {
        self.send(&Reply::Ask(ask));
        loop {
            match self.read().ok_or("the supervisor has gone")? {
                Request::Tell(told) => return told,
                other => self.held.push_back(other),
            }
        }
    }

    fn read(&mut self) -> Option<Request> {
        loop {
            if let Some(request) = self.inbox.take().ok()? {
                return Some(request);
            }
            match self.inbox.fill(&mut self.requests) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => give_up(&error),
            }
        }
    }
}

fn give_up(error: &io::Error) -> ! {
    eprintln!("hwtest: a test has closed the worker's own pipe: {error}");
    std::process::exit(FAILURE.into())
}
