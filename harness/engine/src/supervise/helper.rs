//! A worker process for user code that is not a test: probes, lists of cases, set-up and teardown.
//! That code may crash or hang, so it never runs in the supervisor.

use std::io::{self, PipeReader, Write};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::Launch;
use super::connection::{Connection, WorkerEvent};
use crate::capture::Capture;
use crate::machine::vendor::is_for_a_driver;
use crate::model::{Cases, Manifest, Scale};
use crate::protocol::{Answer, Provider, Question, Reply, Request};
use crate::sys::{self, Signal, Signals};

const PROBE_LIMIT: Duration = Duration::from_secs(15);
/// The time limit for a probe that may wake devices. Without NVIDIA's persistence mode, each GPU of
/// a node can take three seconds to wake.
const DRIVER_LIMIT: Duration = Duration::from_secs(90);
/// After this long, the user is told what the run waits for.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);
const CASES_LIMIT: Duration = Duration::from_secs(60);
/// How long a helper gets to exit. Enough to write a coverage profile.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// A helper process that handles one request at a time. It is started by the first request, and
/// started again if an earlier request ended it.
pub(crate) struct Helper {
    pub(super) launch: Launch,
    scale: Scale,
    connection: Option<Connection>,
    /// The output since the last request.
    pub(super) output: Capture,
    /// When the pending request was sent, and its time limit.
    deadline: Option<(Instant, Duration)>,
    /// The fact or device list that the helper is probing now. If the probe is slow, the run prints
    /// what it waits for, and clears this field so that it prints that only once.
    unannounced: Option<Question>,
    /// If set, the next stop signal gives the pending request this much more time, instead of
    /// ending it at once.
    pub(super) grace: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", with_output(cause, output))]
pub(crate) struct Error {
    cause: ErrorCause,
    output: String,
}

#[derive(Debug, thiserror::Error)]
enum ErrorCause {
    #[error("no process could be run for it: {0}")]
    Io(#[from] io::Error),
    #[error("its process {}", sys::describe(*.0))]
    Ended(ExitStatus),
    #[error("it did not finish within {}", humantime::format_duration(*.0))]
    Hung(Duration),
    #[error("it was interrupted by {0}")]
    Interrupted(&'static str),
    #[error("its process gave the answer to another question")]
    WrongReply,
}

impl Helper {
    pub(crate) fn new(launch: Launch, scale: Scale) -> Self {
        Self {
            launch,
            scale,
            connection: None,
            output: Capture::default(),
            deadline: None,
            unannounced: None,
            grace: None,
        }
    }

    /// Fills in the cases that only the user's code can list.
    pub(crate) fn list_cases(&mut self, manifest: &mut Manifest) {
        for (index, test) in manifest.tests.iter_mut().enumerate() {
            if let Cases::Unlisted = test.cases {
                let listed = self.call(
                    &Request::Cases(index.into()),
                    Some(self.scale.of(CASES_LIMIT)),
                    None,
                );
                test.cases = match listed {
                    Ok(Reply::Cases(cases)) => cases,
                    Ok(_) => Cases::Failed(self.wrong_reply().to_string()),
                    Err(error) => Cases::Failed(error.to_string()),
                };
            }
        }
    }

    /// Runs a probe, and waits for its answer.
    pub(crate) fn probe(&mut self, question: &Question) -> Result<Answer, String> {
        let reply = self.begin_probe(question).and_then(|()| self.await_reply(None));
        // A user's provider has most likely opened the devices, and the helper holds no lease on
        // them.
        if matches!(question, Question::Devices(Provider::Named(_))) {
            self.retire();
        }
        self.probe_answer(reply)
    }

    /// Sends a probe request without waiting. `poll` returns the reply.
    pub(super) fn begin_probe(&mut self, question: &Question) -> Result<(), Error> {
        let may_wake_devices =
            matches!(question, Question::Devices(_)) || is_for_a_driver(question);
        let limit = if may_wake_devices { DRIVER_LIMIT } else { PROBE_LIMIT };
        self.begin(&Request::Probe(question.clone()), Some(self.scale.of(limit)))?;
        self.unannounced = Some(question.clone());
        Ok(())
    }

    fn announce_a_long_wait(&mut self) {
        if let Some((sent, limit)) = self.deadline
            && let Some(question) =
                self.unannounced.take_if(|_| sent.elapsed() > self.scale.of(ANNOUNCE_AFTER))
        {
            let what = match question {
                Question::Devices(Provider::BuiltIn(vendor)) => {
                    format!("the {vendor} driver to list its devices")
                }
                Question::Devices(provider) => {
                    format!("the provider `{provider}` to list its devices")
                }
                fact => format!("the probe `{fact}`"),
            };
            let limit = humantime::format_duration(limit);
            // Ignore a write error: standard error may be closed.
            let _ = writeln!(io::stderr(), "note: waiting for {what}, for up to {limit}");
        }
    }

    /// Extracts a probe's answer from the reply. Any other reply is an error, and kills the
    /// process.
    pub(super) fn probe_answer(&mut self, reply: Result<Reply, Error>) -> Result<Answer, String> {
        match reply {
            Ok(Reply::Probed(answer)) => answer,
            Ok(_) => Err(self.wrong_reply().to_string()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Sends a request, and waits for the reply, the time limit or a stop signal.
    pub(super) fn call(
        &mut self,
        request: &Request,
        limit: Option<Duration>,
        signals: Option<&Signals>,
    ) -> Result<Reply, Error> {
        self.begin(request, limit).and_then(|()| self.await_reply(signals))
    }

    fn begin(&mut self, request: &Request, limit: Option<Duration>) -> Result<(), Error> {
        self.output.take();
        self.unannounced = None;
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.launch.start(&[]).map_err(|error| self.fail(error.into()))?,
        };
        self.connection.insert(connection).send(request);
        self.deadline = limit.map(|limit| (Instant::now(), limit));
        Ok(())
    }

    fn await_reply(&mut self, signals: Option<&Signals>) -> Result<Reply, Error> {
        loop {
            if let Some(reply) = self.poll()? {
                return Ok(reply);
            }
            signals.into_iter().try_for_each(|signals| self.handle_signal(signals))?;
            let paused =
                self.connection.iter().try_for_each(|connection| connection.pause(signals));
            paused.map_err(|error| self.fail(error.into()))?;
        }
    }

    fn handle_signal(&mut self, signals: &Signals) -> Result<(), Error> {
        match signals.take() {
            None => {}
            Some(Signal::Stop(name)) => {
                let grace =
                    self.grace.take().ok_or_else(|| self.fail(ErrorCause::Interrupted(name)))?;
                self.deadline = Some((Instant::now(), grace));
            }
            Some(Signal::Suspend) => {
                let process = self.connection.as_ref().and_then(|it| it.process.as_ref());
                let start = Instant::now();
                process.inspect(|process| process.pause());
                signals.suspend();
                process.inspect(|process| process.resume());
                self.deadline.iter_mut().for_each(|(sent, _)| *sent += start.elapsed());
            }
        }
        Ok(())
    }

    /// Returns the reply if it has arrived, without waiting. After an error the process is gone.
    pub(super) fn poll(&mut self) -> Result<Option<Reply>, Error> {
        self.announce_a_long_wait();
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let cause = match connection.poll(|bytes| self.output.push(bytes)) {
            Ok(Some(WorkerEvent::Reply(Reply::Ready { .. }))) => return self.poll(),

            Ok(Some(WorkerEvent::Reply(Reply::Starved(why)))) => io::Error::other(why).into(),
            Ok(Some(WorkerEvent::Reply(reply))) => {
                self.deadline = None;
                return Ok(Some(reply));
            }
            Ok(Some(WorkerEvent::Ended(status))) => ErrorCause::Ended(status),
            Ok(None) => match self.deadline {
                Some((sent, limit)) if sent.elapsed() > limit => ErrorCause::Hung(limit),
                _ => return Ok(None),
            },
            Err(error) => error.into(),
        };
        Err(self.fail(cause))
    }

    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        self.connection.as_ref().map_or([None; 2], Connection::pipes)
    }

    pub(super) fn wrong_reply(&mut self) -> Error {
        self.fail(ErrorCause::WrongReply)
    }

    fn fail(&mut self, cause: ErrorCause) -> Error {
        self.kill();
        Error { cause, output: self.output.take() }
    }

    pub(super) fn kill(&mut self) {
        (self.connection, self.deadline) = (None, None);
    }

    /// Asks the process to exit, which frees whatever it holds. Returns an error if the exit fails
    /// or takes too long.
    pub(super) fn dismiss(
        &mut self,
        limit: Duration,
        signals: Option<&Signals>,
    ) -> Result<(), Error> {
        if self.connection.is_none() {
            return Ok(());
        }
        match self.call(&Request::Exit, Some(self.scale.of(limit)), signals) {
            Err(Error { cause: ErrorCause::Ended(status), .. }) if status.success() => Ok(()),
            ended => ended.map(drop),
        }
    }

    /// Asks the process to exit, and ignores how it ends: the answers that it has given remain
    /// valid.
    pub(super) fn retire(&mut self) {
        let _ = self.dismiss(EXIT_LIMIT, None);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.retire();
    }
}

/// Formats an error message, followed by the process's output if there is any.
pub fn with_output(cause: impl std::fmt::Display, output: &str) -> String {
    match output.trim() {
        "" => cause.to_string(),
        output => format!("{cause}. Its output:\n{output}"),
    }
}
