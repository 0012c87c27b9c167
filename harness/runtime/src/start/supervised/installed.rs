//! Runs the installed `cargo-hwtest` as the supervisor of a thin binary (one built without the
//! feature `engine`). This process starts it as a child and carries out its orders.
//!
//! There is no `exec`, so that debuggers, signals and death tests find the tests in the process
//! that they started.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{MainThread, reported};
use crate::environment::setting;
use crate::facts::{find_program, find_program_on};
use crate::model::Fact;
use crate::program;
use crate::protocol::host::{ENGINE_FLAG, ENGINE_VARIABLE, Greeting, Host, Notice, Order, Query};
use crate::protocol::{Inbox, RANK_FLAG, VERSION, framed};
use crate::sys::{self, Grouping, Orphans, Signals, Tree};
use crate::worker::mpi::Exchange;

const NAME: &str = "cargo-hwtest";

/// Runs the tests under `cargo-hwtest`, and returns the run's exit code.
pub fn supervise(host: &'static dyn Host, greeting: Greeting) -> u8 {
    let run = || {
        let path = find(&greeting.arguments)?;
        sys::change_environment([(ENGINE_VARIABLE, Some(&path))]);
        let (mut engine, main_thread) = Engine::start(host, &path, &Notice::Run(greeting.into()))?;
        match engine.obey()? {
            Some(Order::LendMainThread) => main_thread.serve_during(|| reported(engine.finish())),
            Some(Order::Restart(restart)) => {
                engine.finish().and_then(|_| Err(host.restart(restart)))
            }
            _ => engine.finish(),
        }
    };
    reported(run())
}

/// Starts `cargo-hwtest` just to evaluate one fact.
pub fn answer(host: &'static dyn Host, query: Query) -> Result<Option<Fact>, String> {
    let ask = || {
        let (mut engine, _) = Engine::start(host, &find(&[])?, &Notice::Ask(query))?;
        match (engine.obey()?, engine.finish()?) {
            (Some(Order::Tell(answer)), _) => Ok(answer),
            _ => Err(io::Error::other(format!("{NAME} exited without evaluating the fact"))),
        }
    };
    ask().map_err(|error| error.to_string())?
}

/// Finds the `cargo-hwtest` executable. `arguments` is this process's command line.
fn find(arguments: &[OsString]) -> io::Result<PathBuf> {
    // An MPI launcher passes no environment variables to other nodes, so a rank looks in its
    // assignment file.
    let from_mpi_assignment = || match arguments {
        [_, flag, exchange] if flag == RANK_FLAG => {
            let inherited = Exchange(exchange.into()).assignment().ok()?.inherited;
            find_program(inherited.into_iter().find(|(name, _)| name == ENGINE_VARIABLE)?.1)
        }
        _ => None,
    };
    let within = |directory: &Path| find_program_on(&directory.join(NAME), "".as_ref());
    // Cargo finds subcommands in `$CARGO_HOME/bin` even if `PATH` lacks it, as an IDE's `PATH` may.
    let cargo_home = || {
        setting("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cargo")))
    };
    let found = match setting(ENGINE_VARIABLE) {
        Some(named) => Some(PathBuf::from(named)),
        None => from_mpi_assignment()
            .or_else(|| within(program::path().ok()?.parent()?))
            .or_else(|| find_program(NAME))
            // A test may have started its own binary with an empty environment.
            .or_else(|| find_program(sys::ancestors_variable(ENGINE_VARIABLE)?))
            .or_else(|| within(&cargo_home()?.join("bin"))),
    };
    let found =
        found.ok_or_else(|| unusable(&format!("there is no {NAME} beside it or on PATH")))?;
    std::path::absolute(found)
}

/// Builds the error for a missing or mismatched `cargo-hwtest`, with the command to install it.
fn unusable(problem: &str) -> io::Error {
    // A path or git dependency is a checkout, which contains `cargo-hwtest` at the same commit.
    let sources = Path::new(env!("CARGO_MANIFEST_DIR"));
    let what = match sources.ends_with("harness/runtime") {
        true => format!(
            "--path {}",
            crate::text::shell_word(&sources.with_file_name("cli").to_string_lossy())
        ),
        false => format!("{NAME} --version {}", env!("CARGO_PKG_VERSION")),
    };
    io::Error::other(format!(
        "this test binary is built without hwtest's feature `engine`, and {problem}. Install the one that it needs:\n    cargo install --locked {what}"
    ))
}

/// A running `cargo-hwtest`, and the pipes to it.
struct Engine {
    host: &'static dyn Host,
    process: Tree,
    orders: PipeReader,
    inbox: Inbox,
    /// The pipe to the engine. End of file on it tells the engine that we are gone, even after
    /// SIGKILL.
    notices: PipeWriter,
    signals: Option<Signals>,
    orphans: Orphans,
}

impl Engine {
    fn start(
        host: &'static dyn Host,
        path: &Path,
        first: &Notice,
    ) -> io::Result<(Self, MainThread)> {
        let ((orders, engine_orders), (engine_notices, notices)) = (io::pipe()?, io::pipe()?);
        let (main_thread, pipes) = MainThread::new()?;
        let inherit = [
            sys::handle(&engine_orders),
            sys::handle(&engine_notices),
            sys::handle(&pipes.requests),
            sys::handle(&pipes.replies),
            sys::handle(&pipes.output),
        ];
        let mut command = Command::new(path);
        command.args([ENGINE_FLAG, VERSION]).args(inherit.map(sys::token));
        let process = Tree::spawn(&mut command, &inherit, Grouping::Ours)
            .map_err(|error| unusable(&format!("{} cannot be started: {error}", path.display())))?;
        drop((engine_orders, engine_notices, pipes));

        let (inbox, orphans) = (Inbox::default(), Orphans::leave());
        let mut engine = Self { host, process, orders, inbox, notices, signals: None, orphans };
        engine.tell(first);
        match engine.next_order() {
            Ok(Some(Order::Hello)) => Ok((engine, main_thread)),
            _ => Err(unusable(&format!("{} does not answer as version {VERSION}", path.display()))),
        }
    }

    fn tell(&self, notice: &Notice) {
        // If the engine has gone, its exit status will say why.
        let _ = (&self.notices).write_all(&framed(notice));
    }

    /// Waits for the next order, and forwards signals to the engine meanwhile. Returns `None` once
    /// the engine has closed its pipe.
    fn next_order(&mut self) -> io::Result<Option<Order>> {
        loop {
            if let Some(order) = self.inbox.take().map_err(io::Error::other)? {
                return Ok(Some(order));
            }
            let pipes = [Some(&self.orders), self.signals.as_ref().map(Signals::pipe)];
            let ready = sys::wait(&pipes, Duration::from_millis(100))?;
            if let Some(signals) = self.signals.as_ref().filter(|_| ready[1]) {
                self.tell(&Notice::Signals(signals.take_numbers()));
            }
            if ready[0] && !self.inbox.fill(|buffer| (&self.orders).read(buffer))? {
                return Ok(None);
            }
        }
    }

    /// Carries out routine orders, and returns the first order that the caller must handle. Returns
    /// `None` once the engine has closed its pipe.
    fn obey(&mut self) -> io::Result<Option<Order>> {
        loop {
            match self.next_order()? {
                Some(Order::Catch(which)) => {
                    self.signals = Some(self.host.catch(which)?);
                    self.tell(&Notice::Done);
                }
                Some(Order::Suspend) => {
                    self.signals.iter().for_each(Signals::suspend);
                    self.tell(&Notice::Done);
                }
                Some(Order::AdoptOrphans) => self.orphans = self.host.adopt_orphans(),
                Some(Order::Probe(question)) => {
                    self.tell(&Notice::Probed(self.host.probe(&question)))
                }
                other => return Ok(other),
            }
        }
    }

    /// Carries out the remaining orders, waits for the engine to exit, and returns its exit code.
    fn finish(mut self) -> io::Result<u8> {
        self.obey()?;
        let status = loop {
            match self.process.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_micros(50)),
            }
        };
        let code = status.code().and_then(|code| u8::try_from(code).ok());
        code.ok_or_else(|| io::Error::other(format!("{NAME} {}", sys::describe(status))))
    }
}
