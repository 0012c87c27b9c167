//! Messages as bytes. A frame is a mark, a kind, a length, three numbers and a text.
//!
//! The text is the message as JSON, except in the messages that every test or worker costs: this
//! library runs unoptimised, where JSON would double that cost.

use std::io::{self, Read};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Call, Done, Reply, Request, Venue};
use crate::json;
use crate::outcome::Outcome;
use crate::plan::Case;

const MARK: [u8; 2] = [0xf7, b'h'];
const HEADER: usize = 32;

const JSON: u8 = b'j';
const RUN: u8 = b'r';
const NEXT: u8 = b'n';
const EXIT: u8 = b'x';
const READY: u8 = b'y';
const PASSED: u8 = b'p';

/// In place of a combination's number, for a test without parameters.
const ONLY: u64 = u64::MAX;

pub(crate) struct Frame<'a> {
    kind: u8,
    numbers: [u64; 3],
    text: &'a str,
}

pub(crate) trait Message: Serialize + DeserializeOwned {
    /// The message without JSON, if it has such a form.
    fn short(&self) -> Option<Frame<'_>>;

    fn from_short(frame: Frame) -> Option<Self>;

    fn encode(&self, frames: &mut Vec<u8>) -> io::Result<()> {
        let long;
        let Frame { kind, numbers: [x, y, z], text } = match self.short() {
            Some(frame) => frame,
            None => {
                long = json::text(self)?;
                Frame { kind: JSON, numbers: [0; 3], text: &long }
            }
        };
        let [a, b, c, d, e, ..] = (text.len() as u64).to_le_bytes();
        let start = [MARK[0], MARK[1], kind, a, b, c, d, e];
        frames.extend_from_slice(
            [start, x.to_le_bytes(), y.to_le_bytes(), z.to_le_bytes()].as_flattened(),
        );
        frames.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl Message for Request {
    fn short(&self) -> Option<Frame<'_>> {
        let (kind, call) = match self {
            Self::Run(call @ Call { venue: Venue::OwnThread, .. }) => (RUN, call),
            Self::Next(call @ Call { venue: Venue::OwnThread, .. }) => (NEXT, call),
            Self::Exit => return Some(Frame { kind: EXIT, numbers: [0; 3], text: "" }),
            _ => return None,
        };
        let numbers = match call.case {
            Case::Only => [call.test as u64, ONLY, 0],
            Case::Params { number, fingerprint } => [call.test as u64, number as u64, fingerprint],
            Case::Trial(_) => return None,
        };
        Some(Frame { kind, numbers, text: &call.name })
    }

    fn from_short(
        Frame { kind, numbers: [test, number, fingerprint], text }: Frame,
    ) -> Option<Self> {
        let case = match number {
            ONLY => Case::Only,
            _ => Case::Params { number: number as usize, fingerprint },
        };
        let call = Call {
            test: test as usize,
            name: text.to_owned().into(),
            case,
            venue: Venue::OwnThread,
        };
        match kind {
            RUN => Some(Self::Run(call)),
            NEXT => Some(Self::Next(call)),
            EXIT => Some(Self::Exit),
            _ => None,
        }
    }
}

impl Message for Reply {
    fn short(&self) -> Option<Frame<'_>> {
        let (kind, numbers) = match *self {
            Self::Ready { tests } => (READY, [tests as u64, 0, 0]),
            Self::Done(Done { outcome: Outcome::Passed, duration, reusable, goes_on }) => {
                (PASSED, [duration.as_nanos() as u64, reusable as u64, goes_on as u64])
            }
            _ => return None,
        };
        Some(Frame { kind, numbers, text: "" })
    }

    fn from_short(Frame { kind, numbers, .. }: Frame) -> Option<Self> {
        match (kind, numbers) {
            (READY, [tests, ..]) => Some(Self::Ready { tests: tests as usize }),
            (PASSED, [nanoseconds, reusable, goes_on]) => Some(Self::Done(Done {
                outcome: Outcome::Passed,
                duration: Duration::from_nanos(nanoseconds),
                reusable: reusable == 1,
                goes_on: goes_on == 1,
            })),
            _ => None,
        }
    }
}

/// Bytes that have been read and are not yet messages.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// Reads once. Gives `false` at the end of the pipe.
    pub(crate) fn fill(&mut self, pipe: &mut impl Read) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        let mut chunk = [0; 16 << 10];
        loop {
            match pipe.read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => {
                    let count = count?;
                    self.bytes.extend_from_slice(&chunk[..count]);
                    return Ok(count > 0);
                }
            }
        }
    }

    /// The next message, if all of it has come.
    pub(crate) fn take<M: Message>(&mut self) -> io::Result<Option<M>> {
        let garbled = || io::Error::other("something else wrote to the harness's pipe");
        let bytes = &self.bytes[self.taken..];
        if matches!(*bytes, [first, second, ..] if first != MARK[0] || second != MARK[1]) {
            return Err(garbled());
        }
        let (&[[_, _, kind, a, b, c, d, e], x, y, z, ..], _) = bytes.as_chunks() else {
            return Ok(None);
        };
        let length = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]) as usize;
        let Some(text) = bytes[HEADER..].get(..length) else { return Ok(None) };
        self.taken += HEADER + length;
        let numbers = [u64::from_le_bytes(x), u64::from_le_bytes(y), u64::from_le_bytes(z)];
        let message = match str::from_utf8(text) {
            Ok(text) if kind == JSON => json::parse(text).ok(),
            Ok(text) => M::from_short(Frame { kind, numbers, text }),
            Err(_) => None,
        };
        if message.is_some() { Ok(message) } else { Err(garbled()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies() -> (Vec<Done>, Vec<u8>) {
        let done = |outcome, reusable| Done {
            outcome,
            duration: Duration::from_micros(7),
            reusable,
            goes_on: reusable,
        };
        let all = vec![
            done(Outcome::Passed, true),
            done(Outcome::unable("é\n"), false),
            done(Outcome::Passed, false),
        ];
        let mut bytes = Vec::new();
        all.iter().for_each(|done| Reply::Done(done.clone()).encode(&mut bytes).unwrap());
        (all, bytes)
    }

    #[test]
    fn messages_arrive_whole_however_the_bytes_are_split() {
        let (sent, bytes) = replies();
        for size in 1..bytes.len() {
            let (mut inbox, mut received) = (Inbox::default(), Vec::new());
            for mut chunk in bytes.chunks(size) {
                assert!(inbox.fill(&mut chunk).unwrap());
                while let Some(Reply::Done(done)) = inbox.take().unwrap() {
                    received.push(done);
                }
            }
            assert_eq!(received, sent);
        }
    }

    #[test]
    fn stray_bytes_are_an_error_and_never_a_result() {
        let bytes = [b"hello".as_slice(), &replies().1].concat();
        assert!(Inbox { bytes, taken: 0 }.take::<Reply>().is_err());
    }
}
