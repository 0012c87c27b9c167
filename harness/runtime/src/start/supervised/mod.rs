//! The entry point of a test binary. The process is a worker if a supervisor started it, and
//! otherwise the host of a new run.

pub mod installed;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::process::Command;

use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{Fact, Target};
use crate::program::{self, Build, Program};
use crate::protocol::host::{Entry, Greeting, Host, Pipes, Query, Restart};
use crate::protocol::{Answer, Question, WORKER_VARIABLE};
use crate::registry;
use crate::sys::{self, Catch, Orphans, Signals};
use crate::worker::{self, Link, context};

/// Runs this process as a worker or a host, and returns the exit code. `supervise` comes from the
/// linked engine, or is [`installed::supervise`].
pub fn main(
    target: Target,
    arguments: Vec<OsString>,
    supervise: fn(&'static dyn Host, Greeting) -> u8,
) -> u8 {
    let target = Target { is_checked: program::is_checked(), ..target };
    match worker::main(WORKER_VARIABLE, |link, _| worker::serve(link, &target, drop)) {
        Some(served) => reported(served.map(|()| SUCCESS)),
        None => supervise(&ThisProcess, greeting(target, arguments)),
    }
}

/// Evaluates a fact by asking the running test's supervisor, or by calling `answer` if there is no
/// supervisor to ask.
pub fn fact(
    name: &str,
    answer: fn(&'static dyn Host, Query) -> Result<Option<Fact>, String>,
) -> Result<Option<Fact>, String> {
    context::ask(name).unwrap_or_else(|| {
        let (probes, providers) = (registry::probes(), registry::providers());
        let lease = context::briefing().devices.clone();
        answer(&ThisProcess, Query { name: name.into(), lease, probes, providers })
    })
}

/// Does nothing, since tests can start processes here. The version in `unsupervised.rs` skips the
/// test.
pub fn require_processes() {}

fn greeting(target: Target, arguments: Vec<OsString>) -> Greeting {
    Greeting {
        arguments,
        program: Program::own(),
        parents: sys::ancestors().take(2).collect(),
        is_debugged: sys::debugger_attached(),
        manifest: registry::manifest(target, Build::own()),
    }
}

/// Returns the exit code, or prints the error and returns the code for failure.
fn reported(code: io::Result<u8>) -> u8 {
    // `eprintln!` would panic on a closed standard error.
    code.inspect_err(|error| _ = writeln!(io::stderr(), "error: {error}")).unwrap_or(FAILURE)
}

struct ThisProcess;

impl Host for ThisProcess {
    fn catch(&self, which: Catch) -> io::Result<Signals> {
        Signals::catch(which)
    }

    fn adopt_orphans(&self) -> Orphans {
        Orphans::adopt()
    }

    fn restart(&self, Restart { env, keeps_arguments }: Restart) -> io::Error {
        let mut words = Program::own().command();
        words.extend(std::env::args_os().skip(1).filter(|_| keeps_arguments));
        let mut command = Command::new(&words[0]);
        env.apply_to(command.args(&words[1..]));
        let error = sys::replace_process(&mut command);
        io::Error::other(format!("cannot start again with the test's environment: {error}"))
    }

    fn lend_main_thread(
        &self,
        supervise: Box<dyn FnOnce(Pipes) -> u8 + Send + '_>,
    ) -> io::Result<u8> {
        let (worker, pipes) = MainThread::new()?;
        worker.serve_during(|| supervise(pipes))
    }

    fn probe(&self, question: &Question) -> Result<Answer, String> {
        worker::probe(question)
    }
}

/// The main thread's ends of the pipes that make it a worker.
struct MainThread {
    requests: File,
    replies: File,
    output: PipeWriter,
}

impl MainThread {
    fn new() -> io::Result<(Self, Pipes)> {
        let (own_requests, requests) = io::pipe()?;
        let ((replies, own_replies), (output, own_output)) = (io::pipe()?, io::pipe()?);
        let own = Self {
            requests: sys::convert(own_requests),
            replies: sys::convert(own_replies),
            output: own_output,
        };
        Ok((own, Pipes { requests, replies, output }))
    }

    /// Runs `supervise` on a second thread while this thread serves as a worker. The process exits
    /// with the code that `supervise` returns, so this function returns only after an error or a
    /// panic.
    fn serve_during(self, supervise: impl FnOnce() -> u8 + Send) -> io::Result<u8> {
        let (stdout, stderr) = (sys::copy_of_stdout()?, sys::copy_of_stderr()?);
        let mut before_first_test = Some(sys::copy_of_stderr()?);
        let enter = |Entry { env, captures, may_exit }| {
            sys::change_environment(env.iter());
            let Some(real_stderr) = before_first_test.take() else { return };
            if !may_exit {
                sys::forbid_exit(real_stderr);
            }
            if captures {
                // If this fails, the output is shown instead.
                let _ = sys::redirect_stdio(sys::handle(&self.output), sys::handle(&self.output));
            }
        };
        let end = || {
            let code = supervise();
            // Restore stdout and stderr: exit handlers may print, and nothing reads the captured
            // output any more.
            let _ = sys::redirect_stdio(sys::handle(&stdout), sys::handle(&stderr));
            sys::allow_exit();
            std::process::exit(code.into())
        };
        let link = Link::open(self.requests, self.replies, true)?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("hwtest".into());
            let supervisor = thread.spawn_scoped(scope, end)?;
            // An empty target will do, since the supervisor already has the manifest and does not
            // ask for it.
            worker::serve(link, &Target::default(), enter);
            // The panic has printed its message.
            let _: Result<(), _> = supervisor.join();
            sys::allow_exit();
            Ok(FAILURE)
        })
    }
}
