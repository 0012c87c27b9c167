//! Spawns a worker process and connects its pipes. Every worker starts here, whether for tests, for
//! a helper or for an MPI rank.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::connection::Connection;
use crate::environment::Changes;
use crate::model::Text;
use crate::program::{Build, Program};
use crate::protocol::{Request, WORKER_VARIABLE};
use crate::sys::{self, Grouping, Handle, Tree};

/// The command, environment and settings with which to start a worker process.
#[derive(Clone)]
pub struct Launch {
    /// The wrapper command that goes before the program, such as a profiler and its arguments.
    pub wrapper: Vec<OsString>,
    pub program: Program,
    /// The environment variable that makes the program a worker, and tells it the inherited
    /// handles.
    pub variable: &'static str,
    /// The build that the worker must prove to be. Set once the binary's manifest is known.
    pub build: Option<Build>,
    /// For the proxy of another harness, a description of the binary that it stands in for. It is
    /// sent as a request, since it can be too long for an environment variable.
    pub proxy: Option<Arc<str>>,
    pub arguments: Vec<&'static str>,
    /// The environment that `env` is applied to. `None` inherits this process's environment.
    pub base_env: Option<Arc<[(OsString, OsString)]>>,
    pub env: Changes,
    /// The working directory. `None` inherits this process's.
    pub directory: Option<PathBuf>,
    /// Whether standard output and error go to a pipe, instead of being inherited.
    pub capture: bool,
    pub grouping: Grouping,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", program.display())]
struct CannotStart {
    program: PathBuf,
    source: io::Error,
}

impl Launch {
    /// Returns a launch of the program with its output captured, and no wrapper or environment
    /// changes.
    pub fn bare(program: Program, grouping: Grouping) -> Self {
        Self {
            wrapper: Vec::new(),
            program,
            variable: WORKER_VARIABLE,
            build: None,
            proxy: None,
            arguments: Vec::new(),
            base_env: None,
            env: Changes::default(),
            directory: None,
            capture: true,
            grouping,
        }
    }

    /// Returns a launch of the engine's own program in this launch's environment and directory.
    /// `variable` selects the program's role.
    pub fn of_engine(self, variable: &'static str) -> Self {
        Self {
            wrapper: Vec::new(),
            program: Program::own(),
            variable,
            build: None,
            proxy: None,
            ..self
        }
    }

    /// Puts `wrapper` in front of the command, outside any wrapper that it already has.
    pub(super) fn under(mut self, wrapper: &[Text]) -> Self {
        self.wrapper.splice(..0, wrapper.iter().map(|word| OsString::from(&**word)));
        self
    }

    pub(super) fn with_env(mut self, changes: &Changes) -> Self {
        self.env.extend(changes.iter());
        self
    }

    /// Returns the value that the environment variable would have in the worker.
    pub(super) fn lookup(&self, name: &str) -> Option<String> {
        match &self.base_env {
            Some(base) if self.env.iter().all(|(changed, _)| changed != name) => base
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.to_string_lossy().into()),
            _ => self.env.lookup(name),
        }
    }

    /// Spawns the worker. It inherits the lock files in `held`, so that the locks last as long as
    /// it does.
    pub(super) fn start(&self, held: &[Handle]) -> io::Result<Connection> {
        let (their_requests, requests) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        let inherit = [&[sys::handle(&their_requests), sys::handle(&their_replies)], held].concat();

        let mut command = self.command();
        command
            .env(self.variable, Vec::from_iter(inherit.iter().copied().map(sys::token)).join(","));
        let mut output = None;
        if self.capture {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            output = Some(reader);
        }
        let process = Tree::spawn(&mut command, &inherit, self.grouping).map_err(|source| {
            io::Error::new(
                source.kind(),
                CannotStart { program: command.get_program().into(), source },
            )
        })?;
        let mut connection = Connection::new(requests, replies, output, Some(process), self.build)?;
        self.proxy.iter().for_each(|proxy| connection.queue(&Request::Proxy(proxy.to_string())));
        self.build.iter().for_each(|&build| connection.queue(&Request::Expect(build)));
        Ok(connection)
    }

    fn command(&self) -> Command {
        let words = [&*self.wrapper, &self.program.command()].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(&self.arguments).stdin(Stdio::null());
        if let Some(variables) = &self.base_env {
            command.env_clear().envs(variables.iter().cloned());
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        self.env.apply_to(&mut command);
        command
    }
}
