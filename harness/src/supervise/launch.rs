//! The one way to start a worker, be it for tests, for a helper or for an MPI rank.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::connection::Connection;
use crate::environment::Changes;
use crate::model::Text;
use crate::program::{self, Build};
use crate::protocol::{Request, WORKER_VARIABLE};
use crate::sys::{self, Grouping, Handle, Tree};

#[derive(Clone)]
pub(crate) struct Launch {
    /// The words before the program.
    pub(crate) wrapper: Vec<OsString>,
    /// Absent for this program, which is found anew each time, as a build may replace its file.
    pub(crate) program: Option<PathBuf>,
    /// The build that the worker must be, once its manifest is known.
    pub(crate) build: Option<Build>,
    /// For the proxy of another harness: what it stands for. That can be too long for a variable.
    pub(crate) proxy: Option<Arc<str>>,
    pub(crate) arguments: Vec<&'static str>,
    /// What `env` is laid over. This and `directory` are absent where ours will do.
    pub(crate) base_env: Option<Arc<[(OsString, OsString)]>>,
    pub(crate) env: Changes,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) capture: bool,
    pub(crate) grouping: Grouping,
}

impl Launch {
    /// This program as it was started, with its output captured.
    pub(crate) fn bare(grouping: Grouping) -> Self {
        Self {
            wrapper: Vec::new(),
            program: None,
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

        let mut command = self.command()?;
        command.env(
            WORKER_VARIABLE,
            Vec::from_iter(inherit.iter().copied().map(sys::token)).join(","),
        );
        let mut output = None;
        if self.capture {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            output = Some(reader);
        }
        let process = Tree::spawn(&mut command, &inherit, self.grouping).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", command.get_program().display()))
        })?;
        let mut connection = Connection::new(requests, replies, output, Some(process), self.build)?;
        self.proxy.iter().for_each(|proxy| connection.queue(&Request::Proxy(proxy.to_string())));
        self.build.iter().for_each(|&build| connection.queue(&Request::Expect(build)));
        Ok(connection)
    }

    fn command(&self) -> io::Result<Command> {
        let program =
            self.program.as_ref().map_or_else(program::command, |path| Ok(vec![path.into()]))?;
        let words = [&*self.wrapper, &program].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(&self.arguments).stdin(Stdio::null());
        if let Some(variables) = &self.base_env {
            command.env_clear().envs(variables.iter().cloned());
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        self.env.apply_to(&mut command);
        Ok(command)
    }
}
