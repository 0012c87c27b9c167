//! `--isolation none`, and any run under a debugger: the worker is this process's main thread, and
//! the supervisor a second thread. If the first test needs another environment, the process replaces
//! itself once, before anything has run.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::locks::Locks;
use super::{Launch, results};
use crate::environment::{Changes, variable};
use crate::machine::test_env;
use crate::model::{Binary, Device};
use crate::options::{RunOptions, Single};
use crate::plan::Plan;
use crate::schedule::Step;
use crate::worker::{self, Link};
use crate::{json, program, sys};

/// What the process that replaced itself has left for this one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Restart {
    /// How our environment at the start differed from the one that the user gave.
    started_with: Changes,
    replaced: Vec<(String, Option<OsString>)>,
    /// Those that the mask in `started_with` shows.
    devices: Vec<Device>,
    pub(crate) seed: Option<u64>,
    /// Set if they are kept from the tests, which may parse their own as libtest's.
    pub(crate) arguments: Option<Vec<OsString>>,
}

impl Restart {
    const VARIABLE: &str = "HWTEST_RESTARTED";

    /// Also puts the user's environment back, so that this process plans as the first one did.
    pub(crate) fn take() -> io::Result<Option<Self>> {
        let Some(text) = variable(Self::VARIABLE) else { return Ok(None) };
        let restart: Self = json::parse(&text)?;
        let replaced = restart.replaced.iter().map(|(name, value)| (&**name, value.as_ref()));
        sys::change_environment(replaced.chain([(Self::VARIABLE, None)]));
        Ok(Some(restart))
    }

    /// What this process must have started with to run the plan's first test.
    pub(crate) fn for_first_test(plan: &Plan, options: &RunOptions, suite_env: &Changes) -> Self {
        let Some(Step::Start { group, pools, .. }) = results::scheduler(plan, 1).next() else {
            return Self::default();
        };
        let needs = &plan.groups[group];
        let devices = Locks::new().likely_devices(needs, &pools);
        let test_env = test_env(&needs.env, &devices, |name| suite_env.lookup(name));
        let started_with = difference(suite_env, &test_env, |name| std::env::var_os(name));
        let replaced =
            started_with.iter().map(|(name, _)| (name.into(), std::env::var_os(name))).collect();
        // A debugger is better off without an `exec`.
        let hides = options.has_own_flags && options.single != Some(Single::Debugger);
        let arguments = hides.then(|| std::env::args_os().skip(1).collect());
        Self { started_with, replaced, devices, seed: plan.selection.seed, arguments }
    }

    pub(crate) fn is_needed(&self) -> bool {
        !self.started_with.is_empty() || self.arguments.is_some()
    }

    /// Replaces this process.
    pub(crate) fn exec(&self) -> io::Result<Infallible> {
        let mut words = program::command()?;
        words.extend(std::env::args_os().skip(1).filter(|_| self.arguments.is_none()));
        let mut command = Command::new(&words[0]);
        self.started_with.apply_to(command.args(&words[1..]));
        Err(sys::replace_process(command.env(Self::VARIABLE, json::text(self)?)))
    }

    /// Keeps the tests that can run under our mask to the devices that it shows.
    pub(crate) fn pin_devices(&self, plan: &mut Plan) {
        for need in plan.groups.iter_mut().filter_map(|needs| needs.devices.as_mut()) {
            let has_ours =
                |pool: &Vec<Device>| self.devices.iter().all(|device| pool.contains(device));
            if need.count == self.devices.len() && need.pools.iter().any(has_ours) {
                need.pools = vec![self.devices.clone()];
            }
        }
    }
}

/// The changes of the suite, then those of a test, less those that change nothing in `original`.
fn difference(
    suite: &Changes,
    test: &Changes,
    original: impl Fn(&str) -> Option<OsString>,
) -> Changes {
    let wanted: Changes = suite.iter().chain(test.iter()).collect();
    wanted
        .iter()
        .filter(|&(name, value)| original(name).as_deref() != value.map(OsStr::new))
        .collect()
}

pub(crate) struct InProcess {
    main_thread: Sender<Arc<Link>>,
    /// The environment that the user gave.
    original: Arc<[(OsString, OsString)]>,
    started_with: Changes,
    /// The real standard error, until the first test runs.
    stderr: Option<File>,
    output: Option<PipeReader>,
    /// Whether a test's `exit` is the run's.
    may_exit: bool,
}

impl InProcess {
    /// Runs `supervise` on a second thread, and its workers on this one. The code that it gives ends
    /// the process, as this thread may be stuck in a test. Returns only if it panics.
    pub(crate) fn host(
        restart: Restart,
        may_exit: bool,
        supervise: impl FnOnce(Self) -> u8 + Send,
    ) -> io::Result<()> {
        let (main_thread, links) = mpsc::channel();
        let host = Self {
            main_thread,
            original: std::env::vars_os().collect(),
            started_with: restart.started_with,
            stderr: Some(sys::copy_of_stderr()?),
            may_exit,
            output: None,
        };
        let (stdout, stderr) = (sys::copy_of_stdout()?, sys::copy_of_stderr()?);
        std::thread::scope(|scope| {
            let supervisor = std::thread::Builder::new().name("hwtest".into()).spawn_scoped(
                scope,
                move || {
                    let _open = host.main_thread.clone();
                    let code = supervise(host);
                    // Exit handlers may print, and nothing reads the captured output any more.
                    let _ = sys::redirect_stdio(sys::handle(&stdout), sys::handle(&stderr));
                    sys::allow_exit();
                    std::process::exit(code.into())
                },
            )?;
            // This supervisor has the manifest, and never asks for it.
            links.into_iter().for_each(|link| worker::serve(link, Binary::default));
            sys::allow_exit();
            // The panic has printed its message.
            let _: Result<Infallible, _> = supervisor.join();
            Ok(())
        })
    }

    /// Keeps what tests do to this process's environment and directory from other processes.
    pub(crate) fn shield(&self, launch: &mut Launch) {
        launch.base_env = Some(Arc::clone(&self.original));
        launch.directory = std::env::current_dir().ok();
    }

    /// Whether this process started with what such a test needs.
    pub(super) fn suits(&self, suite: &Changes, test: &Changes) -> bool {
        let original = |name: &str| {
            self.original.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
        };
        difference(suite, test, original) == self.started_with && !worker::context::is_stuck()
    }

    pub(super) fn start(&mut self, launch: &Launch) -> io::Result<Connection> {
        sys::change_environment(launch.env.iter());
        if let Some(stderr) = self.stderr.take() {
            if !self.may_exit {
                sys::forbid_exit(stderr);
            }
            if launch.capture {
                let (reader, writer) = io::pipe()?;
                sys::redirect_stdio(sys::handle(&writer), sys::handle(&writer))?;
                self.output = Some(reader);
            }
        }
        let (their_requests, requests) = io::pipe()?;
        let (replies, their_replies) = io::pipe()?;
        let link = Link::open(sys::into_file(their_requests), sys::into_file(their_replies), true)?;
        self.main_thread.send(link).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let output = self.output.as_ref().map(PipeReader::try_clone).transpose()?;
        Connection::new(requests, replies, output, None, None)
    }
}
