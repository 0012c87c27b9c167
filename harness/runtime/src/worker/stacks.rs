//! Collects stack traces for the supervisor: of the crashed thread after a crash, and of all
//! threads after a timeout.

use std::backtrace::Backtrace;
use std::sync::OnceLock;
use std::time::Duration;

use super::{context, mpi, threads};
use crate::model::{Frame, Stack};
use crate::program;
use crate::protocol::Reply;
use crate::sys::{self, Trace};

/// How many frames are kept. That is enough for any stack but an endless recursion's.
const MOST_FRAMES: usize = 64;

/// Substrings of the names of signal trampolines, to which a handler returns: the C library's, and
/// the kernel's.
const SIGNAL_RETURNS: [&str; 2] = ["restore_rt", "rt_sigreturn"];

/// The worker's main thread. Unset in a worker that runs no test itself.
static MAIN_THREAD: OnceLock<sys::Thread> = OnceLock::new();

/// Prepares for stack traces. Must be called on the main thread.
pub(super) fn watch() {
    MAIN_THREAD.get_or_init(sys::Thread::current);
    // valgrind or a sanitizer prints its own, more detailed report of a crash.
    if !program::is_checked() {
        sys::watch_for_crashes();
    }
}

pub(super) fn report_crash(send: impl Fn(Reply)) {
    sys::report_crash(
        |thread| send(Reply::Dying(threads::origin_of_crashed(thread))),
        |trace| send(Reply::Stacks(vec![stack(trace, context::own_thread().as_ref())])),
    );
}

/// Returns the stack traces of all threads except hwtest's own, with the test's thread first.
/// Threads with equal traces share an entry.
pub(super) fn all() -> Vec<Stack> {
    if let Some(of_ranks) = mpi::stacks() {
        return of_ranks;
    }
    let Some(&main) = MAIN_THREAD.get() else { return Vec::new() };
    let (own, mut traces) = (context::own_thread(), sys::other_stacks(Duration::from_secs(1)));
    // Drop the main thread if the test runs on another thread: it is only waiting to join that one.
    traces.retain(|trace| trace.thread != main || own.as_ref().is_none_or(|own| own.0 == main));
    traces.sort_by_key(|trace| own.as_ref().is_none_or(|own| own.0 != trace.thread));
    let mut stacks = Vec::<Stack>::new();
    for stack in traces.into_iter().map(|trace| stack(trace, own.as_ref())) {
        match stacks.iter_mut().find(|known| known.frames == stack.frames) {
            Some(known) => known.threads.extend(stack.threads),
            None => stacks.push(stack),
        }
    }
    stacks
}

fn stack(Trace { thread, name, backtrace }: Trace, own: Option<&(sys::Thread, String)>) -> Stack {
    let mut frames = backtrace.map(|it| frames(&it)).unwrap_or_default();
    let cut = frames.drain(MOST_FRAMES.min(frames.len())..).count();
    let name = own.filter(|own| own.0 == thread).map_or(name, |own| own.1.clone());
    Stack { rank: None, threads: vec![name], frames, cut }
}

/// Parses a backtrace, and drops hwtest's frames at both ends.
fn frames(backtrace: &Backtrace) -> Vec<Frame> {
    let frame = |btparse::Frame { function, file, line }| {
        let place = |(file, line): (String, _)| format!("{}:{line}", file.trim_start_matches("./"));
        Frame { function, place: file.zip(line).map(place) }
    };
    let parsed = btparse::deserialize(backtrace).map(|it| it.frames).unwrap_or_default();
    let mut frames = Vec::from_iter(parsed.into_iter().map(frame));
    let position = |name| frames.iter().position(|frame| frame.function.contains(name));
    let after = |last: usize| {
        // The signal trampoline has a frame only on systems that have a symbol for it.
        let is_return = |it: &Frame| SIGNAL_RETURNS.iter().any(|name| it.function.contains(name));
        last + 1 + usize::from(frames.get(last + 1).is_some_and(is_return))
    };
    let start = position(sys::LAST_OWN_FRAME).map_or(0, after);
    let end = position("__rust_begin_short_backtrace").filter(|&end| end > start);
    frames.truncate(end.unwrap_or(usize::MAX));
    frames.split_off(start)
}
