//! The running test, as any of its threads sees it. A worker runs one test at a time, so this is
//! one global.

use std::any::Any;
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::numbers::Numbers;
use super::panics::{self, Counts, Skipped};
use super::unwinding::Watcher;
use super::{Link, threads};
use crate::model::{Fact, Panic, Scale, Stack, Text};
use crate::protocol::{
    Body, Briefing, Call, Directories, Done, End, Payload, Reply, Report, RunOn, Skip,
    ThreadOrigin, Ticket, is_about_poison, passes_a_panic_on,
};
use crate::{registry, sys};

static TEST: Mutex<Option<Context>> = Mutex::new(None);

/// A test may panic in any number of threads on purpose, and each report costs a message.
const MOST_THREAD_PANICS: usize = 16;

thread_local! {
    /// The subtest that this thread is in.
    static SUBTEST: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) struct Context {
    pub(super) link: Arc<Link>,
    briefing: Arc<Briefing>,
    ticket: Ticket,
    pub(super) name: Text,
    pub(super) numbers: Numbers,
    inputs: Vec<(String, PathBuf)>,
    began: Option<Instant>,
    is_on_own_thread: bool,
    test: Scope,
    /// How the body ended, while its hooks run on.
    body_end: Option<End>,
    has_panicked: bool,
    thread_panics: usize,
    /// The subtests that have begun; `None` for those that have ended.
    subtests: Vec<Option<(String, Scope)>>,
    subtests_passed: bool,
    has_files: bool,
    /// For the last time that a rank's body has begun to unwind.
    watcher: Option<Watcher>,
}

/// The test, or one subtest.
#[derive(Clone)]
struct Scope {
    /// The counts at its start, or at a skip by its own thread, which may follow a panic that it has caught.
    panics: Counts,
    skip: Option<Skip>,
    /// The likeliest cause, should it end in a panic.
    panic: Option<Box<Panic>>,
}

impl Scope {
    fn new() -> Self {
        Self { panics: Counts::now(), skip: None, panic: None }
    }

    /// What it means to unwind with this payload.
    fn end_of(&self, payload: &(dyn Any + Send)) -> End {
        match &self.skip {
            Some(_) if self.panics.is_skip(payload) => End::Skipped,
            _ => End::Panicked(panics::describe(payload)),
        }
    }

    fn close(self, result: thread::Result<End>) -> Body {
        let end = result.unwrap_or_else(|payload| self.end_of(&*payload));
        let panic = match &end {
            End::Panicked(Payload::Text(text)) => {
                self.panic.or_else(|| Some(Panic::new(text, None).into()))
            }
            End::Panicked(_) | End::Erred(Some(_)) | End::HookPanicked(_) => self.panic,
            _ => None,
        };
        Body { end, skip: self.skip, ended_by_other_thread: false, panic }
    }
}

pub(super) fn current() -> MutexGuard<'static, Option<Context>> {
    TEST.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn open(link: Arc<Link>, briefing: Arc<Briefing>, call: &Call) {
    panics::watch();
    *current() = Some(Context {
        link,
        briefing,
        ticket: call.ticket,
        name: call.name.clone(),
        numbers: Numbers::new(call),
        inputs: call.inputs.clone(),
        began: None,
        is_on_own_thread: call.run_on == RunOn::OwnThread,
        test: Scope::new(),
        body_end: None,
        has_panicked: false,
        thread_panics: 0,
        subtests: Vec::new(),
        subtests_passed: true,
        has_files: false,
        watcher: None,
    });
}

/// Called by the test's own thread, right before its body.
pub(super) fn begin() {
    if let Some(context) = current().as_mut() {
        context.report(Report::Began);
        context.began = Some(Instant::now());
    }
}

/// Called as a hook gets control back.
pub(super) fn end_body(result: &thread::Result<End>) {
    if let Some(context) = current().as_mut() {
        context.body_end = Some(match result {
            Ok(end) => end.clone(),
            Err(payload) => context.test.end_of(&**payload),
        });
        context.report(Report::AfterBody);
    }
}

pub(super) fn report(report: Report) {
    if let Some(context) = current().as_ref() {
        context.report(report);
    }
}

pub(super) fn report_stacks(stacks: Vec<Stack>) {
    if let Some(context) = current().as_ref().filter(|_| !stacks.is_empty()) {
        context.link.send(&Reply::Stacks(stacks));
    }
}

/// The caller adds what the test has changed in the process.
pub(super) fn close(result: thread::Result<End>) -> Done {
    let mut context = current().take().expect("a test is open");
    context.watcher.take().into_iter().for_each(Watcher::stop);
    context.close(result)
}

impl Context {
    pub(super) fn report(&self, report: Report) {
        self.link.send(&Reply::Test(self.ticket, report));
    }

    /// The calling thread's subtest or else the test, and whether it is the test.
    fn innermost(&mut self) -> (&mut Scope, bool) {
        // A thread that a subtest has spawned is in that subtest.
        let position = SUBTEST.get().or_else(|| self.subtests.iter().rposition(Option::is_some));
        let subtest = position.and_then(|position| self.subtests.get_mut(position)?.as_mut());
        subtest.map_or((&mut self.test, true), |(_, scope)| (scope, false))
    }

    fn close(mut self, result: thread::Result<End>) -> Done {
        if !self.numbers.margins.is_empty() {
            let margins = std::mem::take(&mut self.numbers.margins);
            self.report(Report::Margins(margins));
        }
        let mut body = self.test.close(result);
        if let (Some(refusal), End::Returned) = (self.numbers.refusal, &body.end) {
            body.end = End::Refused(refusal);
        }
        Done {
            duration: self.began.map_or(Duration::ZERO, |began| began.elapsed()),
            has_files: sys::take_forked() || self.has_files,
            change: None,
            goes_on: self.subtests_passed && body.is_success(),
            body,
        }
    }
}

/// Reports another thread's panic, and keeps the likeliest cause of a failure: the last panic of the test's own
/// thread, unless that only passes another thread's on.
pub(super) fn note_panic(panic: Panic, origin: ThreadOrigin) {
    let Some(mut test) = without_waiting(&TEST) else { return };
    let Some(context) = test.as_mut() else { return };
    // A thread that an earlier test has left may be a pool's, and work for this one.
    if !context.has_panicked && is_about_poison(&panic.message) {
        context.has_panicked = true;
        context.report(Report::MetPoison);
    }
    context.has_panicked |= !origin.may_be_leftover();
    let passes_on = passes_a_panic_on(&panic.message);
    if origin != ThreadOrigin::Own && !passes_on && context.thread_panics < MOST_THREAD_PANICS {
        context.thread_panics += 1;
        context.report(match origin.may_be_leftover() {
            true => Report::Disturbed,
            false => Report::ThreadPanicked(panic.clone()),
        });
    }
    let scope = context.innermost().0;
    if scope.panic.is_none() || (origin == ThreadOrigin::Own && !passes_on) {
        scope.panic = Some(panic.into());
    }
}

/// An exit handler: says which thread has called `exit` in the middle of a test.
pub(super) extern "C" fn report_exit() {
    let link = without_waiting(&TEST).and_then(|test| Some(Arc::clone(&test.as_ref()?.link)));
    if let Some(link) = link.filter(|link| !link.is_forked()) {
        link.send_unless_busy(&Reply::Dying(threads::origin_of_current()));
    }
}

/// For a caller that may have interrupted the lock's holder, or be that itself.
pub(super) fn without_waiting<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..20).find_map(|_| {
        mutex.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(1))).ok()
    })
}

/// The thread that runs the body, and the test's name.
pub(super) fn own_thread() -> Option<(sys::Thread, String)> {
    Some((threads::own_thread()?, without_waiting(&TEST)?.as_ref()?.name.to_string()))
}

/// Called as a rank begins to unwind. If it is still at it a moment later, it reports this end ahead.
pub(super) fn report_if_stuck(payload: &(dyn Any + Send)) {
    let Some(mut test) = without_waiting(&TEST) else { return };
    let is_ranks_body =
        |it: &&mut Context| it.briefing.rank.is_some() && threads::is_own_thread_of(it.ticket);
    let Some(context) = test.as_mut().filter(is_ranks_body) else { return };
    let scope = context.innermost().0;
    let body = scope.clone().close(Ok(scope.end_of(payload)));
    context.watcher = Watcher::start(|| report(Report::Ended(body)));
}

/// Under `panic=abort` nothing unwinds, so the test ends here, and its process with it.
pub(super) fn end_before_abort(end: End, origin: ThreadOrigin) {
    let Some(mut context) = TEST.try_lock().ok().and_then(|mut test| test.take()) else { return };
    let (link, ticket) = (Arc::clone(&context.link), context.ticket);
    sys::flush_stdio();
    // A hook's skip does not take the place of the body's end.
    let end = context.body_end.take().filter(|_| end == End::Skipped).unwrap_or(end);
    let mut done = Done { goes_on: false, ..context.close(Ok(end)) };
    done.body.ended_by_other_thread = origin != ThreadOrigin::Own;
    link.send(&Reply::Dying(origin));
    link.finish(ticket, Report::Done(done));
    if !link.is_in_process {
        std::process::exit(0);
    }
    if !link.has_supervisor() {
        std::process::abort();
    }
    // The supervisor still has its report to write, and then ends this process.
    loop {
        thread::park();
    }
}

/// Whether a test's body runs, and not on the main thread.
pub(super) fn runs_on_own_thread() -> bool {
    current().as_ref().is_some_and(|context| context.is_on_own_thread)
}

pub fn is_in_test() -> bool {
    current().is_some()
}

/// The directories of the tests that this one depends on, named as it spells them.
pub fn inputs() -> Vec<(String, PathBuf)> {
    current().as_ref().map(|context| context.inputs.clone()).unwrap_or_default()
}

pub fn briefing() -> Arc<Briefing> {
    let outside = || Arc::new(Briefing { scale: Some(Scale(1.0)), ..Briefing::default() });
    current().as_ref().map_or_else(outside, |context| Arc::clone(&context.briefing))
}

pub fn directory() -> io::Result<PathBuf> {
    make(|directories| directories.test)
}

pub(super) fn scratch() -> io::Result<PathBuf> {
    make(|directories| directories.scratch)
}

fn make(which: fn(Directories) -> PathBuf) -> io::Result<PathBuf> {
    let mut test = current();
    let context =
        test.as_mut().ok_or_else(|| io::Error::other("no test is running under hwtest"))?;
    let path = context.briefing.directories(&context.name, context.ticket).map(which);
    let path =
        path.ok_or_else(|| io::Error::other("the temporary directory's name is not UTF-8"))?;
    context.has_files = true;
    match sys::create_private_directory(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(io::Error::new(error.kind(), format!("{}: {error}", path.display())))
        }
        _ => Ok(path),
    }
}

/// Asks the supervisor. Gives `None` outside a test, in a forked child, and where there is no supervisor.
pub(crate) fn ask(fact: &str) -> Option<Result<Option<Fact>, String>> {
    /// An answer names only its test, so its threads take turns.
    static ASKING: Mutex<()> = Mutex::new(());
    let (link, ticket) = current().as_ref().map(|test| (Arc::clone(&test.link), test.ticket))?;
    link.has_supervisor().then(|| {
        let _alone = ASKING.lock().unwrap_or_else(PoisonError::into_inner);
        link.ask(ticket, fact)
    })
}

/// Records the skip for the innermost subtest, or else the test, and unwinds.
#[track_caller]
pub fn skip(reason: String) -> ! {
    let Some(is_whole_test) = record_skip(Some(reason.clone())) else {
        panic!("`skip!` works only while hwtest runs a test, not here: {reason}");
    };
    if registry::panics_abort() && is_whole_test && !is_forked() {
        end_before_abort(End::Skipped, threads::origin_of_current());
    }
    if is_whole_test {
        report_if_stuck(&Skipped);
    }
    panic::resume_unwind(Box::new(Skipped))
}

/// Says whether the skip is that of the whole test, or gives `None` outside a test.
pub(super) fn record_skip(reason: Option<String>) -> Option<bool> {
    let mut test = current();
    let context = test.as_mut()?;
    let (by_own_thread, is_after_body) =
        (threads::is_own_thread_of(context.ticket), context.body_end.is_some());
    if !by_own_thread && !context.link.is_forked() && threads::origin_of_current().may_be_leftover()
    {
        context.report(Report::Disturbed);
    }
    let (scope, is_whole_test) = context.innermost();
    if by_own_thread && !is_after_body {
        scope.panics = Counts::now();
    }
    scope.skip.get_or_insert(Skip { reason, by_own_thread, is_after_body });
    Some(is_whole_test)
}

fn is_forked() -> bool {
    current().as_ref().is_some_and(|context| context.link.is_forked())
}

/// Whether the test has skipped, and no panic stands beside that.
#[cfg(feature = "trials")]
pub(super) fn has_skipped() -> bool {
    current()
        .as_ref()
        .is_some_and(|Context { test, .. }| test.skip.is_some() && test.panics.no_others_since())
}

/// Runs `body`, reports how it went, and says whether it passed.
pub fn subtest(name: &str, body: impl FnOnce() -> End) -> bool {
    let opened = current().as_mut().filter(|context| !context.link.is_forked()).map(|context| {
        let parent = SUBTEST.get().and_then(|parent| context.subtests.get(parent)?.as_ref());
        let name = parent.map_or(name.to_owned(), |(parent, _)| format!("{parent}/{name}"));
        context.subtests.push(Some((name, Scope::new())));
        (context.ticket, context.subtests.len() - 1)
    });
    // Under another harness, or in a forked child, only a panic can tell of the failure.
    let Some((ticket, position)) = opened else {
        assert!(body() == End::Returned, "the subtest `{name}` failed");
        return true;
    };
    let outer = SUBTEST.replace(Some(position));
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    SUBTEST.set(outer);

    let mut test = current();
    let Some(context) = test.as_mut().filter(|context| context.ticket == ticket) else {
        return false;
    };
    let (name, scope) = context.subtests[position].take().expect("a subtest ends once");

    let body = scope.close(result);
    let passed = body.is_success();
    context.subtests_passed &= passed;
    context.link.send(&Reply::Test(ticket, Report::Subtest(name, body)));
    passed
}
