//! The messages between a supervisor and a worker. They have pipes of their own, so nothing that a
//! test prints can be taken for one.

mod frame;

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::frame::{Inbox, Message};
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
    pub(crate) name: Cow<'static, str>,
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
    /// The system has no room for a thread, so the request has not been started.
    Starved(String),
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
