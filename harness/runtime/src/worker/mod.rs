//! The worker, which runs the user's code. It takes one request at a time from its supervisor.

mod around;
mod body;
pub mod context;
pub mod echo;
mod link;
pub mod mpi;
pub mod numbers;
mod panics;
mod stacks;
mod threads;
#[cfg(feature = "trials")]
mod trial;
mod unwinding;

use std::io;
use std::sync::Arc;

pub(crate) use self::body::Runner;
pub use self::link::Link;
use crate::environment::{self, Changes};
use crate::facts;
use crate::model::{Cases, Fact, Stage, Target, TestIndex};
use crate::program::Build;
use crate::protocol::host::Entry;
use crate::protocol::{Answer, Provider, Question, Reply, Request, VERSION};
use crate::registry::{self, DeclaredBody, PROBES, PROVIDERS, Params, TESTS};
use crate::sys::{self, Orphans};

/// Runs this process as a worker, if the environment variable named `variable` is set; its value
/// lists the inherited pipe handles. Returns `None` if the process is not a worker.
pub fn main(variable: &str, serve: impl FnOnce(Arc<Link>, &mut Orphans)) -> Option<io::Result<()>> {
    let handles = environment::variable(variable)?;
    // Remove the variable, since a test may start this program again as a separate run.
    sys::change_environment([(variable, None::<&str>)]);
    Some(connect(&handles).map(|(link, mut orphans)| serve(link, &mut orphans)))
}

fn connect(handles: &str) -> io::Result<(Arc<Link>, Orphans)> {
    let mut handles = handles.split(',').map(sys::adopt);
    let mut next = || handles.next().unwrap_or(Err(io::ErrorKind::InvalidInput.into()));
    let closed = |error| {
        io::Error::other(format!(
            "a worker did not inherit its pipes from the supervisor: {error}. Check whether a \
             runner or wrapper closes file descriptors, as sudo does"
        ))
    };
    let (requests, replies) = (next().map_err(closed)?, next().map_err(closed)?);
    sys::keep_until_exit(handles.collect::<io::Result<_>>()?);

    let orphans = Orphans::adopt();
    sys::leave_terminal();
    Ok((Link::open(requests, replies, false)?, orphans))
}

/// Serves requests until the supervisor sends `Exit` or closes the pipe. `enter` handles
/// [`Request::Enter`].
pub(crate) fn serve(link: Arc<Link>, target: &Target, mut enter: impl FnMut(Entry)) {
    sys::unbuffer_c_stdio();

    let build = Build::own();
    link.send(&Reply::Ready { version: VERSION.into(), build });
    let mut runner = None;
    while let Some(request) = link.receive() {
        match request {
            Request::Expect(planned) if planned != build => return,
            Request::Expect(_) => {}
            Request::Enter(entry) => enter(entry),
            Request::Brief(briefing) => {
                if !link.is_in_process {
                    stacks::watch();
                    sys::at_exit(context::report_exit);
                }
                runner = Some(Runner::new(Arc::clone(&link), briefing));
            }
            Request::Run(call) | Request::Next(call) => {
                runner.as_mut().expect("the briefing comes first").run(call);
            }
            Request::Describe => {
                link.send(&Reply::Described(registry::manifest(target.clone(), build).into()))
            }
            Request::Cases(test) => link.send(&Reply::Cases(cases(test))),
            Request::Probe(question) => link.send(&Reply::Probed(probe(&question))),
            Request::Hook(stage, position) => link.send(&Reply::Hooked(run_hook(stage, position))),
            // The host's main thread keeps serving, since it is also the next in-process worker.
            Request::Exit if link.is_in_process => {}
            Request::Exit => {
                sys::prepare_to_exit();
                return link.close();
            }
            Request::Proxy(_) | Request::Batch(_) => unreachable!("only a proxy gets these"),
            Request::Recall | Request::Tell(..) | Request::Stacks => {
                unreachable!("the link takes these itself")
            }
        }
    }
}

/// Lists a test's parameter values or trials, which runs the user's code.
pub(crate) fn cases(test: TestIndex) -> Cases {
    match TESTS[test].body {
        DeclaredBody::Params(body) => Cases::Params(Params::list(body)),
        #[cfg(feature = "trials")]
        DeclaredBody::Trials(make) => Cases::Trials(make().iter().map(trial::name).collect()),
        DeclaredBody::Unit(_)
        | DeclaredBody::Returns(_)
        | DeclaredBody::Bench(_)
        | DeclaredBody::Doctest { .. } => Cases::One,
    }
}

/// Runs the provider or probe that answers `question`. A user's probe overrides a built-in probe of
/// the same name.
pub(crate) fn probe(question: &Question) -> Result<Answer, String> {
    if let Question::Devices(Provider::Named(name)) = question
        && let Some(provider) = PROVIDERS.iter().find(|it| it.name == name)
    {
        return (provider.run)().map(Answer::Devices);
    }
    let is_asked =
        |name: &str| matches!(question, Question::Fact { name: asked, .. } if asked == name);
    let Some(probe) = PROBES.iter().find(|probe| is_asked(probe.name)) else {
        return facts::answer(question);
    };
    match (probe.run)()? {
        Some(Fact::Number(number)) if !number.is_finite() => Err(format!("it gave {number}")),
        fact => Ok(Answer::Fact(fact)),
    }
}

/// Runs a set-up or teardown function, and returns the environment variables that it exports. They
/// are also set in this process, so that later hooks see them as the tests will.
pub(crate) fn run_hook(stage: Stage, position: usize) -> Result<Changes, String> {
    let result = std::panic::catch_unwind(registry::hooks(stage)[position].run);
    sys::flush_stdio();
    let pairs = result.unwrap_or_else(|payload| {
        Err(format!("it panicked: {}", panics::message(&*payload).unwrap_or("without a message")))
    })?;
    let mut exports = Changes::default();
    for (name, value) in pairs {
        if !environment::is_valid(&name, &value) {
            return Err(format!("it exports {name:?}, which the environment cannot hold"));
        }
        exports.set(&name, value);
    }
    sys::change_environment(exports.iter());
    Ok(exports)
}
