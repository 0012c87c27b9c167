//! `--isolation none`, and any run under a debugger: the worker is this process's main thread, and
//! the supervisor a second thread. Where the environment must change, the process replaces itself
//! and hands on the results so far.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::hooks::Handover;
use super::launcher::Launched;
use super::ledger::History;
use crate::environment::Changes;
use crate::{json, sys, worker};

/// Names the file that one process leaves for the next.
const RESUME: &str = "HWTEST_RESUME";

type Errand = Box<dyn FnOnce() + Send>;

/// What a process hands to the one that replaces it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Resume {
    /// How the new process's environment differs from the one that the user gave.
    started_with: Changes,
    replaced: Vec<(String, Option<OsString>)>,
    pub(crate) history: History,
    pub(crate) hooks: Option<Handover>,
    pub(crate) seed: Option<u64>,
    pub(crate) seconds: f64,
}

impl Resume {
    pub(crate) fn new(
        history: History,
        hooks: Handover,
        seed: Option<u64>,
        elapsed: Duration,
    ) -> Self {
        Self {
            history,
            hooks: Some(hooks),
            seed,
            seconds: elapsed.as_secs_f64(),
            ..Self::default()
        }
    }

    pub(crate) fn started_with(&self) -> Changes {
        self.started_with.clone()
    }

    /// Also puts the user's environment back, so that this process plans as the first one did.
    pub(crate) fn take() -> io::Result<Option<Self>> {
        let Some(path) = std::env::var_os(RESUME) else { return Ok(None) };
        let resume: Self = json::read(&path)?;
        fs::remove_file(path)?;
        sys::set_variable(RESUME.as_ref(), None);
        for (name, value) in &resume.replaced {
            sys::set_variable(name.as_ref(), value.as_deref());
        }
        Ok(Some(resume))
    }
}

pub(crate) struct Here {
    main_thread: Sender<Errand>,
    /// The environment and the directory that the user gave.
    original: Vec<(OsString, OsString)>,
    directory: std::path::PathBuf,
    started_with: Changes,
    /// The real standard output and error.
    stdio: (File, File),
    capture: bool,
    output: Option<PipeReader>,
    /// Whether a test has run in this process.
    pub(super) used: bool,
}

impl Here {
    /// Runs `supervise` on a second thread, and its workers on this one. Returns only if it panics.
    pub(crate) fn host(
        started_with: Changes,
        capture: bool,
        supervise: impl FnOnce(Self) -> u8 + Send + 'static,
    ) -> io::Result<()> {
        let (main_thread, errands) = mpsc::channel::<Errand>();
        let here = Self {
            main_thread,
            original: std::env::vars_os().collect(),
            directory: std::env::current_dir()?,
            started_with,
            stdio: (sys::copy_of_stdout()?, sys::copy_of_stderr()?),
            capture,
            output: None,
            used: false,
        };
        // The supervisor ends the process itself, as the main thread may be stuck in a test.
        std::thread::Builder::new().name("hwtest".into()).spawn(move || {
            let _open = here.main_thread.clone();
            let code = supervise(here);
            sys::allow_exit();
            std::process::exit(code.into())
        })?;
        errands.into_iter().for_each(|errand| errand());
        sys::allow_exit();
        Ok(())
    }

    fn original(&self, name: &str) -> Option<&OsStr> {
        self.original.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    pub(super) fn launch(&mut self, ours: &Changes, users: &Changes) -> io::Result<Launched> {
        let differs =
            |&(name, value): &(&str, Option<&str>)| self.original(name) != value.map(OsStr::new);
        let wanted: Changes = users.iter().filter(differs).collect();
        if wanted != self.started_with {
            return Ok(Launched::Elsewhere(wanted));
        }
        for (name, value) in ours.iter().chain(users.iter()) {
            sys::set_variable(name.as_ref(), value.map(OsStr::new));
        }
        if !std::mem::replace(&mut self.used, true) {
            sys::forbid_exit(self.stdio.1.try_clone()?);
            if self.capture {
                let (reader, writer) = io::pipe()?;
                sys::redirect_stdio(&writer)?;
                self.output = Some(reader);
            }
        }
        let (their_requests, requests) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        let link = worker::Link::new(sys::into_file(their_requests), sys::into_file(their_replies));
        self.main_thread
            .send(Box::new(|| {
                worker::serve(link);
            }))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        let output = self.output.as_ref().map(PipeReader::try_clone).transpose()?;
        Ok(Launched::Worker(Connection::over(requests, replies, output)))
    }

    /// Replaces this process by one that starts with `wanted`. Returns only on failure.
    pub(crate) fn replace(
        self,
        wanted: Changes,
        mut resume: Resume,
    ) -> io::Result<std::convert::Infallible> {
        let mut command = sys::own_program()?;
        command.args(std::env::args_os().skip(1)).current_dir(&self.directory);
        command.env_clear().envs(self.original.iter().cloned());
        wanted.apply_to(&mut command);
        resume.replaced = wanted
            .iter()
            .map(|(name, _)| (name.to_owned(), self.original(name).map(Into::into)))
            .collect();
        resume.started_with = wanted;
        let file = tempfile::Builder::new().prefix("hwtest-resume-").tempfile()?;
        json::write(&file, &resume)?;
        command.env(RESUME, file.path()).stdout(self.stdio.0).stderr(self.stdio.1);

        // Debuggers follow an `exec` best from the main thread.
        let (failed, failure) = mpsc::channel();
        let errand = move || drop(failed.send(sys::replace_process(&mut command)));
        self.main_thread.send(Box::new(errand)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Err(failure.recv().unwrap_or(io::ErrorKind::BrokenPipe.into()))
    }
}
