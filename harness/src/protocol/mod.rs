//! The messages between a supervisor and a worker. They have pipes of their own, so nothing that a
//! test prints can be taken for one.
//!
//! A worker only says what happened. What that means is the supervisor's verdict.

mod account;
mod frame;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::account::{
    Account, Body, End, Exit, Payload, Phase, Skip, ThreadOrigin, passes_a_panic_on,
};
pub(crate) use self::frame::{Garbled, Inbox, Message};
use crate::environment::Changes;
use crate::machine::{Answer, Question};
use crate::model::{
    Case, Cases, Device, Fact, JobId, Manifest, Panic, Stack, Stage, TestIndex, Text,
};
use crate::options::Scale;
use crate::program::Build;
use crate::text::file_stem;

/// Makes a process a worker, and names the handles that it has inherited. A variable and not an
/// argument, so that a test sees no argument which libtest would not take.
pub(crate) const WORKER_VARIABLE: &str = "HWTEST_WORKER";
/// `cargo hwtest run` speaks only to binaries that have the same. Raise it with any change to a message,
/// or to a type of `model` that one holds. Only the frame of [`Reply::Ready`] must stay as it is.
pub(crate) const VERSION: usize = 2;

/// The first argument of an MPI rank's supervisor. Launchers pass no variables to other nodes.
pub(crate) const RANK_FLAG: &str = "--hwtest-rank";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Comes before any work, once the manifest is known. A worker of another build ends, and runs nothing.
    Expect(Build),
    /// Comes before the first test.
    Brief(Briefing),
    Run(Call),
    /// Sent ahead, since waking the supervisor for each quick test would cost more than the test.
    /// After [`Report::Declined`], or a [`Done`] that does not go on, a worker drops these until
    /// the next `Run`.
    Next(Call),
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

/// Names one attempt at a job, in the call and in every reply about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) job: JobId,
    /// Random, so that it also makes the name of the attempt's directory unique.
    pub(crate) attempt: u64,
}

impl Ticket {
    pub(crate) fn new(job: JobId) -> Self {
        Self { job, attempt: fastrand::u64(..) >> 16 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) ticket: Ticket,
    pub(crate) test: TestIndex,
    pub(crate) name: Text,
    pub(crate) case: Case,
    /// Whether to compare whole lists of parameters with the plan, and not just this case's values.
    pub(crate) check_lists: bool,
    pub(crate) run_on: RunOn,
    /// The directories of the tests that it depends on, named as it spells them.
    pub(crate) inputs: Vec<(String, PathBuf)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// In the order of their names, in which libtest starts them.
    pub(crate) tests: Vec<BatchTest>,
    pub(crate) threads: usize,
    /// A name for libtest's log, or why there is none. The supervisor removes that file, even if the proxy is killed.
    pub(crate) log: Result<PathBuf, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BatchTest {
    pub(crate) ticket: Ticket,
    pub(crate) name: Text,
    /// Only the proxy knows when the test begins, so it keeps this limit.
    pub(crate) limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum RunOn {
    OwnThread,
    MainThread,
    /// This many MPI ranks, and their main threads, as MPI expects.
    Ranks(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The first message.
    Ready {
        version: usize,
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
    Described(Box<Manifest>),
    Cases(Cases),
    Probed(Result<Answer, String>),
    Hooked(Result<Changes, String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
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
    /// For the fact of this name.
    Ask(String),
    Subtest(String, Body),
    /// The body has ended like this, but `Done` may be long in coming or never come: an MPI binding waits for the
    /// other ranks as it unwinds, or libtest holds the output back.
    Ended(Body),
    /// In a batch: it has run for [`SLOW_SECONDS`](crate::model::SLOW_SECONDS).
    Slow,
    /// In a batch, right before `Done`: what the test has printed.
    Output(String),
    /// All that is known of this rank so far.
    Rank(u32, Box<Account>),
    Done(Done),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Done {
    pub(crate) body: Body,
    pub(crate) duration: Duration,
    /// Whether the test may have made its [`Directories`].
    pub(crate) has_files: bool,
    /// Whether the process is as the test found it.
    pub(crate) clean: bool,
    /// The test returned well, and its output has all been read, so a `Next` will be run.
    pub(crate) goes_on: bool,
}

/// What a test's process was set up with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub(crate) devices: Vec<Device>,
    /// From `hwtest.toml` and the run's set-up.
    pub(crate) suite: Changes,
    /// From the test's attributes and its lease.
    pub(crate) test: Changes,
    /// The variables that its lease has changed, as they were before.
    pub(crate) unleased: Changes,
    /// Set in an MPI rank.
    pub(crate) rank: Option<Rank>,
    /// The command that each MPI rank, or each process of another harness, runs under.
    pub(crate) child_wrapper: Vec<Text>,
    /// Absent if there are to be no limits.
    pub(crate) scale: Option<Scale>,
    /// Absent if its name is not UTF-8, which reports could not hold.
    pub(crate) temp_dir: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub(crate) number: u32,
    /// Its number among the ranks of its node.
    pub(crate) local: u32,
}

/// The test makes these when it first needs them, and the supervisor removes them. Both know the
/// names from the ticket, so neither a crash nor a forked child can leak one.
#[derive(Clone, Debug)]
pub(crate) struct Directories {
    pub(crate) test: PathBuf,
    /// For the harness's own use, and never kept.
    pub(crate) scratch: PathBuf,
}

impl Briefing {
    pub(crate) fn directories(&self, name: &str, ticket: Ticket) -> Option<Directories> {
        let parent = PathBuf::from(self.temp_dir.as_ref()?);
        let attempt = ticket.attempt;
        Some(Directories {
            test: parent.join(format!("hwtest-{}-{attempt:012x}", file_stem(name))),
            // Short, since MPI launchers put sockets there.
            scratch: parent.join(format!("hwtest-{attempt:012x}")),
        })
    }
}
