//! The state of the running test, shared by all its threads. A worker runs one test at a time, so
//! the state is one global.

use std::any::Any;
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::numbers::NumericState;
use super::panics::{self, PanicCounts, Skipped};
use super::unwinding::Watcher;
use super::{Link, threads};
use crate::model::{Fact, Panic, Scale, Stack, Text};
use crate::protocol::{
    Body, Briefing, Call, Directories, Done, End, Payload, Reply, Report, RunOn, SkipCall,
    ThreadOrigin, Ticket, is_about_poison, propagates_panic,
};
use crate::{registry, sys};

static TEST: Mutex<Option<RunningTest>> = Mutex::new(None);

/// How many panics of a test's other threads are reported. A test may panic in any number of
/// threads on purpose, and each report costs a message.
const MOST_THREAD_PANICS: usize = 16;

thread_local! {
    /// The index in `RunningTest::subtests` of the subtest that this thread is running.
    static SUBTEST: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Everything that the worker tracks about the running test.
pub(super) struct RunningTest {
    pub(super) link: Arc<Link>,
    briefing: Arc<Briefing>,
    ticket: Ticket,
    pub(super) name: Text,
    pub(super) numbers: NumericState,
    inputs: Vec<(String, PathBuf)>,
    began: Option<Instant>,
    is_on_own_thread: bool,
    test: TestScope,
    /// How the body ended. Set while the hooks around it finish.
    body_end: Option<End>,
    has_panicked: bool,
    thread_panics: usize,
    /// The subtests that have begun; `None` for those that have ended.
    subtests: Vec<Option<(String, TestScope)>>,
    subtests_passed: bool,
    has_files: bool,
    /// Watches the most recent unwinding of an MPI rank's body, in case it hangs.
    watcher: Option<Watcher>,
}

/// The skip and the panics recorded for the test, or for one subtest.
#[derive(Clone)]
struct TestScope {
    /// The panic counts when the scope began. A skip by the test's own thread resets them, because
    /// it may follow a panic that the test has caught.
    panics: PanicCounts,
    skip: Option<SkipCall>,
    /// The panic to report as the cause, if the scope fails.
    panic: Option<Box<Panic>>,
}

impl TestScope {
    fn new() -> Self {
        Self { panics: PanicCounts::now(), skip: None, panic: None }
    }

    /// Decides whether unwinding with this payload is a skip or a panic.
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

pub(super) fn current() -> MutexGuard<'static, Option<RunningTest>> {
    TEST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `call` the running test.
pub(super) fn open(link: Arc<Link>, briefing: Arc<Briefing>, call: &Call) {
    panics::watch();
    *current() = Some(RunningTest {
        link,
        briefing,
        ticket: call.ticket,
        name: call.name.clone(),
        numbers: NumericState::new(call),
        inputs: call.inputs.clone(),
        began: None,
        is_on_own_thread: call.run_on == RunOn::OwnThread,
        test: TestScope::new(),
        body_end: None,
        has_panicked: false,
        thread_panics: 0,
        subtests: Vec::new(),
        subtests_passed: true,
        has_files: false,
        watcher: None,
    });
}

/// Reports that the body begins, and starts its clock. The test's own thread calls this.
pub(super) fn begin() {
    if let Some(context) = current().as_mut() {
        context.report(Report::Began);
        context.began = Some(Instant::now());
    }
}

/// Records how the body ended, just before control returns to an `#[around_each]` hook.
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

/// Ends the running test and returns its final report. The caller fills in `change`.
pub(super) fn close(result: thread::Result<End>) -> Done {
    let mut context = current().take().expect("a test is open");
    context.watcher.take().into_iter().for_each(Watcher::stop);
    context.close(result)
}

impl RunningTest {
    pub(super) fn report(&self, report: Report) {
        self.link.send(&Reply::Test(self.ticket, report));
    }

    /// Returns the scope of the calling thread's subtest, or else of the test. The flag is `true`
    /// for the test.
    fn innermost(&mut self) -> (&mut TestScope, bool) {
        // A thread that a subtest spawned has no `SUBTEST`, so assume the latest subtest that is
        // still open.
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

/// Records a panic, and reports it if it is in another thread than the test's own.
///
/// Also tracks the likeliest cause of a failure: the last panic of the test's own thread, unless
/// that panic only propagates another thread's.
pub(super) fn note_panic(panic: Panic, origin: ThreadOrigin) {
    let Some(mut test) = try_lock_briefly(&TEST) else { return };
    let Some(context) = test.as_mut() else { return };
    // Check leftover threads for poison too: such a thread may be in a pool that works for this
    // test.
    if !context.has_panicked && is_about_poison(&panic.message) {
        context.has_panicked = true;
        context.report(Report::MetPoison);
    }
    context.has_panicked |= !origin.may_be_leftover();
    let passes_on = propagates_panic(&panic.message);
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

/// An exit handler that tells the supervisor which thread called `exit` during a test.
pub(super) extern "C" fn report_exit() {
    let link = try_lock_briefly(&TEST).and_then(|test| Some(Arc::clone(&test.as_ref()?.link)));
    if let Some(link) = link.filter(|link| !link.is_forked()) {
        link.send_unless_busy(&Reply::Dying(threads::origin_of_current()));
    }
}

/// Tries to lock `mutex` for about 20 ms. Panic hooks, exit handlers and crash reports use this,
/// because the lock's holder may be the calling thread or one that has crashed.
pub(super) fn try_lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..20).find_map(|_| {
        mutex.try_lock().inspect_err(|_| thread::sleep(Duration::from_millis(1))).ok()
    })
}

/// Returns the thread that runs the body, and the test's name.
pub(super) fn own_thread() -> Option<(sys::Thread, String)> {
    Some((threads::own_thread()?, try_lock_briefly(&TEST)?.as_ref()?.name.to_string()))
}

/// Starts a watcher as an MPI rank's body begins to unwind. If the unwinding has not finished a
/// second later, the watcher reports the body's end early. Does nothing outside a rank.
pub(super) fn report_if_stuck(payload: &(dyn Any + Send)) {
    let Some(mut test) = try_lock_briefly(&TEST) else { return };
    let is_ranks_body =
        |it: &&mut RunningTest| it.briefing.rank.is_some() && threads::is_own_thread_of(it.ticket);
    let Some(context) = test.as_mut().filter(is_ranks_body) else { return };
    let scope = context.innermost().0;
    let body = scope.clone().close(Ok(scope.end_of(payload)));
    context.watcher = Watcher::start(|| report(Report::Ended(body)));
}

/// Finishes the test under `panic=abort`, where nothing unwinds, and ends the process. Returns only
/// if the running test's state is not available.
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

/// Returns whether a test is running, on another thread than the main thread.
pub(super) fn runs_on_own_thread() -> bool {
    current().as_ref().is_some_and(|context| context.is_on_own_thread)
}

pub fn is_in_test() -> bool {
    current().is_some()
}

/// Returns the directory of each test that the running test depends on, keyed by the path in
/// `#[depends_on]`.
pub fn inputs() -> Vec<(String, PathBuf)> {
    current().as_ref().map(|context| context.inputs.clone()).unwrap_or_default()
}

/// Returns the worker's briefing, or a default one outside a test.
pub fn briefing() -> Arc<Briefing> {
    let outside = || Arc::new(Briefing { scale: Some(Scale(1.0)), ..Briefing::default() });
    current().as_ref().map_or_else(outside, |context| Arc::clone(&context.briefing))
}

/// Returns the running test's temporary directory, and creates it on first use.
pub fn directory() -> io::Result<PathBuf> {
    create_directory(|directories| directories.test)
}

/// Returns the directory for the harness's own files about this test, and creates it on first use.
pub(super) fn scratch() -> io::Result<PathBuf> {
    create_directory(|directories| directories.scratch)
}

fn create_directory(which: fn(Directories) -> PathBuf) -> io::Result<PathBuf> {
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

/// Asks the supervisor for a fact. Returns `None` outside a test, in a forked child, and where
/// there is no supervisor.
pub(crate) fn ask(fact: &str) -> Option<Result<Option<Fact>, String>> {
    /// An answer identifies only the test, not the thread, so only one thread may ask at a time.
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

/// Records a skip without unwinding. Returns whether it applies to the whole test rather than a
/// subtest, or `None` outside a test.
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
        scope.panics = PanicCounts::now();
    }
    scope.skip.get_or_insert(SkipCall { reason, by_own_thread, is_after_body });
    Some(is_whole_test)
}

fn is_forked() -> bool {
    current().as_ref().is_some_and(|context| context.link.is_forked())
}

/// Returns whether the test has skipped, and no real panic has happened besides.
#[cfg(feature = "trials")]
pub(super) fn has_skipped() -> bool {
    current().as_ref().is_some_and(|RunningTest { test, .. }| {
        test.skip.is_some() && test.panics.no_others_since()
    })
}

/// Runs `body` as a subtest, reports its result, and returns whether it passed.
pub fn subtest(name: &str, body: impl FnOnce() -> End) -> bool {
    let opened = current().as_mut().filter(|context| !context.link.is_forked()).map(|context| {
        let parent = SUBTEST.get().and_then(|parent| context.subtests.get(parent)?.as_ref());
        let name = parent.map_or(name.to_owned(), |(parent, _)| format!("{parent}/{name}"));
        context.subtests.push(Some((name, TestScope::new())));
        (context.ticket, context.subtests.len() - 1)
    });
    // Under another harness, or in a forked child, a panic is the only way to report the failure.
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
