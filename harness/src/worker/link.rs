//! A worker's end of its two pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Write};

use crate::protocol::{Ask, Inbox, Message, Reply, Request, Told};

pub(crate) struct Link {
    requests: File,
    replies: File,
    inbox: Inbox,
    frame: Vec<u8>,
    /// What came while a test waited for an answer.
    held: VecDeque<Request>,
}

impl Link {
    pub(crate) fn new(requests: File, replies: File) -> Self {
        Self {
            requests,
            replies,
            inbox: Inbox::default(),
            frame: Vec::new(),
            held: VecDeque::new(),
        }
    }

    pub(super) fn send(&mut self, reply: &Reply) {
        self.frame.clear();
        match reply.encode(&mut self.frame).and_then(|()| self.replies.write_all(&self.frame)) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                eprintln!("hwtest: the test has closed the worker's own pipe: {error}");
                std::process::exit(crate::run::FAILURE.into());
            }
            // With the supervisor gone, the next `receive` ends the work.
            _ => {}
        }
    }

    /// Gives `None` once the supervisor has closed its end.
    pub(super) fn receive(&mut self) -> Option<Request> {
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
                Err(error) => {
                    eprintln!("hwtest: a test has closed the worker's own pipe: {error}");
                    std::process::exit(crate::run::FAILURE.into());
                }
            }
        }
    }
}
