//! The messages between a supervisor and a worker. They have pipes of their own, so nothing that a
//! test prints can be taken for one.
//!
//! A frame is a mark, a kind, a length and a payload. Payloads are JSON, except for the two messages
//! that every plain test costs: this library runs unoptimised, where JSON would double that cost.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::environment::Changes;
use crate::machine::{Answer, Device, Fact, Question};
use crate::outcome::{Outcome, Subtest};
use crate::plan::{Case, Cases};
use crate::registry::Exports;

/// The first argument of a worker, and of an MPI rank's supervisor.
pub(crate) const WORKER_FLAG: &str = "--hwtest-worker";
pub(crate) const RANK_FLAG: &str = "--hwtest-rank";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Run(Call),
    /// List the cases of the test at this position.
    Cases(usize),
    Probe(Question),
    Setup(usize),
    Teardown(usize),
    /// Answers a [`Reply::Ask`].
    Tell(Result<Told, String>),
    Exit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) test: usize,
    pub(crate) name: String,
    pub(crate) case: Case,
    pub(crate) venue: Venue,
}

/// Where a test's body runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Venue {
    OwnThread,
    MainThread,
    /// On this many MPI ranks, and on their main threads, as MPI expects.
    Ranks(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The first message. The count shows that the worker is the same build.
    Ready {
        tests: usize,
    },
    Ask(Ask),
    /// Sent before `skip!` unwinds, so that not even a crash can lose it.
    Skipping(String),
    Subtest(Subtest),
    /// This rank has passed.
    Rank(u32),
    Done(Done),
    Cases(Cases),
    Probed(Result<Answer, String>),
    Hooked(Result<Exports, String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Done {
    pub(crate) outcome: Outcome,
    pub(crate) duration: Duration,
    /// Whether the process is fit for another test.
    pub(crate) reusable: bool,
}

/// What a running test can ask of its supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Ask {
    Directory,
    /// A directory for the harness's own use, which is never kept.
    Scratch,
    Briefing,
    Fact(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Told {
    Path(PathBuf),
    Briefing(Briefing),
    Fact(Option<Fact>),
}

/// What a test's process was set up with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub(crate) devices: Vec<Device>,
    /// From `hwtest.toml` and the run's set-up.
    pub(crate) suite: Changes,
    /// From the test's attributes and its lease.
    pub(crate) test: Changes,
    pub(crate) rank: u32,
    /// The factor of `--timeout-scale`, unless there are to be no limits.
    pub(crate) scale: Option<f64>,
}

pub(crate) trait Message: Serialize + DeserializeOwned {
    /// Appends the short form, if this message has one.
    fn shorten(&self, frame: &mut Vec<u8>) -> bool;

    fn from_short(number: u64, rest: &[u8]) -> Option<Self>;

    fn send(&self, pipe: &mut impl Write) -> io::Result<()> {
        let mut frame = Vec::with_capacity(128);
        frame.extend_from_slice(&[MARK[0], MARK[1], SHORT, 0, 0, 0, 0]);
        if !self.shorten(&mut frame) {
            frame[2] = JSON;
            serde_json::to_writer(&mut frame, self)?;
        }
        let length = (frame.len() - HEADER) as u32;
        frame[3..HEADER].copy_from_slice(&length.to_le_bytes());
        pipe.write_all(&frame)
    }
}

const MARK: [u8; 2] = [0xf7, b'h'];
const SHORT: u8 = b's';
const JSON: u8 = b'j';
const HEADER: usize = 7;

impl Message for Request {
    fn shorten(&self, frame: &mut Vec<u8>) -> bool {
        let Self::Run(Call { test, name, case: Case::Only, venue: Venue::OwnThread }) = self else {
            return false;
        };
        frame.extend_from_slice(&(*test as u64).to_le_bytes());
        frame.extend_from_slice(name.as_bytes());
        true
    }

    fn from_short(test: u64, name: &[u8]) -> Option<Self> {
        let name = std::str::from_utf8(name).ok()?.to_owned();
        Some(Self::Run(Call {
            test: test as usize,
            name,
            case: Case::Only,
            venue: Venue::OwnThread,
        }))
    }
}

impl Message for Reply {
    fn shorten(&self, frame: &mut Vec<u8>) -> bool {
        let Self::Done(Done { outcome: Outcome::Passed, duration, reusable: true }) = self else {
            return false;
        };
        frame.extend_from_slice(&(duration.as_nanos() as u64).to_le_bytes());
        true
    }

    fn from_short(nanoseconds: u64, rest: &[u8]) -> Option<Self> {
        let duration = Duration::from_nanos(nanoseconds);
        rest.is_empty().then_some(Self::Done(Done {
            outcome: Outcome::Passed,
            duration,
            reusable: true,
        }))
    }
}

/// Bytes that have been read and are not yet messages.
#[derive(Default)]
pub(crate) struct Inbox(Vec<u8>);

impl Inbox {
    /// Reads once. Gives `false` at the end of the pipe.
    pub(crate) fn fill(&mut self, pipe: &mut impl Read) -> io::Result<bool> {
        let mut chunk = [0; 4096];
        loop {
            match pipe.read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => {
                    let count = count?;
                    self.0.extend_from_slice(&chunk[..count]);
                    return Ok(count > 0);
                }
            }
        }
    }

    /// The next message, if all of it has come.
    pub(crate) fn take<M: Message>(&mut self) -> io::Result<Option<M>> {
        let garbled = || io::Error::other("something else wrote to the harness's pipe");
        let &[first, second, kind, a, b, c, d, ..] = self.0.as_slice() else { return Ok(None) };
        if first != MARK[0] || second != MARK[1] {
            return Err(garbled());
        }
        let end = HEADER.saturating_add(u32::from_le_bytes([a, b, c, d]) as usize);
        if self.0.len() < end {
            return Ok(None);
        }
        let payload = &self.0[HEADER..end];
        let message = match (kind, payload.split_first_chunk()) {
            (SHORT, Some((number, rest))) => M::from_short(u64::from_le_bytes(*number), rest),
            (JSON, _) => serde_json::from_slice(payload).ok(),
            _ => None,
        };
        self.0.copy_within(end.., 0);
        self.0.truncate(self.0.len() - end);
        message.map(Some).ok_or_else(garbled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies() -> (Vec<Done>, Vec<u8>) {
        let done =
            |outcome, reusable| Done { outcome, duration: Duration::from_micros(7), reusable };
        let all = vec![
            done(Outcome::Passed, true),
            done(Outcome::unable("é\n"), false),
            done(Outcome::Passed, false),
        ];
        let mut bytes = Vec::new();
        all.iter().for_each(|done| Reply::Done(done.clone()).send(&mut bytes).unwrap());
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
        assert!(Inbox(bytes).take::<Reply>().is_err());
    }
}
