//! The messages between a supervisor and a worker. They have pipes of their own, so nothing that a
//! test prints can be taken for one.
//!
//! A worker only says what happened. What that means is the supervisor's verdict.

mod account;
mod frame;
pub mod host;
pub mod meaning;
mod question;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::account::{
    Account, Body, End, Exit, Payload, Phase, Skip, ThreadOrigin, is_about_poison,
    passes_a_panic_on,
};
pub use self::frame::{Garbled, Inbox, encode, framed};
pub use self::question::{Answer, Provider, Question};
use crate::environment::Changes;
use crate::model::{
    Case, Cases, Device, Fact, JobId, Manifest, Margin, Panic, Scale, Sibling, Stack, Stage,
    Target, TestIndex, Text, Values,
};
use crate::program::Build;
use crate::sys::Change;
use crate::text::file_stem;

/// Makes a process a worker, and names the handles that it has inherited. A variable and not an
/// argument, so that a test sees no argument which libtest would not take.
pub const WORKER_VARIABLE: &str = "HWTEST_WORKER";
/// `cargo-hwtest` speaks only to binaries that have the same. The number after the `+` goes up with any change to a
/// message, which a test notices. Only the start of [`Reply::Ready`] must stay as it is.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+7");

/// The first argument of an MPI rank's supervisor. Launchers pass no variables to other nodes.
pub const RANK_FLAG: &str = "--hwtest-rank";

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Sent ahead, since waking the supervisor for each quick test would cost more than the test.
    /// After [`Report::Declined`], or a [`Done`] that does not go on, a worker drops these until
    /// the next `Run`.
    Next(Call),
    /// Comes before any work, once the manifest is known. A worker of another build ends, and runs nothing.
    Expect(Build),
    /// Comes before each briefing of a worker that is its [`host`]'s main thread.
    Enter(host::Entry),
    /// Comes before the first test.
    Brief(Briefing),
    Run(Call),
    /// For the proxy of another harness, before all else: what it stands for, as JSON.
    Proxy(String),
    /// For the proxy of a libtest binary: tests that share a process. Their reports come in any order.
    Batch(Batch),
    /// Decline what was sent ahead and has not been taken up.
    Recall,
    /// Answers [`Report::Ask`].
    Tell(Ticket, Result<Option<Fact>, String>),
    /// For those of all threads, at a time-out.
    Stacks,
    Describe,
    Cases(TestIndex),
    Probe(Question),
    /// Run the hook at this position of the manifest.
    Hook(Stage, usize),
    Exit,
}

/// Reads the start of a [`Request::Next`], which takes no allocation. So `Next` must stay the first request, and the
/// ticket the first field of a call.
#[derive(Deserialize)]
pub(crate) enum Ahead {
    Next(Ticket),
}

/// Names one attempt at a job, in the call and in every reply about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: JobId,
    /// Counts the attempts of this process.
    pub attempt: u32,
}

impl Ticket {
    pub fn new(job: JobId) -> Self {
        static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
        Self { job, attempt: ATTEMPTS.fetch_add(1, Ordering::Relaxed) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub ticket: Ticket,
    pub test: TestIndex,
    pub name: Text,
    /// How much of the name is the test's own. Another harness knows the test by that part.
    pub base_length: usize,
    /// How much of the name its seed is made from.
    pub case_length: usize,
    pub case: Case,
    /// Whether to compare whole lists of parameters with the plan, and not just this case's values.
    pub check_lists: bool,
    pub run_on: RunOn,
    /// The directories of the tests that it depends on, named as it spells them.
    pub inputs: Vec<(String, PathBuf)>,
    pub run_seed: u64,
    pub tolerance_scale: f64,
    /// For an agreement, the instances to compare. For an instance of `#[agree]` under `--repeat`, itself as it has run before.
    pub siblings: Vec<Sibling>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// In the order of their names, in which libtest starts them.
    pub tests: Vec<BatchTest>,
    pub threads: usize,
    /// A name for libtest's log, or why there is none. The supervisor removes that file, even if the proxy is killed.
    pub log: Result<PathBuf, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchTest {
    pub ticket: Ticket,
    pub name: Text,
    /// Only the proxy knows when the test begins, so it keeps this limit.
    pub limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunOn {
    OwnThread,
    MainThread,
    /// This many MPI ranks, and their main threads, as MPI expects.
    Ranks(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The first message.
    Ready {
        version: Text,
        build: Build,
    },
    /// Instead of `Ready`: the system has no room for the worker's threads.
    Starved(String),
    Test(Ticket, Report),
    /// As asked for, or unasked that of a thread which has crashed.
    Stacks(Vec<Stack>),
    /// This thread is ending the process, by a crash or by calling `exit`.
    Dying(ThreadOrigin),
    /// A fault of a batch's process that is no one test's.
    Problem(String),
    Described(Box<Manifest<Target>>),
    Cases(Cases),
    Probed(Result<Answer, String>),
    Hooked(Result<Changes, String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// This call, and those that were sent after it, will not be run.
    Declined,
    /// The same, because the system has no room for its thread.
    Starved(String),
    /// It makes the test's parameters, or starts its ranks.
    Preparing,
    /// An `#[around_each]` function runs, and has not called the test yet.
    InHook,
    /// The body is about to run.
    Began,
    /// The body has ended, and its hooks go on.
    AfterBody,
    /// In a thread that the test has started.
    ThreadPanicked(Panic),
    /// A thread that an earlier test may have left has panicked or skipped.
    Disturbed,
    /// The test's first panic is about a poisoned lock.
    MetPoison,
    /// For the fact of this name.
    Ask(String),
    /// The test has asked for its seed.
    Seeded,
    /// The body of an `#[agree]` test has returned these.
    Values(Box<Values>),
    /// Under `--repeat`: it has returned values that agree with its first.
    SameValues,
    /// One for each `assert_close!` that the test has reached.
    Margins(Vec<Margin>),
    Subtest(String, Body),
    /// The body has ended like this, but `Done` may be long in coming or never come: an MPI binding waits for the
    /// other ranks as it unwinds, or libtest holds the output back.
    Ended(Body),
    /// In a batch: it has run for so long that the user should be told.
    Slow,
    /// In a batch, right before `Done`: what the test has printed.
    Output(String),
    /// All that is known of this rank so far.
    Rank(u32, Box<Account>),
    Done(Done),
    /// Short for a `Done` that goes on and has no files, with its nanoseconds. Nearly every test sends this, and each field of a
    /// message costs as much as a system call where the code is not optimised.
    Passed(u64),
}

impl Report {
    /// The shortest message that says the same.
    pub(crate) fn shortened(self) -> Self {
        match self {
            Self::Done(Done { goes_on: true, has_files: false, duration, .. }) => {
                Self::Passed(duration.as_nanos() as u64)
            }
            report => report,
        }
    }

    pub fn in_full(self) -> Self {
        match self {
            Self::Passed(nanoseconds) => Self::Done(Done {
                body: End::Returned.into(),
                duration: Duration::from_nanos(nanoseconds),
                has_files: false,
                change: None,
                goes_on: true,
            }),
            report => report,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub body: Body,
    pub duration: Duration,
    /// Whether the test may have made its [`Directories`].
    pub has_files: bool,
    /// Absent if the process is as the test found it.
    pub change: Option<Change>,
    /// The test returned well, and its output has all been read, so a `Next` will be run.
    pub goes_on: bool,
}

/// What a test's process was set up with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    pub devices: Vec<Device>,
    /// From `hwtest.toml` and the run's set-up.
    pub suite: Changes,
    /// From the test's attributes and its lease.
    pub test: Changes,
    /// The variables that its lease has changed, as they were before.
    pub unleased: Changes,
    /// Set in an MPI rank.
    pub rank: Option<Rank>,
    /// The command that each MPI rank, or each process of another harness, runs under.
    pub child_wrapper: Vec<Text>,
    /// Absent if there are to be no limits.
    pub scale: Option<Scale>,
    /// Absent if its name is not UTF-8, which reports could not hold.
    pub temp_dir: Option<String>,
    /// Random, so that the names of its tests' directories differ from those of all other runs.
    pub salt: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub number: u32,
    /// Its number among the ranks of its node.
    pub local: u32,
}

/// The test makes these when it first needs them, and the supervisor removes them. Both know the
/// names from the ticket, so neither a crash nor a forked child can leak one.
#[derive(Clone, Debug)]
pub struct Directories {
    pub test: PathBuf,
    /// For the harness's own use, and never kept.
    pub scratch: PathBuf,
}

impl Briefing {
    pub fn directories(&self, name: &str, ticket: Ticket) -> Option<Directories> {
        let parent = PathBuf::from(self.temp_dir.as_ref()?);
        let attempt = (self.salt >> 16) ^ u64::from(ticket.attempt);
        Some(Directories {
            test: parent.join(format!("hwtest-{}-{attempt:012x}", file_stem(name))),
            // Short, since MPI launchers put sockets there.
            scratch: parent.join(format!("hwtest-{attempt:012x}")),
        })
    }
}
