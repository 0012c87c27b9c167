//! A worker for the user's code that is not a test: probes, lists of cases, set-up and teardown.
//! Any of them may crash or hang it.

use std::time::{Duration, Instant};

use super::connection::{Connection, Heard, Spawn};
use crate::capture::Capture;
use crate::cli::Scale;
use crate::environment::Changes;
use crate::machine::{Answer, Question};
use crate::plan::Cases;
use crate::protocol::{Reply, Request};
use crate::settings::Settings;
use crate::sys::{self, Grouping, Signal, Signals};

const PROBE_LIMIT: Duration = Duration::from_secs(15);
const CASES_LIMIT: Duration = Duration::from_secs(60);

/// Its process starts with the first errand, and again after one that ended it.
pub(crate) struct Helper {
    pub(super) env: Changes,
    pub(super) capture: bool,
    grouping: Grouping,
    scale: Scale,
    pub(super) connection: Option<Connection>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("no process could be run for it: {0}")]
    Io(#[from] std::io::Error),
    #[error("its process {0}")]
    Ended(String),
    #[error("it did not finish within {}", humantime::format_duration(*.0))]
    Hung(Duration),
    #[error("it was interrupted by {0}")]
    Interrupted(&'static str),
}

impl Helper {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut env = settings.for_children.clone();
        env.extend(settings.config.environment().iter());
        Self {
            env,
            capture: true,
            grouping: settings.grouping(),
            scale: settings.scale,
            connection: None,
        }
    }

    pub(crate) fn probe(&mut self, question: &Question) -> Result<Answer, String> {
        match self.call(
            &Request::Probe(question.clone()),
            Some(self.scale.of(PROBE_LIMIT)),
            None,
        )? {
            (Reply::Probed(answer), _) => answer,
            (other, _) => unreachable!("a probe was answered with {other:?}"),
        }
    }

    pub(crate) fn cases(&mut self, test: usize) -> Result<Cases, String> {
        match self.call(&Request::Cases(test), Some(self.scale.of(CASES_LIMIT)), None)? {
            (Reply::Cases(cases), _) => Ok(cases),
            (other, _) => unreachable!("a request for cases was answered with {other:?}"),
        }
    }

    /// Gives the reply and the output, or the cause of the failure followed by the output.
    pub(super) fn call(
        &mut self,
        request: &Request,
        limit: Option<Duration>,
        signals: Option<&Signals>,
    ) -> Result<(Reply, String), String> {
        let mut output = Capture::default();
        let reply = self.await_reply(request, limit, signals, &mut output);
        if reply.is_err() {
            self.connection = None;
        }
        match reply {
            Ok(reply) => Ok((reply, output.take())),
            Err(error) => Err(with_output(error, &output.take())),
        }
    }

    fn await_reply(
        &mut self,
        request: &Request,
        limit: Option<Duration>,
        signals: Option<&Signals>,
        output: &mut Capture,
    ) -> Result<Reply, Error> {
        let spawn =
            Spawn { env: &self.env, capture: self.capture, grouping: self.grouping, held: &[] };
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(Connection::spawn(spawn)?),
        };
        connection.send(request);
        let start = Instant::now();
        loop {
            match connection.listen(|bytes| output.push(bytes))? {
                Heard::Reply(Reply::Ready { .. }) | Heard::Nothing => {}
                Heard::Reply(Reply::Starved(why)) => return Err(std::io::Error::other(why).into()),
                Heard::Reply(reply) => return Ok(reply),
                Heard::Ended(status) => return Err(Error::Ended(sys::describe(status))),
            }
            if let Some(Signal::Stop(name)) = signals.and_then(Signals::take) {
                return Err(Error::Interrupted(name));
            }
            if let Some(limit) = limit.filter(|&limit| start.elapsed() > limit) {
                return Err(Error::Hung(limit));
            }
        }
    }

    /// Ends the process, with whatever it holds. It may first write a coverage profile.
    pub(crate) fn dismiss(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        connection.send(&Request::Exit);
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(2)
            && matches!(connection.listen(|_| ()), Ok(Heard::Nothing | Heard::Reply(_)))
        {}
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.dismiss();
    }
}

pub(super) fn with_output(cause: impl std::fmt::Display, output: &str) -> String {
    match output.trim() {
        "" => cause.to_string(),
        output => format!("{cause}. Its output:\n{output}"),
    }
}
