//! Running the user's code. A worker takes one request at a time from its supervisor,
//! `crate::exec`.

mod body;
pub(crate) mod context;
mod link;
pub(crate) mod mpi;
mod trial;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};

pub(crate) use self::link::Link;
use crate::plan::Cases;
use crate::protocol::{Reply, Request};
use crate::registry::{Body, Exports, Hook, Params, SETUPS, TEARDOWNS, TESTS};
use crate::{environment, sys};

/// The main function of a worker process. Its arguments are the handles that it has inherited.
pub(crate) fn main(arguments: &[OsString]) -> io::Result<()> {
    let mut handles = arguments.iter().map(|token| sys::adopt(&token.to_string_lossy()));
    let mut next = || handles.next().unwrap_or(Err(io::ErrorKind::InvalidInput.into()));
    let (mut link, mut lifeline) = (Link::new(next()?, next()?), next()?);
    // The locks stay open until the process ends, which is when its devices are free.
    std::mem::forget(handles.collect::<io::Result<Vec<_>>>()?);

    let mut orphans = sys::Orphans::adopt();
    let watch = move || {
        sys::leave_signals_to_others();
        if lifeline.read_to_end(&mut Vec::new()).is_ok() {
            sys::die_with_descendants();
        }
    };
    let watcher = std::thread::Builder::new().name("hwtest-lifeline".into()).stack_size(256 << 10);
    if let Err(error) = watcher.spawn(watch) {
        link.send(&Reply::Starved(error.to_string()));
        return Err(error);
    }
    if !serve(link) {
        sys::die_with_descendants();
    }
    orphans.sweep();
    Ok(())
}

/// Answers requests to their end, and says whether that was asked for.
pub(crate) fn serve(mut link: Link) -> bool {
    sys::unbuffer_c_stdio();
    context::count_panics();
    let mut runner = body::Runner::new();
    let mut reply = Reply::Ready { tests: TESTS.len() };
    loop {
        reply = match link.exchange(&reply) {
            Some(Request::Run(call) | Request::Next(call)) => {
                let result;
                (link, result) = runner.run(call, link);
                result
            }
            Some(Request::Cases(test)) => Reply::Cases(match TESTS[test].body {
                Body::Params(body) => Cases::Params(Params::list(body)),
                Body::Trials(make) => Cases::Trials(make().iter().map(trial::name).collect()),
                Body::Unit(_) | Body::Returns(_) => unreachable!("a plain test has no cases"),
            }),
            Some(Request::Probe(question)) => Reply::Probed(question.answer()),
            Some(Request::Setup(position)) => Reply::Hooked(run_hook(SETUPS[position])),
            Some(Request::Teardown(position)) => Reply::Hooked(run_hook(TEARDOWNS[position])),
            Some(Request::Exit) => return true,
            Some(Request::Tell(_)) | None => return false,
        };
    }
}

/// Later hooks see what a hook exports, as the tests do.
pub(crate) fn run_hook(hook: &Hook) -> Result<Exports, String> {
    let exports = std::panic::catch_unwind(hook.run).unwrap_or_else(|payload| {
        Err(format!("it panicked: {}", context::message(&*payload).unwrap_or("without a message")))
    });
    sys::flush_stdio();
    for (name, value) in exports.iter().flatten().filter(|(n, v)| environment::is_valid(n, v)) {
        sys::set_variable(name.as_ref(), Some(OsStr::new(value)));
    }
    exports
}
