//! Running the user's code. A worker takes one request at a time from its supervisor.

mod around;
mod body;
pub(crate) mod context;
pub(crate) mod echo;
mod link;
pub(crate) mod mpi;
mod panics;
mod stacks;
mod threads;
mod trial;
mod unwinding;

use std::error::Error;
use std::io;
use std::sync::Arc;

use self::body::Runner;
pub(crate) use self::link::Link;
use crate::environment::{self, Changes};
use crate::machine::{Answer, Catalog, Machine, Provider, Question};
use crate::model::{Binary, Cases, Fact, Stage, TestIndex};
use crate::program::Build;
use crate::protocol::{Reply, Request, VERSION, WORKER_VARIABLE};
use crate::registry::{self, Body, PROBES, PROVIDERS, Params, TESTS};
use crate::sys::{self, Orphans};

/// The main function of a worker process. `handles` names those that it has inherited.
pub(crate) fn main(handles: &str, serve: impl FnOnce(Arc<Link>, &mut Orphans)) -> io::Result<()> {
    // A test may start this program again, as a run of its own.
    sys::change_environment([(WORKER_VARIABLE, None::<&str>)]);
    let mut handles = handles.split(',').map(sys::adopt);
    let mut next = || handles.next().unwrap_or(Err(io::ErrorKind::InvalidInput.into()));
    let closed = |error| {
        io::Error::other(format!(
            "a worker lacks its pipes, which a runner such as sudo closes: {error}"
        ))
    };
    let (requests, replies) = (next().map_err(closed)?, next().map_err(closed)?);
    sys::keep_until_exit(handles.collect::<io::Result<_>>()?);

    let mut orphans = Orphans::adopt();
    sys::use_terminal_from_background();
    serve(Link::open(requests, replies, false)?, &mut orphans);
    Ok(())
}

/// Answers requests to their end.
pub(crate) fn serve(link: Arc<Link>, describe: impl Fn() -> Binary) {
    sys::unbuffer_c_stdio();

    let build = Build::own();
    link.send(&Reply::Ready { version: VERSION, build });
    let mut runner = None;
    while let Some(request) = link.receive() {
        match request {
            Request::Expect(planned) if planned != build => return,
            Request::Expect(_) => {}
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
                link.send(&Reply::Described(registry::manifest(describe()).into()))
            }
            Request::Cases(test) => link.send(&Reply::Cases(cases(test))),
            Request::Probe(question) => link.send(&Reply::Probed(probe(&question))),
            Request::Hook(stage, position) => link.send(&Reply::Hooked(run_hook(stage, position))),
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

fn cases(test: TestIndex) -> Cases {
    match TESTS[test].body {
        Body::Params(body) => Cases::Params(Params::list(body)),
        Body::Trials(make) => Cases::Trials(make().iter().map(trial::name).collect()),
        Body::Unit(_) | Body::Returns(_) | Body::Bench(_) => Cases::One,
    }
}

/// A user's probe hides a built-in one of its name.
fn probe(question: &Question) -> Result<Answer, String> {
    if let Question::Devices(asked @ Provider::Named(name)) = question
        && let Some(provider) = PROVIDERS.iter().find(|it| it.name == name)
    {
        return asked.adopt((provider.run)()?).map(Answer::Devices);
    }
    let is_asked =
        |name: &str| matches!(question, Question::Fact { name: asked, .. } if asked == name);
    let Some(probe) = PROBES.iter().find(|probe| is_asked(probe.name)) else {
        return question.detect().map_err(|error| error.to_string());
    };
    match (probe.run)()? {
        Some(Fact::Number(number)) if !number.is_finite() => Err(format!("it gave {number}")),
        fact => Ok(Answer::Fact(fact)),
    }
}

/// A fact for a test. Where no supervisor can be asked, this process probes it.
pub(crate) fn fact(name: &str) -> Result<Option<Fact>, Box<dyn Error>> {
    match context::ask(name) {
        Some(answer) => Ok(answer?),
        None => {
            let mut machine =
                Machine::inherited(Catalog::new(&registry::probes(), &registry::providers())?)?
                    .probing(probe);
            Ok(machine.fact(name, &context::briefing().devices)?)
        }
    }
}

/// Gives the variables that the hook exports. Later hooks see them, as the tests do.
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
