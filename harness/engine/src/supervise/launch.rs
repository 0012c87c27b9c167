//! The one way to start a worker, be it for tests, for a helper or for an MPI rank.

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

#[derive(Clone)]
pub struct Launch {
    /// The words before the program.
    pub wrapper: Vec<OsString>,
    pub program: Program,
    /// The variable that makes the program a worker.
    pub variable: &'static str,
    /// The build that the worker must be, once its manifest is known.
    pub build: Option<Build>,
    /// For the proxy of another harness: what it stands for. That can be too long for a variable.
    pub proxy: Option<Arc<str>>,
    pub arguments: Vec<&'static str>,
    /// What `env` is laid over. This and `directory` are absent where ours will do.
    pub base_env: Option<Arc<[(OsString, OsString)]>>,
    pub env: Changes,
    pub directory: Option<PathBuf>,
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
    /// With its output captured.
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

    /// The engine's own program in the binary's environment and directory, in the role that `variable` gives it.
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

    pub(super) fn under(mut self, wrapper: &[Text]) -> Self {
        self.wrapper.splice(..0, wrapper.iter().map(|word| OsString::from(&**word)));
        self
    }

    pub(super) fn with_env(mut self, changes: &Changes) -> Self {
        self.env.extend(changes.iter());
        self
    }

    /// What the worker would find in a variable.
    pub(super) fn lookup(&self, name: &str) -> Option<String> {
        match &self.base_env {
            Some(base) if self.env.iter().all(|(changed, _)| changed != name) => base
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.to_string_lossy().into()),
            _ => self.env.lookup(name),
        }
    }

    /// The worker inherits `held`, so that those locks last as long as it does.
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
