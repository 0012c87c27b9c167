//! Runs one test's body, and reports the result to the supervisor.

use std::collections::{HashMap, HashSet};
use std::hint::black_box;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

#[cfg(feature = "trials")]
use super::trial::{self, Trials};
use super::{Link, around, context, mpi, numbers, threads};
use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{Case, Combination, TestIndex, fingerprint};
use crate::protocol::{Briefing, Call, End, Payload, Report, RunOn};
use crate::registry::{self, Bencher, DeclaredBody, Params, ParamsBody, Spares, TESTS};
use crate::sys::{self, Baseline};
use crate::text::some_of;

const PARAMS_DIFFER: &str = "the test's parameters differ between planning and the worker, and must be \
    the same values in the same order in every process";

type Runnable = Box<dyn FnOnce() -> End + Send>;

/// Runs a worker's tests one after another, and holds the state that lasts between them.
pub(crate) struct Runner {
    link: Arc<Link>,
    briefing: Arc<Briefing>,
    baseline: Baseline,
    #[cfg(feature = "trials")]
    trials: Trials,
    /// The tests whose parameter lists have already been checked against the plan.
    checked: HashSet<TestIndex>,
    spares: HashMap<TestIndex, Arc<Mutex<Spares>>>,
}

impl Runner {
    pub(crate) fn new(link: Arc<Link>, briefing: Briefing) -> Self {
        // The first call registers the handler that notices a `fork`.
        sys::take_forked();
        Self {
            link,
            briefing: Arc::new(briefing),
            baseline: Baseline::take(),
            #[cfg(feature = "trials")]
            trials: Trials::default(),
            checked: HashSet::new(),
            spares: HashMap::new(),
        }
    }

    pub(crate) fn run(&mut self, call: Call) {
        let ticket = call.ticket;
        threads::set_running(Some(ticket));
        context::open(Arc::clone(&self.link), Arc::clone(&self.briefing), &call);
        let result = match self.execute(call) {
            Ok(result) => result,
            Err(error) => {
                context::close(Ok(End::Returned));
                return self.link.finish(ticket, Report::Starved(error.to_string()));
            }
        };
        sys::flush_stdio();
        let mut done = context::close(result);
        done.change = self.baseline.change();
        done.goes_on &= done.change.is_none() && sys::stdout_is_drained();
        self.link.finish(ticket, Report::Done(done));
        threads::set_running(None);
    }

    /// Runs the test with its hooks. The outer error means that its thread could not be started,
    /// and the inner one holds the payload of a panic.
    fn execute(&mut self, call: Call) -> io::Result<thread::Result<End>> {
        if let RunOn::Ranks(ranks) = call.run_on {
            return Ok(Ok(mpi::run(call, ranks)));
        }
        // An agreement runs without hooks: they are meant for test bodies, and may rely on a device
        // lease.
        let hooks =
            if let Case::Agreement = call.case { Vec::new() } else { registry::around(call.test) };
        let body = match self.prepare(call.test, call.case, call.check_lists) {
            Ok(body) => body,
            Err(refusal) => return Ok(Ok(End::Refused(refusal))),
        };
        let (process, mut body) = (self.link.process, Some(body));
        let mut guarded_body = move || {
            let result =
                panic::catch_unwind(AssertUnwindSafe(body.take().expect("a test is called once")));
            end_if_forked(process, result)
        };
        let mut run = move || {
            threads::enter(call.ticket);
            match hooks.is_empty() {
                true => guarded_body(),
                false => end_if_forked(process, around::run(&hooks, &mut guarded_body)),
            }
        };
        if call.run_on == RunOn::MainThread {
            return Ok(run());
        }
        // The join also waits for thread-local destructors, so a destructor that aborts fails its
        // own test.
        let thread = thread::Builder::new().name(call.name.into_owned()).spawn(run)?;
        Ok(thread.join().unwrap_or_else(Err))
    }

    /// Returns a closure that runs this case of the test, or the reason why it cannot run.
    fn prepare(
        &mut self,
        test: TestIndex,
        case: Case,
        check_lists: bool,
    ) -> Result<Runnable, String> {
        match (&TESTS[test].body, case) {
            (_, Case::Agreement) => Ok(Box::new(move || numbers::run_agreement(test))),
            (&DeclaredBody::Unit(function), Case::Only) => Ok(Box::new(move || {
                context::begin();
                __rust_begin_short_backtrace(function);
                End::Returned
            })),
            (&DeclaredBody::Returns(function), Case::Only) => Ok(Box::new(move || {
                context::begin();
                __rust_begin_short_backtrace(function).into()
            })),
            (&DeclaredBody::Bench(function), Case::Only) => Ok(Box::new(move || {
                context::begin();
                __rust_begin_short_backtrace(|| function(&mut Bencher::default())).into()
            })),
            (&DeclaredBody::Doctest { run, .. }, Case::Only) => Ok(Box::new(move || {
                context::begin();
                match End::from(run()) {
                    End::Erred(_) => End::Panicked(Payload::Text("the doctest failed".into())),
                    end => end,
                }
            })),
            (&DeclaredBody::Params(body), Case::Params(planned)) => {
                context::report(Report::Preparing);
                if check_lists && !self.checked.contains(&test) {
                    check_parameter_lists(body, &planned)?;
                    self.checked.insert(test);
                }
                let spares = Arc::clone(self.spares.entry(test).or_default());
                Ok(Box::new(move || {
                    let mut spares = spares.lock().unwrap_or_else(PoisonError::into_inner);
                    let run = || Params::run(body, &planned, &mut spares, &context::begin);
                    __rust_begin_short_backtrace(run)
                        .map_or(End::Refused(PARAMS_DIFFER.into()), End::from)
                }))
            }
            #[cfg(feature = "trials")]
            (&DeclaredBody::Trials(make), Case::Trial(name)) => {
                context::report(Report::Preparing);
                let trial = catch_listing_panic(|| self.trials.take(test, make, &name))?;
                let trial =
                    trial.ok_or("the trial was planned, but its function does not make it here")?;
                Ok(Box::new(move || trial::run(trial)))
            }
            _ => Err("the worker is another build of this binary".to_owned()),
        }
    }
}

/// Exits if this is a forked child that has returned from the user's code, with an exit code that
/// says whether the body passed. It skips exit handlers and buffers, which are copies of the
/// worker's.
fn end_if_forked(process: u32, result: thread::Result<End>) -> thread::Result<End> {
    if sys::process_id() != process {
        sys::exit_at_once(if matches!(result, Ok(End::Returned)) { SUCCESS } else { FAILURE });
    }
    result
}

/// Checks that the test's parameter lists in this process are the ones that were planned.
fn check_parameter_lists(body: ParamsBody, planned: &Combination) -> Result<(), String> {
    let axes = catch_listing_panic(|| Params::list(body))?;
    let names: Vec<&str> = axes.iter().flat_map(|axis| &axis.values).map(|v| &*v.name).collect();
    match fingerprint(names.iter().copied()) == planned.lists {
        true => Ok(()),
        false => Err(format!("{PARAMS_DIFFER}; here they are: {}", some_of(&names))),
    }
}

fn catch_listing_panic<T>(list: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(list))
        .map_err(|_| "listing the test's cases panicked".to_owned())
}

/// The standard library cuts a backtrace at a frame of this name.
#[inline(never)]
fn __rust_begin_short_backtrace<T>(body: impl FnOnce() -> T) -> T {
    // `black_box` prevents a tail call, which would remove the frame.
    black_box(body())
}
