//! The running test, as any of its threads sees it. A worker runs one test at a time, so this is
//! one global.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use super::Link;
use crate::outcome::{Failure, Outcome, Subtest};
use crate::protocol::{Ask, Briefing, Reply, Told};

static TEST: Mutex<Option<Context>> = Mutex::new(None);
static PANICS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The subtest that this thread is in.
    static SUBTEST: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Context {
    link: Link,
    test: Scope,
    /// The subtests that have begun; `None` for those that have ended.
    subtests: Vec<Option<(String, Scope)>>,
    unwound: bool,
}

/// The test, or one subtest.
struct Scope {
    panics_before: usize,
    skip: Option<Skip>,
}

pub(super) struct Skip {
    reason: String,
    /// Whether something had panicked in the scope before.
    after_panic: bool,
}

/// The payload with which `skip!` unwinds.
struct Skipped;

fn current() -> MutexGuard<'static, Option<Context>> {
    TEST.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn count_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.fetch_add(1, Ordering::SeqCst);
            earlier(info);
        }));
    });
}

impl Scope {
    fn new() -> Self {
        Self { panics_before: PANICS.load(Ordering::SeqCst), skip: None }
    }
}

pub(super) fn begin(link: Link) {
    *current() = Some(Context { link, test: Scope::new(), subtests: Vec::new(), unwound: false });
}

/// Gives back the link, the test's skip, and whether a subtest has unwound.
pub(super) fn end() -> (Link, Option<Skip>, bool) {
    let context = current().take().expect("a test has begun");
    (context.link, context.test.skip, context.unwound)
}

pub(super) fn send(reply: &Reply) {
    current().iter_mut().for_each(|context| context.link.send(reply));
}

/// Gives `None` outside a test.
pub(crate) fn ask(ask: Ask) -> Option<Result<Told, String>> {
    Some(current().as_mut()?.link.ask(ask))
}

pub(crate) fn path(which: Ask) -> Result<PathBuf, String> {
    match ask(which).ok_or("no test is running under hwtest")?? {
        Told::Path(path) => Ok(path),
        other => unreachable!("a directory was answered with {other:?}"),
    }
}

pub(crate) fn briefing() -> Briefing {
    match ask(Ask::Briefing) {
        Some(Ok(Told::Briefing(briefing))) => briefing,
        _ => Briefing { scale: Some(1.0), ..Briefing::default() },
    }
}

/// Records the skip for the innermost subtest, or else the test, and unwinds.
#[track_caller]
pub(crate) fn skip(reason: String) -> ! {
    let mut guard = current();
    let Some(context) = guard.as_mut() else {
        drop(guard);
        panic!("`skip!` works only while hwtest runs a test, not here: {reason}");
    };
    // A thread that a subtest has spawned is in that subtest.
    let position = SUBTEST.get().or_else(|| context.subtests.iter().rposition(Option::is_some));
    let subtest = position.and_then(|position| context.subtests.get_mut(position)?.as_mut());
    let whole_test = subtest.is_none();
    let scope = subtest.map_or(&mut context.test, |(_, scope)| scope);
    if scope.skip.is_none() {
        let after_panic = PANICS.load(Ordering::SeqCst) > scope.panics_before;
        scope.skip = Some(Skip { reason: reason.clone(), after_panic });
        if whole_test && !after_panic {
            context.link.send(&Reply::Skipping(reason));
        }
    }
    drop(guard);
    panic::resume_unwind(Box::new(Skipped))
}

/// Runs `body`, and reports how it went.
pub(crate) fn subtest(name: &str, body: impl FnOnce() -> Outcome) -> Outcome {
    let position = current().as_mut().map(|context| {
        let parent = SUBTEST.get().and_then(|parent| context.subtests.get(parent)?.as_ref());
        let name = parent.map_or(name.to_owned(), |(parent, _)| format!("{parent}/{name}"));
        context.subtests.push(Some((name, Scope::new())));
        context.subtests.len() - 1
    });
    // Under another harness a panic must reach it, or the failure would be lost.
    let Some(position) = position else {
        let outcome = body();
        assert!(!outcome.is_failure(), "the subtest `{name}` failed");
        return outcome;
    };
    let outer = SUBTEST.replace(Some(position));
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    SUBTEST.set(outer);

    let mut guard = current();
    let ended = guard
        .as_mut()
        .and_then(|context| Some((context.subtests.get_mut(position)?.take()?, context)));
    let Some(((name, scope), context)) = ended else {
        return Outcome::unable("its test has ended");
    };
    context.unwound |= result.is_err() || scope.skip.is_some();
    let outcome = unless_skipped(result, scope.skip, |result| {
        result.unwrap_or_else(|payload| Outcome::Failed {
            cause: Failure::Assert,
            note: message(&*payload).map(Into::into),
        })
    });
    context.link.send(&Reply::Subtest(Subtest { name, outcome: outcome.clone() }));
    outcome
}

pub(super) fn message(payload: &(dyn Any + Send)) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}

/// The outcome that `judge` gives, unless a skip outranks it. It does, except where a panic came
/// first and the body then went on to fail by itself.
pub(super) fn unless_skipped(
    result: std::thread::Result<Outcome>,
    skip: Option<Skip>,
    judge: impl FnOnce(std::thread::Result<Outcome>) -> Outcome,
) -> Outcome {
    let Some(Skip { reason, after_panic }) = skip else { return judge(result) };
    if !after_panic || result.as_ref().is_err_and(|payload| payload.is::<Skipped>()) {
        return Outcome::unable(reason);
    }
    Some(judge(result)).filter(Outcome::is_failure).unwrap_or(Outcome::unable(reason))
}
