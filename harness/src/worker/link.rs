//! A worker's end of its two pipes.

use std::fs::File;
use std::io::ErrorKind;

use crate::protocol::{Inbox, Message, Reply, Request};

pub(crate) struct Link {
    requests: File,
    replies: File,
    inbox: Inbox,
}

impl Link {
    pub(crate) fn new(requests: File, replies: File) -> Self {
        Self { requests, replies, inbox: Inbox::default() }
    }

    pub(super) fn send(&mut self, reply: &Reply) {
        match reply.send(&mut self.replies) {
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
