//! The raw record of what happened while a process ran a test. The verdict is derived from it
//! later.

use std::process::{ExitCode, ExitStatus};

use serde::{Deserialize, Serialize};

use super::Report;
use crate::model::{JobId, Margin, Panic, Values};
use crate::sys;

/// Everything that one process reported about a test, and how that process ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub phase: Phase,
    /// Whether the body has ended, leaving only `#[around_each]` hooks to finish.
    pub is_after_body: bool,
    pub subtests: Vec<(String, Body)>,
    /// The first few panics in threads that the test started.
    pub thread_panics: Vec<Panic>,
    /// Whether a thread that may be left over from an earlier test panicked or skipped during this
    /// test.
    pub was_disturbed: bool,
    /// Whether the first panic during the test was about a poisoned lock. The test cannot then have
    /// poisoned the lock with a panic of its own.
    pub has_met_poison: bool,
    pub has_asked_for_seed: bool,
    pub values: Option<Box<Values>>,
    pub has_same_values: bool,
    pub margins: Vec<Margin>,
    pub body: Option<Body>,
    pub exit: Option<Exit>,
}

/// How far a test has got. See the [`Report`] variants that lead to each phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Sent,
    Preparing,
    InHook,
    Running,
    /// The body has begun, and is waiting for the answer of a probe.
    Probing,
}

/// Where a thread of a worker comes from, as seen from the running test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ThreadOrigin {
    /// The thread runs the test's body and hooks.
    Own,
    /// The thread started after the test began.
    Started,
    /// The thread started during this earlier job.
    Leftover(JobId),
    /// The worker has run earlier tests, and cannot tell whether one of them started the thread.
    Unknown,
}

impl ThreadOrigin {
    pub fn may_be_leftover(self) -> bool {
        matches!(self, Self::Leftover(_) | Self::Unknown)
    }
}

/// The result of running the body of a test or subtest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub end: End,
    /// The first `skip!`, from any thread.
    pub skip: Option<SkipCall>,
    /// Whether another thread ended the body. Under `panic=abort`, any thread's panic or skip does.
    pub ended_by_other_thread: bool,
    /// The panic that ended the body, or the panic in another thread that caused it.
    pub panic: Option<Box<Panic>>,
}

/// How the body of a test or subtest ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Returned,
    /// The body returned an error. A trial or an agreement supplies a message; other tests print
    /// theirs.
    Erred(Option<String>),
    Panicked(Payload),
    /// A `skip!` unwound the whole body, either directly or by way of joining a thread that
    /// skipped.
    Skipped,
    /// An `#[around_each]` hook panicked after the body. Holds the note for the failure.
    HookPanicked(String),
    /// The body could not be run, for this reason.
    Refused(String),
    /// Another harness ignored the test, or found nothing to run.
    Ignored(Option<String>),
    /// Another harness's process ended unexpectedly, in the way described.
    Crashed(String),
    /// Another harness's test exceeded its time limit. Holds the note for the failure.
    TimedOut(String),
    /// MPI ranks ran the body. Holds the launcher's exit status, or `None` if we stopped the
    /// launcher.
    Launched(Option<Exit>),
}

/// The payload of a panic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Text(String),
    /// A payload that is not a string. Holds the `Debug` text of its `TypeId`.
    Other(String),
}

/// A call of `skip!`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkipCall {
    pub reason: Option<String>,
    pub by_own_thread: bool,
    /// Whether a hook skipped after the body had ended, which is too late to change the result.
    pub is_after_body: bool,
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub success: bool,
    /// A phrase that completes "the process ...", such as "exited with code 1".
    pub how: String,
}

impl Phase {
    /// Returns the phase while the test waits for a probe. A phase before `Running` stays as it is,
    /// because a parameter may ask for a fact before the body has begun.
    pub fn while_probing(self) -> Self {
        if self == Self::Running { Self::Probing } else { self }
    }
}

impl Account {
    pub fn has_begun(&self) -> bool {
        self.phase >= Phase::Running
    }

    /// Updates the account with a report. Reports that are not about the test's progress in this
    /// process are ignored.
    pub fn note(&mut self, report: Report) {
        match report {
            Report::Preparing => self.phase = Phase::Preparing,
            Report::InHook => self.phase = Phase::InHook,
            Report::Began => self.phase = Phase::Running,
            Report::AfterBody => self.is_after_body = true,
            Report::ThreadPanicked(panic) => self.thread_panics.push(panic),
            Report::Disturbed => self.was_disturbed = true,
            Report::MetPoison => self.has_met_poison = true,
            Report::Seeded => self.has_asked_for_seed = true,
            Report::Values(values) => self.values = Some(values),
            Report::SameValues => self.has_same_values = true,
            Report::Margins(margins) => self.margins = margins,
            Report::Subtest(name, body) => self.subtests.push((name, body)),
            Report::Ended(body) => self.body = Some(body),
            Report::Done(done) => self.body = Some(done.body),
            Report::Passed(_) => self.note(report.in_full()),
            Report::Declined
            | Report::Starved(_)
            | Report::Ask(_)
            | Report::Slow
            | Report::Output(_)
            | Report::Rank(..) => {}
        }
    }
}

impl Body {
    /// Returns whether the body succeeded without any thread calling `skip!`.
    pub fn is_success(&self) -> bool {
        matches!(self, Self { end: End::Returned, skip: None, .. })
    }
}

/// Returns whether a panic only propagates another thread's panic. Recognizes the messages of an
/// unwrapped `join`, of `thread::scope` and of tokio's `JoinError`.
pub fn propagates_panic(message: &str) -> bool {
    ["Any { .. }", "a scoped thread panicked", "JoinError::Panic("]
        .iter()
        .any(|it| message.contains(it))
}

/// Returns whether a panic is about a `PoisonError`, or a poisoned `LazyLock` or `Once`. The
/// message is the only way to tell.
pub fn is_about_poison(message: &str) -> bool {
    ["PoisonError", "Poisoned(..)", "poisoned lock: another task", "has previously been poisoned"]
        .iter()
        .any(|it| message.contains(it))
}

impl From<End> for Body {
    fn from(end: End) -> Self {
        Self { end, skip: None, ended_by_other_thread: false, panic: None }
    }
}

impl From<ExitCode> for End {
    fn from(code: ExitCode) -> Self {
        if code == ExitCode::SUCCESS { Self::Returned } else { Self::Erred(None) }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { success: status.success(), how: sys::describe(status) }
    }
}
