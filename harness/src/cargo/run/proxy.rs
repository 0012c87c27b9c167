//! A worker for a binary that is not on hwtest. It speaks our protocol, and starts that binary for
//! each test, so the supervisor needs to know of no other harness.

use std::io::{self, ErrorKind, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::transcript::Transcript;
use crate::json;
use crate::model::{Foreign, Text};
use crate::protocol::{Call, Done, End, Reply, Report, Request, VERSION};
use crate::sys::{self, Grouping, Orphans, Tree};
use crate::worker::{self, Link};

/// Holds the [`Assignment`].
pub(in crate::cargo) const VARIABLE: &str = "HWTEST_PROXY";

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub(super) kind: Foreign,
    /// The command, with its runner.
    pub(super) words: Vec<String>,
    pub(super) tests: usize,
    /// The user's, for a binary that is one job.
    pub(super) filters: Vec<String>,
    pub(super) runs_ignored: bool,
}

pub(in crate::cargo) fn main(handles: &str, assignment: &str) -> io::Result<()> {
    let assignment: Assignment = json::parse(assignment)?;
    sys::change_environment([(VARIABLE, None::<&str>)]);
    worker::main(handles, |link, orphans| assignment.serve(&link, orphans))
}

impl Assignment {
    fn serve(&self, link: &Link, orphans: &mut Orphans) {
        link.send(&Reply::Ready { version: VERSION, tests: self.tests });
        let mut wrapper = Vec::new();
        while let Some(request) = link.receive() {
            match request {
                Request::Brief(briefing) => wrapper = briefing.child_wrapper,
                Request::Run(call) => self.run(&call, &wrapper, link, orphans),
                Request::Probe(question) => {
                    link.send(&Reply::Probed(question.detect().map_err(|error| error.to_string())))
                }
                Request::Exit => return link.close(),
                other => unreachable!("nothing in its manifest leads to {other:?}"),
            }
        }
    }

    fn run(&self, call: &Call, wrapper: &[Text], link: &Link, orphans: &mut Orphans) {
        let report = |report| link.send(&Reply::Test(call.ticket, report));
        let words = wrapper.iter().map(|word| &**word).chain(self.words.iter().map(String::as_str));
        let words = Vec::from_iter(words.chain(self.arguments(&call.name)));
        let (start, mut transcript) = (Instant::now(), Transcript::new(self.kind, &call.name));
        report(Report::Began);
        let status = watch(&words, |line| {
            let (shown, subtest) = transcript.read(line);
            // If the supervisor has gone, this process is about to end.
            let _ = io::stdout().write_all(shown).and_then(|()| io::stdout().flush());
            subtest.into_iter().for_each(|(name, end)| report(Report::Subtest(name, end.into())));
        });
        let end = status.map_or_else(
            |error| End::Refused(format!("cannot run {}: {error}", words[0])),
            |it| transcript.end(it),
        );
        let duration = start.elapsed();
        orphans.sweep();
        let done =
            Done { body: end.into(), duration, has_files: false, clean: true, goes_on: false };
        link.finish(call.ticket, Report::Done(done));
    }

    fn arguments<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let mut arguments = match self.kind {
            // With more than one thread, libtest prints a test's line in one piece.
            Foreign::Libtest => {
                vec![name, "--exact", "--nocapture", "--test-threads=2", "--color=never"]
            }
            Foreign::Listing => vec![name, "--exact", "--nocapture"],
            Foreign::Opaque | Foreign::Doctests => {
                self.filters.iter().map(String::as_str).collect()
            }
        };
        if self.runs_ignored && !arguments.contains(&"--ignored") {
            arguments.push("--include-ignored");
        }
        match self.kind {
            Foreign::Doctests => {
                arguments.into_iter().flat_map(|word| ["--test-args", word]).collect()
            }
            _ => arguments,
        }
    }
}

/// Runs a command to its end, and passes on each line of its output. It does not wait for the end of
/// that, which a child that was left behind may hold open.
fn watch(words: &[&str], mut take: impl FnMut(&[u8])) -> io::Result<ExitStatus> {
    const LONGEST_LINE: usize = 64 << 10;
    let (reader, writer) = io::pipe()?;
    sys::never_wait(&reader)?;
    let mut process = Tree::spawn(
        Command::new(words[0])
            .args(&words[1..])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer),
        &[],
        Grouping::Ours,
    )?;
    let (mut line, mut buffer, mut pause) =
        (Vec::new(), vec![0; LONGEST_LINE], Duration::from_micros(50));
    loop {
        let status = process.try_wait()?;
        if status.is_some() {
            buffer.resize(sys::unread(&reader), 0);
        }
        let read = match sys::read_now(&reader, &mut buffer) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                None
            }
            count => Some(count?),
        };
        for piece in buffer[..read.unwrap_or(0)].split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || line.len() >= LONGEST_LINE {
                take(&std::mem::take(&mut line));
            }
        }
        match (status, read) {
            (Some(status), _) => {
                take(&line);
                return Ok(status);
            }
            (None, None) => drop(sys::wait(&[Some(&reader)], Duration::from_millis(20))?),
            // The output has ended, so most likely the process is about to.
            (None, Some(0)) => {
                std::thread::sleep(pause);
                pause = Duration::from_millis(20).min(pause * 2);
            }
            (None, Some(_)) => {}
        }
    }
}
