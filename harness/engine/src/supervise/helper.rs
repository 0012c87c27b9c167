//! A worker for the user's code that is not a test: probes, lists of cases, set-up and teardown.
//! Any of them may crash or hang it.

use std::io::{self, PipeReader, Write};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::Launch;
use super::connection::{Connection, News};
use crate::capture::Capture;
use crate::machine::vendor::is_for_a_driver;
use crate::model::{Cases, Manifest, Scale};
use crate::protocol::{Answer, Provider, Question, Reply, Request};
use crate::sys::{self, Signal, Signals};

const PROBE_LIMIT: Duration = Duration::from_secs(15);
/// Without persistence mode, each GPU of a node can take three seconds to wake.
const DRIVER_LIMIT: Duration = Duration::from_secs(90);
/// After this long, the user is told what the run waits for.
const PATIENCE: Duration = Duration::from_secs(3);
const CASES_LIMIT: Duration = Duration::from_secs(60);
/// Enough to write a coverage profile.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// Its process starts with the first request, and again after one that ended it.
pub(crate) struct Helper {
    pub(super) launch: Launch,
    scale: Scale,
    connection: Option<Connection>,
    /// Since the last request.
    pub(super) output: Capture,
    /// When the open request was sent, and its limit.
    deadline: Option<(Instant, Duration)>,
    /// The open probe, until the user has been told of it.
    unannounced: Option<Question>,
    /// If set, the next signal to stop leaves the open request this long, and does not end it.
    pub(super) grace: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", with_output(cause, output))]
pub(crate) struct Error {
    cause: Cause,
    output: String,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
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

    pub(crate) fn probe(&mut self, question: &Question) -> Result<Answer, String> {
        let reply = self.begin_probe(question).and_then(|()| self.await_reply(None));
        // It has most likely opened the devices, and holds no lease.
        if matches!(question, Question::Devices(Provider::Named(_))) {
            self.retire();
        }
        self.answer_in(reply)
    }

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
                self.unannounced.take_if(|_| sent.elapsed() > self.scale.of(PATIENCE))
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
            // Nobody may be reading.
            let _ = writeln!(io::stderr(), "note: waiting for {what}, for up to {limit}");
        }
    }

    pub(super) fn answer_in(&mut self, reply: Result<Reply, Error>) -> Result<Answer, String> {
        match reply {
            Ok(Reply::Probed(answer)) => answer,
            Ok(_) => Err(self.wrong_reply().to_string()),
            Err(error) => Err(error.to_string()),
        }
    }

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
            signals.into_iter().try_for_each(|signals| self.obey(signals))?;
            let paused =
                self.connection.iter().try_for_each(|connection| connection.pause(signals));
            paused.map_err(|error| self.fail(error.into()))?;
        }
    }

    fn obey(&mut self, signals: &Signals) -> Result<(), Error> {
        match signals.take() {
            None => {}
            Some(Signal::Stop(name)) => {
                let grace = self.grace.take().ok_or_else(|| self.fail(Cause::Interrupted(name)))?;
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

    /// Gives the reply if it has come, and does not wait. After an error the process is gone.
    pub(super) fn poll(&mut self) -> Result<Option<Reply>, Error> {
        self.announce_a_long_wait();
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let cause = match connection.poll(|bytes| self.output.push(bytes)) {
            Ok(Some(News::Reply(Reply::Ready { .. }))) => return self.poll(),

            Ok(Some(News::Reply(Reply::Starved(why)))) => io::Error::other(why).into(),
            Ok(Some(News::Reply(reply))) => {
                self.deadline = None;
                return Ok(Some(reply));
            }
            Ok(Some(News::Ended(status))) => Cause::Ended(status),
            Ok(None) => match self.deadline {
                Some((sent, limit)) if sent.elapsed() > limit => Cause::Hung(limit),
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
        self.fail(Cause::WrongReply)
    }

    fn fail(&mut self, cause: Cause) -> Error {
        self.kill();
        Error { cause, output: self.output.take() }
    }

    pub(super) fn kill(&mut self) {
        (self.connection, self.deadline) = (None, None);
    }

    /// Ends the process, with whatever it holds. It is an error if its exit fails, or takes too long.
    pub(super) fn dismiss(
        &mut self,
        limit: Duration,
        signals: Option<&Signals>,
    ) -> Result<(), Error> {
        if self.connection.is_none() {
            return Ok(());
        }
        match self.call(&Request::Exit, Some(self.scale.of(limit)), signals) {
            Err(Error { cause: Cause::Ended(status), .. }) if status.success() => Ok(()),
            ended => ended.map(drop),
        }
    }

    /// Its answers are in, and stand however it ends.
    pub(super) fn retire(&mut self) {
        let _ = self.dismiss(EXIT_LIMIT, None);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.retire();
    }
}

pub fn with_output(cause: impl std::fmt::Display, output: &str) -> String {
    match output.trim() {
        "" => cause.to_string(),
        output => format!("{cause}. Its output:\n{output}"),
    }
}
