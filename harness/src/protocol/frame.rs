//! Messages as bytes. A frame is a mark, a kind, two lengths, some numbers and a text.
//!
//! The text is the message as JSON, except in the messages that every test or worker costs: this
//! library runs unoptimised, where JSON would double that cost.

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Call, Done, End, Reply, Report, Request, RunOn, Ticket};
use crate::json;
use crate::model::{Case, Combination, JobId, TestIndex};
use crate::program::Build;

const MARK: [u8; 2] = [0xf7, b'h'];

const JSON: u8 = b'j';
const RUN: u8 = b'r';
const NEXT: u8 = b'n';
const EXPECT: u8 = b'e';
const EXIT: u8 = b'x';
const READY: u8 = b'y';
const PREPARING: u8 = b'p';
const BEGAN: u8 = b'b';
const RETURNED: u8 = b'd';

type Word = [u8; 8];

pub(crate) trait Message: Serialize + DeserializeOwned {
    /// Writes the message without JSON, if it has such a form.
    fn encode_short(&self, frames: &mut Vec<u8>) -> Option<()>;

    fn from_short(kind: u8, numbers: &[Word], text: &str) -> Option<Self>;

    fn encode(&self, frames: &mut Vec<u8>) {
        if self.encode_short(frames).is_none() {
            let text = json::text(self).expect("a message holds only text, numbers and lists");
            write(frames, JSON, &[], &text);
        }
    }
}

fn write(frames: &mut Vec<u8>, kind: u8, numbers: &[Word], text: &str) -> Option<()> {
    let count = u8::try_from(numbers.len()).ok()?;
    let [a, b, c, d] = u32::try_from(text.len()).ok()?.to_le_bytes();
    frames.extend_from_slice(&[MARK[0], MARK[1], kind, count, a, b, c, d]);
    frames.extend_from_slice(numbers.as_flattened());
    if !text.is_empty() {
        frames.extend_from_slice(text.as_bytes());
    }
    Some(())
}

fn word(number: usize) -> Word {
    (number as u64).to_le_bytes()
}

fn number(word: Word) -> usize {
    u64::from_le_bytes(word) as usize
}

fn ticket(job: Word, attempt: Word) -> Ticket {
    Ticket { job: JobId(number(job)), attempt: u64::from_le_bytes(attempt) }
}

impl Message for Request {
    fn encode_short(&self, frames: &mut Vec<u8>) -> Option<()> {
        let (kind, call) = match self {
            Self::Run(call @ Call { run_on: RunOn::OwnThread, .. }) => (RUN, call),
            Self::Next(call @ Call { run_on: RunOn::OwnThread, .. }) => (NEXT, call),
            Self::Expect(build) => return write(frames, EXPECT, &[build.0.to_le_bytes()], ""),
            Self::Exit => return write(frames, EXIT, &[], ""),
            _ => return None,
        };
        if !call.inputs.is_empty() {
            return None;
        }
        let Ticket { job, attempt } = call.ticket;
        let start = [word(job.0), attempt.to_le_bytes(), word(call.test.0)];
        match &call.case {
            Case::Only => write(frames, kind, &start, &call.name),
            Case::Params(Combination { positions, picked, lists }) => {
                let checks =
                    [word(call.check_lists as usize), picked.to_le_bytes(), lists.to_le_bytes()];
                let mut numbers = [start, checks].concat();
                numbers.extend(positions.iter().copied().map(word));
                write(frames, kind, &numbers, &call.name)
            }
            Case::Trial(_) => None,
        }
    }

    fn from_short(kind: u8, numbers: &[Word], text: &str) -> Option<Self> {
        let [job, attempt, test, ref rest @ ..] = *numbers else {
            return match (kind, numbers) {
                (EXIT, _) => Some(Self::Exit),
                (EXPECT, &[build]) => Some(Self::Expect(Build(u64::from_le_bytes(build)))),
                _ => None,
            };
        };
        let (case, check_lists) = match *rest {
            [] => (Case::Only, false),
            [check_lists, picked, lists, ref positions @ ..] => {
                let combination = Combination {
                    positions: positions.iter().copied().map(number).collect(),
                    picked: u64::from_le_bytes(picked),
                    lists: u64::from_le_bytes(lists),
                };
                (Case::Params(combination), number(check_lists) == 1)
            }
            _ => return None,
        };
        let call = Call {
            ticket: ticket(job, attempt),
            test: TestIndex(number(test)),
            name: text.to_owned().into(),
            case,
            check_lists,
            run_on: RunOn::OwnThread,
            inputs: Vec::new(),
        };
        match kind {
            RUN => Some(Self::Run(call)),
            NEXT => Some(Self::Next(call)),
            _ => None,
        }
    }
}

impl Message for Reply {
    fn encode_short(&self, frames: &mut Vec<u8>) -> Option<()> {
        let (ticket, report) = match self {
            Self::Test(ticket, report) => (ticket, report),
            Self::Ready { version, build } => {
                return write(frames, READY, &[word(*version), build.0.to_le_bytes()], "");
            }
            _ => return None,
        };
        let (job, attempt) = (word(ticket.job.0), ticket.attempt.to_le_bytes());
        match report {
            Report::Preparing => write(frames, PREPARING, &[job, attempt], ""),
            Report::Began => write(frames, BEGAN, &[job, attempt], ""),
            Report::Done(done) if done.body.is_success() => {
                let nanoseconds = (done.duration.as_nanos() as u64).to_le_bytes();
                let flags =
                    [done.has_files as u8, done.clean as u8, done.goes_on as u8, 0, 0, 0, 0, 0];
                write(frames, RETURNED, &[job, attempt, nanoseconds, flags], "")
            }
            _ => None,
        }
    }

    fn from_short(kind: u8, numbers: &[Word], _: &str) -> Option<Self> {
        Some(match (kind, numbers) {
            (READY, &[version, build]) => {
                Self::Ready { version: number(version), build: Build(u64::from_le_bytes(build)) }
            }
            (PREPARING, &[job, attempt]) => Self::Test(ticket(job, attempt), Report::Preparing),
            (BEGAN, &[job, attempt]) => Self::Test(ticket(job, attempt), Report::Began),
            (RETURNED, &[job, attempt, nanoseconds, [has_files, clean, goes_on, ..]]) => {
                let done = Done {
                    body: End::Returned.into(),
                    duration: Duration::from_nanos(u64::from_le_bytes(nanoseconds)),
                    has_files: has_files == 1,
                    clean: clean == 1,
                    goes_on: goes_on == 1,
                };
                Self::Test(ticket(job, attempt), Report::Done(done))
            }
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("something else wrote to the harness's pipe")]
pub(crate) struct Garbled;

/// Bytes that have been read and are not yet messages.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// Reads once. Gives `false` at the end of the pipe.
    pub(crate) fn fill(
        &mut self,
        mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        let mut chunk = [0; 16 << 10];
        loop {
            match read(&mut chunk) {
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
    pub(crate) fn take<M: Message>(&mut self) -> Result<Option<M>, Garbled> {
        let (kind, numbers_end, text_length, rest) = match self.bytes[self.taken..] {
            [first, second, ..] if first != MARK[0] || second != MARK[1] => return Err(Garbled),
            [_, _, kind, count, a, b, c, d, ref rest @ ..] => (
                kind,
                count as usize * size_of::<Word>(),
                u32::from_le_bytes([a, b, c, d]) as usize,
                rest,
            ),
            _ => return Ok(None),
        };
        if rest.len() < numbers_end.saturating_add(text_length) {
            return Ok(None);
        }
        self.taken += size_of::<Word>() + numbers_end + text_length;
        let (numbers, rest) = rest.split_at(numbers_end);
        let message = match str::from_utf8(&rest[..text_length]) {
            Ok(text) if kind == JSON => json::parse(text).ok(),
            Ok(text) => M::from_short(kind, numbers.as_chunks().0, text),
            Err(_) => None,
        };
        if message.is_some() { Ok(message) } else { Err(Garbled) }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;
    use std::io::Read;

    use super::*;
    use crate::model::TrialName;

    const TICKET: Ticket = Ticket { job: JobId(7), attempt: u64::MAX };

    fn check_round_trip<M: Message + Debug>(sent: &[M]) {
        let mut bytes = Vec::new();
        sent.iter().for_each(|message| message.encode(&mut bytes));
        for size in 1..bytes.len() {
            let (mut inbox, mut received) = (Inbox::default(), Vec::<M>::new());
            for mut chunk in bytes.chunks(size) {
                assert!(inbox.fill(|buffer| chunk.read(buffer)).unwrap());
                received.extend(std::iter::from_fn(|| inbox.take().unwrap()));
            }
            assert_eq!(format!("{received:?}"), format!("{sent:?}"));
        }
    }

    #[test]
    fn replies_arrive_whole_however_the_bytes_are_split() {
        let done = |end: End, clean: bool| {
            let duration = Duration::from_micros(7);
            Report::Done(Done {
                body: end.into(),
                duration,
                has_files: !clean,
                clean,
                goes_on: false,
            })
        };
        let reports = [
            Report::Preparing,
            Report::Began,
            done(End::Returned, true),
            done(End::Refused("é\n".into()), false),
            done(End::Returned, false),
        ];
        check_round_trip(&reports.map(|report| Reply::Test(TICKET, report)));
    }

    #[test]
    fn requests_arrive_whole_however_the_bytes_are_split() {
        let call = |case, check_lists| {
            let (test, name) = (TestIndex(3), "a::é".into());
            Call {
                ticket: TICKET,
                test,
                name,
                case,
                check_lists,
                run_on: RunOn::OwnThread,
                inputs: Vec::new(),
            }
        };
        let params =
            |count| Case::Params(Combination { positions: vec![9; count], picked: 1, lists: 2 });
        check_round_trip(&[
            Request::Run(call(Case::Only, false)),
            Request::Next(call(params(2), true)),
            Request::Next(call(params(300), false)),
            Request::Run(call(Case::Trial(TrialName { name: "t".into(), ignored: true }), false)),
            Request::Recall,
            Request::Expect(Build(u64::MAX)),
            Request::Exit,
        ]);
    }

    #[test]
    fn stray_bytes_are_an_error_and_never_a_result() {
        let mut bytes = b"hello".to_vec();
        Reply::Test(TICKET, Report::Began).encode(&mut bytes);
        assert!(Inbox { bytes, taken: 0 }.take::<Reply>().is_err());
    }
}
