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
    Account, Body, End, Exit, Payload, Phase, SkipCall, ThreadOrigin, is_about_poison,
    propagates_panic,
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

/// The environment variable that makes a process a worker, and lists its inherited pipe handles. It
/// is not an argument, so that tests see no argument that libtest would reject.
pub const WORKER_VARIABLE: &str = "HWTEST_WORKER";
/// The protocol version, which must be equal in `cargo-hwtest` and a test binary. Raise the number
/// after the `+` with any change to a message; a test checks that. The start of [`Reply::Ready`]
/// must never change, since it carries the version.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+8");

/// The first argument of the process that supervises one MPI rank. It is not an environment
/// variable, because launchers do not pass those to other nodes.
pub const RANK_FLAG: &str = "--hwtest-rank";

/// A message from the supervisor to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Queues a test behind the running one, since waking the supervisor for each quick test would
    /// cost more than the test. After [`Report::Declined`], or a [`Done`] without `goes_on`, the
    /// worker drops `Next` requests until it gets a `Run`.
    Next(Call),
    /// Names the build that the manifest came from, before any work. A worker of another build
    /// exits without running anything.
    Expect(Build),
    /// Sets up the [`host`]'s main thread as a worker. Precedes each `Brief` to that worker.
    Enter(host::Entry),
    /// Describes the worker's devices and environment. Precedes the first test.
    Brief(Briefing),
    /// Runs a test.
    Run(Call),
    /// Tells the proxy of another harness which binary it stands for, as JSON. It is the proxy's
    /// first request.
    Proxy(String),
    /// Gives the proxy of a libtest binary the tests to run in one process. Their reports come in
    /// any order.
    Batch(Batch),
    /// Takes back the `Next` requests that the worker has not started.
    Recall,
    /// Answers [`Report::Ask`].
    Tell(Ticket, Result<Option<Fact>, String>),
    /// Asks for the stack traces of all threads, after a timeout.
    Stacks,
    /// Asks for the binary's manifest.
    Describe,
    /// Asks for a test's parameter values or trials.
    Cases(TestIndex),
    Probe(Question),
    /// Runs the set-up or teardown function at this index in the manifest.
    Hook(Stage, usize),
    Exit,
}

/// Decodes only the start of a [`Request::Next`], which needs no allocation. For this to work,
/// `Next` must stay the first variant of [`Request`], and `ticket` the first field of [`Call`].
#[derive(Deserialize)]
pub(crate) enum Ahead {
    Next(Ticket),
}

/// Identifies one attempt at a job. The call and every reply about the attempt carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: JobId,
    /// A serial number over all attempts that the supervisor's process has started.
    pub attempt: u32,
}

impl Ticket {
    pub fn new(job: JobId) -> Self {
        static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
        Self { job, attempt: ATTEMPTS.fetch_add(1, Ordering::Relaxed) }
    }
}

/// Everything that a worker needs to run one attempt at an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub ticket: Ticket,
    pub test: TestIndex,
    pub name: Text,
    /// The length of the name's prefix that is the test's own name, as another harness knows it.
    pub base_length: usize,
    /// The length of the name's prefix from which the seed is derived.
    pub case_length: usize,
    pub case: Case,
    /// Whether to compare whole lists of parameters with the plan, and not just this case's values.
    pub check_lists: bool,
    pub run_on: RunOn,
    /// The directory of each test that this test depends on, keyed by the path in `#[depends_on]`.
    pub inputs: Vec<(String, PathBuf)>,
    pub run_seed: u64,
    pub tolerance_scale: f64,
    /// For an agreement, the instances to compare. For an `#[agree]` instance under `--repeat`, the
    /// instance's own earlier result.
    pub siblings: Vec<Sibling>,
}

/// Tests that a proxy runs together in one process of a libtest binary.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// The tests, sorted by name, which is the order in which libtest starts them.
    pub tests: Vec<BatchTest>,
    pub threads: usize,
    /// The path for libtest's log file, or why there is none. The supervisor removes the file, even
    /// if the proxy is killed.
    pub log: Result<PathBuf, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchTest {
    pub ticket: Ticket,
    pub name: Text,
    /// The test's time limit. The proxy enforces it, since only the proxy sees the test begin.
    pub limit: Option<Duration>,
}

/// Where a test's body runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunOn {
    OwnThread,
    MainThread,
    /// On the main threads of this many MPI ranks, as MPI expects.
    Ranks(u32),
}

/// A message from a worker to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The first message.
    Ready {
        version: Text,
        build: Build,
    },
    /// Sent instead of `Ready` if the system lacks the resources to start the worker's threads.
    Starved(String),
    Test(Ticket, Report),
    /// Stack traces: the answer to [`Request::Stacks`], or the unrequested trace of a crashed
    /// thread.
    Stacks(Vec<Stack>),
    /// A thread of this origin is ending the process, by crashing or by calling `exit`.
    Dying(ThreadOrigin),
    /// A failure of a batch's process that cannot be attributed to one test.
    Problem(String),
    Described(Box<Manifest<Target>>),
    Cases(Cases),
    Probed(Result<Answer, String>),
    Hooked(Result<Changes, String>),
}

/// An event in one attempt at a test.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// This call, and those that were sent after it, will not be run.
    Declined,
    /// Like `Declined`, because the system lacks the resources to start the test's thread.
    Starved(String),
    /// The worker is creating the test's parameter values or trials, or starting its ranks.
    Preparing,
    /// An `#[around_each]` function runs, and has not called the test yet.
    InHook,
    /// The body is about to run.
    Began,
    /// The body has ended, and its `#[around_each]` hooks are still running.
    AfterBody,
    /// A thread that the test started has panicked.
    ThreadPanicked(Panic),
    /// A thread that may be left over from an earlier test has panicked or skipped.
    Disturbed,
    /// The test's first panic is about a poisoned lock.
    MetPoison,
    /// The test asks for the fact of this name, and waits for [`Request::Tell`].
    Ask(String),
    /// The test has asked for its seed.
    Seeded,
    /// The body of an `#[agree]` test returned these values.
    Values(Box<Values>),
    /// Under `--repeat`, the body returned values that agree with those of its first run.
    SameValues,
    /// The margin of each `assert_close!` that the test reached.
    Margins(Vec<Margin>),
    Subtest(String, Body),
    /// The body has ended, but `Done` may come late or never: an MPI binding waits for the other
    /// ranks while it unwinds, or libtest holds the output back.
    Ended(Body),
    /// A test in a batch has run for so long that the user should be told.
    Slow,
    /// The output of a test in a batch. Sent right before `Done`.
    Output(String),
    /// All that is known of this rank so far.
    Rank(u32, Box<Account>),
    Done(Done),
    /// A compact `Done` for a pass with `goes_on` and no files. Holds the duration in nanoseconds.
    /// Nearly every test sends this, and in an unoptimized build each field of a message costs as
    /// much as a system call.
    Passed(u64),
}

impl Report {
    /// Replaces a plain pass with [`Report::Passed`]. Other reports stay as they are.
    pub(crate) fn shortened(self) -> Self {
        match self {
            Self::Done(Done { goes_on: true, has_files: false, duration, .. }) => {
                Self::Passed(duration.as_nanos() as u64)
            }
            report => report,
        }
    }

    /// Expands [`Report::Passed`] into the `Done` that it abbreviates. Other reports stay as they
    /// are.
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

/// The final report on an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub body: Body,
    pub duration: Duration,
    /// Whether the test may have made its [`Directories`].
    pub has_files: bool,
    /// Process state that the test left changed, if any.
    pub change: Option<Change>,
    /// Whether the worker continues with the queued `Next` requests. It does if the test passed,
    /// changed no process state, and has no unread output.
    pub goes_on: bool,
}

/// The devices, environment and settings that a worker was given for its tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    pub devices: Vec<Device>,
    /// The environment changes from `hwtest.toml` and the run's set-up functions.
    pub suite: Changes,
    /// The environment changes from the test's attributes and its device lease.
    pub test: Changes,
    /// The changes that restore the variables which the lease overrode.
    pub unleased: Changes,
    /// Set in an MPI rank.
    pub rank: Option<Rank>,
    /// The command that each MPI rank, or each process of another harness, runs under.
    pub child_wrapper: Vec<Text>,
    /// The factor for time limits, or `None` if time limits are off.
    pub scale: Option<Scale>,
    /// The parent of the tests' directories. `None` if its path is not UTF-8, which reports
    /// require.
    pub temp_dir: Option<String>,
    /// A random number that keeps the names of the tests' directories distinct between runs.
    pub salt: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub number: u32,
    /// The rank's number among the ranks on the same node.
    pub local: u32,
}

/// The temporary directories of one attempt. The test creates them on first use, and the supervisor
/// removes them. Both derive the names from the ticket, so neither a crash nor a forked child can
/// leak a directory.
#[derive(Clone, Debug)]
pub struct Directories {
    pub test: PathBuf,
    /// A directory for the harness's own files. It is never kept.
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
