//! What happened in a process that was given a test, with no judgement in it.

use std::process::{ExitCode, ExitStatus};

use serde::{Deserialize, Serialize};

use super::Report;
use crate::model::{JobId, Margin, Panic, Values};
use crate::sys;

/// All that one process has said of a test, and how that process ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub phase: Phase,
    /// The body has ended, and an `#[around_each]` function runs on.
    pub is_after_body: bool,
    pub subtests: Vec<(String, Body)>,
    /// The first few panics in the threads that the test has started.
    pub thread_panics: Vec<Panic>,
    /// A thread that an earlier test may have left has panicked or skipped meanwhile.
    pub was_disturbed: bool,
    /// The first panic in its process since it began was about a poisoned lock, so that no panic of its own can have poisoned that.
    pub has_met_poison: bool,
    pub has_asked_for_seed: bool,
    pub values: Option<Box<Values>>,
    pub has_same_values: bool,
    pub margins: Vec<Margin>,
    pub body: Option<Body>,
    pub exit: Option<Exit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Sent,
    Preparing,
    InHook,
    Running,
    /// The body has begun, and waits for a probe.
    Probing,
}

/// Where a thread of a worker comes from, as seen from the running test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ThreadOrigin {
    /// It runs the test's body and hooks.
    Own,
    /// It has started since the test did.
    Started,
    /// It started during this earlier job.
    Leftover(JobId),
    /// The worker has run earlier tests, and cannot tell whether one of them left it.
    Unknown,
}

impl ThreadOrigin {
    pub fn may_be_leftover(self) -> bool {
        matches!(self, Self::Leftover(_) | Self::Unknown)
    }
}

/// How the body of a test or subtest went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub end: End,
    /// The first `skip!`, from any thread.
    pub skip: Option<Skip>,
    /// Under `panic=abort`, any thread's panic or skip ends the body.
    pub ended_by_other_thread: bool,
    /// The one that it ended with, or that another thread began that with.
    pub panic: Option<Box<Panic>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Returned,
    /// It returned an error, which only a trial puts in words here.
    Erred(Option<String>),
    Panicked(Payload),
    /// A `skip!` unwound all of it: its own, or one that joining a thread passed on.
    Skipped,
    /// An `#[around_each]` function panicked after it, with this note.
    HookPanicked(String),
    /// It could not be run.
    Refused(String),
    /// Another harness passed over it, or found nothing to run.
    Ignored(Option<String>),
    /// Another harness's process ended in this way, which it should not have.
    Crashed(String),
    /// Another harness's test has passed its time limit, as this note says.
    TimedOut(String),
    /// Ranks ran it. Their launcher ended like this, unless we ended it.
    Launched(Option<Exit>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Text(String),
    /// Holds the `TypeId`, as it is shown.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skip {
    pub reason: Option<String>,
    pub by_own_thread: bool,
    /// It came from a hook, and too late to change how the body went.
    pub is_after_body: bool,
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub success: bool,
    /// The rest of a sentence: "exited with code 1".
    pub how: String,
}

impl Phase {
    /// A parameter may ask for a fact too, and then the body has still not begun.
    pub fn while_probing(self) -> Self {
        if self == Self::Running { Self::Probing } else { self }
    }
}

impl Account {
    pub fn has_begun(&self) -> bool {
        self.phase >= Phase::Running
    }

    /// Takes in a report, if it is about the course of the test in this process.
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
    /// It returned success, and nothing asked for a skip.
    pub fn is_success(&self) -> bool {
        matches!(self, Self { end: End::Returned, skip: None, .. })
    }
}

/// Whether a panic's message is what `unwrap` on a `join`, a scope or tokio says of another thread's panic.
pub fn passes_a_panic_on(message: &str) -> bool {
    ["Any { .. }", "a scoped thread panicked", "JoinError::Panic("]
        .iter()
        .any(|it| message.contains(it))
}

/// Whether a message has the words of a `PoisonError`, or of a `LazyLock` or `Once` that is poisoned. Nothing else tells.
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
