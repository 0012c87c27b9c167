//! The proxy: a worker for a test binary that is not on hwtest. It speaks our protocol and starts
//! that binary, so the supervisor does not have to know any other harness.

mod batch;
mod process;
mod progress;
mod sections;
mod transcript;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::process::Process;
use self::transcript::{NO_TEST, Transcript};
use hwtest_engine::model::Foreign;
use hwtest_engine::supervise::Breach;
use hwtest_runtime::json;
use hwtest_runtime::program::Build;
use hwtest_runtime::protocol::{
    Body, Briefing, Call, Done, End, Reply, Report, Request, SkipCall, Ticket, VERSION,
};
use hwtest_runtime::sys::{self, Orphans};
use hwtest_runtime::worker::{self, Link};

/// The environment variable that makes this program a proxy. Its value names the pipes to the
/// supervisor.
pub(crate) const VARIABLE: &str = "HWTEST_PROXY";

/// What a proxy is to run, and how. The supervisor sends this as JSON in its first request.
#[derive(Serialize, Deserialize)]
pub(super) struct ProxyAssignment {
    pub(super) kind: Foreign,
    /// The command that starts the tests, including cargo's runner.
    pub(super) words: Vec<String>,
    /// The test binary, or `None` for doctests.
    pub(super) program: Option<PathBuf>,
    /// Whether the arguments go into a file, since they are too long for a command line.
    pub(super) needs_argfile: bool,
    /// The user's name filters, for a target that runs as a single job.
    pub(super) filters: Vec<String>,
    pub(super) runs_ignored: bool,
    /// Whether `--show-output` was given.
    pub(super) shows_output: bool,
    /// Whether output is shown as it is printed, as with `--nocapture`.
    pub(super) is_live: bool,
    pub(super) absence: Option<Absence>,
}

/// Why an archive has no program for a job.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Absence {
    /// The job has no tests, so nothing is lost.
    Empty,
    /// The job's tests cannot be archived, for the given reason.
    LeftBehind(String),
}

impl From<&Absence> for Body {
    fn from(absence: &Absence) -> Self {
        match absence {
            Absence::Empty => End::Ignored(Some(NO_TEST.into())).into(),
            Absence::LeftBehind(why) => {
                let skip = SkipCall {
                    reason: Some(why.clone()),
                    by_own_thread: true,
                    is_after_body: false,
                };
                Self { skip: Some(skip), ..End::Skipped.into() }
            }
        }
    }
}

struct Proxy<'a> {
    assignment: ProxyAssignment,
    build: Build,
    briefing: Briefing,
    /// The directory for the current call's temporary files. The supervisor removes it.
    scratch: Option<PathBuf>,
    link: &'a Link,
    orphans: &'a mut Orphans,
}

/// The main function of a proxy. Returns `None` if this process was not started as a proxy.
pub(crate) fn main() -> Option<io::Result<()>> {
    worker::main(VARIABLE, |link, orphans| {
        let Some(Request::Proxy(assignment)) = link.receive() else { return };
        let assignment: ProxyAssignment =
            json::parse(&assignment).expect("this same program has written it");
        Proxy {
            build: assignment.build(),
            assignment,
            briefing: Briefing::default(),
            scratch: None,
            link: &link,
            orphans,
        }
        .serve();
    })
}

impl ProxyAssignment {
    fn build(&self) -> Build {
        self.program.as_ref().and_then(|program| Build::of(program).ok()).unwrap_or_default()
    }

    /// Returns the arguments that make the other harness run the job `name`.
    fn arguments<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let own = match self.kind {
            // Ask for two threads: libtest then prints a test's name together with its result, and
            // not before the test's output.
            Foreign::Libtest { .. } => {
                vec!["--exact", "--nocapture", "--test-threads=2", "--color=never", "--", name]
            }
            Foreign::Listing => vec!["--exact", "--nocapture", "--", name],
            Foreign::Opaque | Foreign::Doctests => {
                self.filters.iter().map(String::as_str).collect()
            }
        };
        let ignored =
            (self.runs_ignored && own.first() != Some(&"--ignored")).then_some("--include-ignored");
        let arguments = ignored.into_iter().chain(own);
        match self.kind {
            Foreign::Doctests => arguments.flat_map(|word| ["--test-args", word]).collect(),
            _ => arguments.collect(),
        }
    }
}

/// Writes to standard output. Errors are ignored: they mean that the supervisor has gone, and this
/// process is about to end.
fn show(bytes: &[u8]) {
    let _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
}

impl Proxy<'_> {
    fn serve(mut self) {
        self.link.send(&Reply::Ready { version: VERSION.into(), build: self.build });
        while let Some(request) = self.link.receive() {
            match request {
                Request::Expect(planned) if planned != self.build => return,
                Request::Expect(_) => {}
                Request::Brief(briefing) => self.briefing = briefing,
                Request::Run(Call { ticket, name, base_length, .. }) => {
                    self.scratch = self.briefing.directories(&name, ticket).map(|it| it.scratch);
                    if let Some(absence) = &self.assignment.absence {
                        self.report(ticket, Report::Began);
                        self.finish(ticket, absence, Duration::ZERO);
                        continue;
                    }
                    let (end, duration) = self.run_alone(ticket, &name[..base_length], None, show);
                    self.finish(ticket, end, duration);
                }
                Request::Batch(batch) => self.run_batch(batch),
                Request::Probe(question) => {
                    self.link.send(&Reply::Probed(hwtest_runtime::facts::answer(&question)))
                }
                Request::Exit => return self.link.close(),
                other => unreachable!("nothing in its manifest leads to {other:?}"),
            }
        }
    }

    fn report(&self, ticket: Ticket, report: Report) {
        self.link.send(&Reply::Test(ticket, report));
    }

    fn finish(&self, ticket: Ticket, end: impl Into<Body>, duration: Duration) {
        let done = Done {
            body: end.into(),
            duration,
            has_files: self.assignment.needs_argfile,
            change: None,
            goes_on: false,
        };
        self.link.finish(ticket, Report::Done(done));
    }

    /// Starts the other harness with `arguments`. Fails if its binary has been rebuilt meanwhile.
    fn start(&self, arguments: &[&str]) -> io::Result<Process> {
        if self.assignment.build() != self.build {
            return Err(io::Error::other(Breach::OtherBuild));
        }
        let own = self.assignment.words.iter().map(String::as_str);
        let words = Vec::from_iter(
            self.briefing
                .child_wrapper
                .iter()
                .map(|it| &**it)
                .chain(own)
                .chain(arguments.iter().copied()),
        );
        match self.scratch.as_ref().filter(|_| self.assignment.needs_argfile) {
            None => Process::start(&words),
            Some(scratch) => {
                let file = scratch.join("arguments");
                sys::create_private_directory(scratch)
                    .and_then(|()| fs::write(&file, words[1..].join("\n")))?;
                Process::start(&[words[0], &format!("@{}", file.display())])
            }
        }
    }

    /// Runs one test in a process of its own, and passes its output to `take`.
    fn run_alone(
        &mut self,
        ticket: Ticket,
        name: &str,
        limit: Option<Duration>,
        mut take: impl FnMut(&[u8]),
    ) -> (End, Duration) {
        self.report(ticket, Report::Began);
        let (start, mut transcript) = (Instant::now(), Transcript::new(self.assignment.kind, name));
        let mut read = |line: &[u8]| {
            let (shown, subtest) = transcript.read(line);
            take(shown);
            subtest
                .into_iter()
                .for_each(|(name, end)| self.report(ticket, Report::Subtest(name, end.into())));
        };
        let mut passed_limit = None;
        let status = self.start(&self.assignment.arguments(name)).and_then(|mut process| {
            loop {
                if let Some(status) = process.poll(&mut read)? {
                    return Ok(status);
                }
                passed_limit =
                    limit.filter(|&limit| start.elapsed() >= limit).inspect(|_| process.kill());
            }
        });
        let duration = start.elapsed();
        self.orphans.sweep();
        let end = match (status, passed_limit) {
            (Err(error), _) => End::Refused(error.to_string()),
            (_, Some(limit)) => End::TimedOut(hwtest_engine::supervise::timed_out(limit)),
            (Ok(status), None) => transcript.end(status),
        };
        (end, duration)
    }
}
