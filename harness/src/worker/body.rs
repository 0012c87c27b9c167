//! Runs one test's body, and judges it by libtest's rules.

use std::collections::HashMap;
use std::hint::black_box;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::trial::Trials;
use super::{Link, context, mpi};
use crate::outcome::{Failure, Outcome};
use crate::plan::Case;
use crate::protocol::{Call, Done, Reply, Venue};
use crate::registry::{
    Attr, Axis, Body, Params, ParamsBody, TESTS, Test, combination, fingerprint,
};
use crate::sys::{self, Baseline};
use crate::text::some_of;

/// Beside a longer test, the wait for the supervisor does not matter.
const QUICK: Duration = Duration::from_millis(2);

type Runnable = Box<dyn FnOnce() -> Outcome + Send>;

pub(super) struct Runner {
    baseline: Baseline,
    trials: Trials,
    /// The parameters that have been found to be the planned ones, by test.
    axes: HashMap<usize, Arc<Vec<Axis>>>,
}

impl Runner {
    pub(super) fn new() -> Self {
        Self { baseline: Baseline::take(), trials: Trials::default(), axes: HashMap::new() }
    }

    pub(super) fn run(&mut self, call: Call, link: Link) -> (Link, Reply) {
        let test = TESTS[call.test];
        context::begin(link);
        let start = Instant::now();
        if let Venue::Ranks(ranks) = call.venue {
            let outcome = mpi::run(call, ranks);
            let (duration, reusable) = (start.elapsed(), self.baseline.holds());
            return (
                context::end().0,
                Reply::Done(Done { outcome, duration, reusable, goes_on: false }),
            );
        }
        let result = match self.prepare(call.test, call.case) {
            Ok(body) => match execute(body, call.venue, call.name.into_owned()) {
                Ok(result) => result,
                Err(error) => return (context::end().0, Reply::Starved(error.to_string())),
            },
            Err(problem) => Ok(Outcome::failed(Failure::Harness, problem)),
        };
        let duration = start.elapsed();
        sys::flush_stdio();
        let (link, skip, subtest_unwound) = context::end();

        let outcome = context::unless_skipped(result, skip, |result| judge(result, test));
        // A failure or a skip may have poisoned a lock, or a GPU context.
        let reusable =
            matches!(outcome, Outcome::Passed) && !subtest_unwound && self.baseline.holds();
        let goes_on = reusable && duration < QUICK && sys::stdout_is_drained();
        (link, Reply::Done(Done { outcome, duration, reusable, goes_on }))
    }

    fn prepare(&mut self, test: usize, case: Case) -> Result<Runnable, String> {
        match (&TESTS[test].body, case) {
            (&Body::Unit(function), Case::Only) => Ok(Box::new(move || {
                __rust_begin_short_backtrace(function);
                Outcome::Passed
            })),
            (&Body::Returns(function), Case::Only) => {
                Ok(Box::new(move || Outcome::of_code(__rust_begin_short_backtrace(function))))
            }
            (&Body::Params(body), Case::Params { number, fingerprint }) => {
                let axes = self.axes(test, body, fingerprint)?;
                Ok(Box::new(move || {
                    let picks = combination(&axes, number);
                    match __rust_begin_short_backtrace(|| Params::run(body, picks)) {
                        Some(code) => Outcome::of_code(code),
                        None => Outcome::failed(Failure::Harness, DIFFERENT),
                    }
                }))
            }
            (&Body::Trials(make), Case::Trial(name)) => {
                let trial = guarded(|| self.trials.take(test, make, &name))?;
                let trial =
                    trial.ok_or("the trial was planned, but its function does not make it here")?;
                Ok(Box::new(move || super::trial::run(trial)))
            }
            _ => Err("the worker is another build of this binary".to_owned()),
        }
    }

    fn axes(
        &mut self,
        test: usize,
        body: ParamsBody,
        planned: u64,
    ) -> Result<Arc<Vec<Axis>>, String> {
        if let Some(axes) = self.axes.get(&test) {
            return Ok(Arc::clone(axes));
        }
        let axes = Arc::new(guarded(|| Params::list(body))?);
        if fingerprint(&axes) != planned {
            let names: Vec<_> =
                axes.iter().flat_map(|axis| &axis.values).map(|v| &*v.name).collect();
            return Err(format!("{DIFFERENT}; here they are: {}", some_of(&names)));
        }
        self.axes.insert(test, Arc::clone(&axes));
        Ok(axes)
    }
}

const DIFFERENT: &str = "the test's parameters differ between planning and the worker, and must be \
                         the same values in the same order in every process";

fn guarded<T>(list: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(list))
        .map_err(|_| "listing the test's cases panicked".to_owned())
}

/// The join also waits for the thread's destructors, so one that aborts fails its own test.
fn execute(body: Runnable, venue: Venue, name: String) -> io::Result<thread::Result<Outcome>> {
    if venue == Venue::MainThread {
        let process = std::process::id();
        let result = panic::catch_unwind(AssertUnwindSafe(body));
        // The child of a `fork` has returned here too, and must not report.
        if std::process::id() != process {
            std::process::exit(0);
        }
        return Ok(result);
    }
    Ok(thread::Builder::new().name(name).spawn(body)?.join())
}

/// The standard library cuts a backtrace at a frame of this name.
#[inline(never)]
fn __rust_begin_short_backtrace<T>(body: impl FnOnce() -> T) -> T {
    // `black_box` prevents a tail call, which would remove the frame.
    black_box(body())
}

/// The notes are libtest's, word for word, since tools match them.
fn judge(result: thread::Result<Outcome>, test: &Test) -> Outcome {
    let should_panic = test.attrs.iter().find_map(|attr| match attr {
        Attr::ShouldPanic(expected) => Some(*expected),
        _ => None,
    });
    let note = match (result, should_panic) {
        (Ok(Outcome::Passed), Some(_)) => {
            Some(format!("test did not panic as expected at {}", test.place))
        }
        (Ok(outcome), _) => return outcome,
        (Err(_), None) => None,
        (Err(_), Some(None)) => return Outcome::Passed,
        (Err(payload), Some(Some(expected))) => Some(match context::message(&*payload) {
            Some(message) if message.contains(expected) => return Outcome::Passed,
            Some(message) => format!(
                "panic did not contain expected string\n      panic message: {message:?}\n expected substring: {expected:?}"
            ),
            None => format!(
                "expected panic with string value,\n found non-string value: `{:?}`\n     expected substring: {expected:?}",
                (*payload).type_id()
            ),
        }),
    };
    Outcome::Failed { cause: Failure::Assert, note }
}
