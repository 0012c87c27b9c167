//! The messages between a supervisor and a worker. They have pipes of their own, so nothing that a
//! test prints can be taken for one.
//!
//! A frame is a mark, a kind, a length, a number and a text. That is JSON, except in the messages
//! that every plain test costs: this library runs unoptimised, where JSON would double that cost.

use std::io::{self, Read};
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
    /// Sent ahead: to be run only if the worker goes on after the test before it. Otherwise it is
    /// dropped, with all that follow it up to the next `Run`. See [`GO_ON_WITHIN`].
    Next(Call),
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
    /// The worker said that it would go on, and then found that it was too late.
    Declined,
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
    /// The test was a quick, clean pass whose output has all been read, so a `Next` will be run.
    pub(crate) goes_on: bool,
}

/// Quick tests are sent ahead, since waking the supervisor for each would cost more than the test.
/// They must not be stuck behind a slow one, so the supervisor takes them back when it has waited
/// this long for a result. The worker in turn goes on only if two of its results in a row were
/// written within this time; so both cannot happen, and no test runs twice.
pub(crate) const GO_ON_WITHIN: Duration = Duration::from_millis(10);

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
    /// The kind, a number and a text, if this message has a short form.
    fn short(&self) -> Option<(u8, u64, &str)>;

    fn from_short(kind: u8, number: u64, text: &[u8]) -> Option<Self>;

    fn encode(&self, frames: &mut Vec<u8>) -> io::Result<()> {
        let json;
        let (kind, number, text) = match self.short() {
            Some(short) => short,
            None => {
                json = crate::json::text(self)?;
                (JSON, 0, json.as_str())
            }
        };
        let [a, b, c, d] = (text.len() as u32).to_le_bytes();
        let [e, f, g, h, i, j, k, l] = number.to_le_bytes();
        frames.extend_from_slice(&[MARK[0], MARK[1], kind, a, b, c, d, e, f, g, h, i, j, k, l]);
        frames.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

const MARK: [u8; 2] = [0xf7, b'h'];
const HEADER: usize = 15;

const JSON: u8 = b'j';
const RUN: u8 = b'r';
const NEXT: u8 = b'n';
const PASSED: u8 = b'p';

impl Message for Request {
    fn short(&self) -> Option<(u8, u64, &str)> {
        let (kind, call) = match self {
            Self::Run(call) => (RUN, call),
            Self::Next(call) => (NEXT, call),
            _ => return None,
        };
        match call {
            Call { test, name, case: Case::Only, venue: Venue::OwnThread } => {
                Some((kind, *test as u64, name))
            }
            _ => None,
        }
    }

    fn from_short(kind: u8, test: u64, name: &[u8]) -> Option<Self> {
        let Ok(name) = std::str::from_utf8(name) else { return None };
        let call = Call {
            test: test as usize,
            name: name.to_owned(),
            case: Case::Only,
            venue: Venue::OwnThread,
        };
        match kind {
            RUN => Some(Self::Run(call)),
            NEXT => Some(Self::Next(call)),
            _ => None,
        }
    }
}

impl Message for Reply {
    fn short(&self) -> Option<(u8, u64, &str)> {
        match self {
            Self::Done(Done { outcome: Outcome::Passed, duration, reusable: true, goes_on }) => {
                Some((PASSED, duration.as_nanos() as u64, if *goes_on { "" } else { "stops" }))
            }
            _ => None,
        }
    }

    fn from_short(kind: u8, nanoseconds: u64, stops: &[u8]) -> Option<Self> {
        let (duration, goes_on) = (Duration::from_nanos(nanoseconds), stops.is_empty());
        let done = Done { outcome: Outcome::Passed, duration, reusable: true, goes_on };
        if kind == PASSED { Some(Self::Done(done)) } else { None }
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
        let mut chunk = [0; 4096];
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
        let (kind, length, number, rest) = match self.bytes[self.taken..] {
            [first, second, ..] if first != MARK[0] || second != MARK[1] => return Err(garbled()),
            [_, _, kind, a, b, c, d, e, f, g, h, i, j, k, l, ref rest @ ..] => (
                kind,
                u32::from_le_bytes([a, b, c, d]),
                u64::from_le_bytes([e, f, g, h, i, j, k, l]),
                rest,
            ),
            _ => return Ok(None),
        };
        let Some(text) = rest.get(..length as usize) else { return Ok(None) };
        let message = match kind {
            JSON => str::from_utf8(text).ok().and_then(|text| crate::json::parse(text).ok()),
            _ => M::from_short(kind, number, text),
        };
        self.taken += HEADER + text.len();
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
