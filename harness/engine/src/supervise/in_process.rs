//! Runs tests in the host, the process that the user started, for `--isolation none` and under a
//! debugger. The host's main thread serves as the worker. If the first test needs a different
//! environment, the host restarts itself once, before any test has run.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::connection::{Connection, WorkerEvent};
use super::locks::Locks;
use super::{Launch, results};
use crate::environment::{Changes, variable};
use crate::machine::test_env;
use crate::model::{Device, Stage};
use crate::plan::Plan;
use crate::protocol::host::{self, Entry, Host, Pipes};
use crate::protocol::{Reply, Request};
use crate::schedule::Step;
use crate::{json, sys};

/// The state that the host passes to itself, in an environment variable, when it restarts.
#[derive(Default, Serialize, Deserialize)]
pub struct RestartState {
    /// How the restarted host's environment differs from the user's.
    started_with: Changes,
    /// The user's values of the variables in `started_with`.
    replaced: Vec<(String, Option<OsString>)>,
    /// The devices that the visibility mask in `started_with` shows.
    devices: Vec<Device>,
    pub shuffle_seed: Option<u64>,
    /// The original command-line arguments, if they are hidden from the tests. A test may parse its
    /// process's arguments as if they were libtest's.
    pub arguments: Option<Vec<OsString>>,
}

impl RestartState {
    const VARIABLE: &str = "HWTEST_RESTARTED";

    /// Reads the state that was passed to this process, if it is a restarted host. Also restores
    /// the user's environment, so that this process makes the same plan as the first one.
    pub fn take() -> io::Result<Option<Self>> {
        let Some(text) = variable(Self::VARIABLE) else { return Ok(None) };
        let restart: Self = json::parse(&text)?;
        let replaced = restart.replaced.iter().map(|(name, value)| (&**name, value.as_ref()));
        sys::change_environment(replaced.chain([(Self::VARIABLE, None)]));
        Ok(Some(restart))
    }

    /// Works out the environment that the host must start with to run the plan's first test.
    pub(crate) fn for_first_test(
        plan: &Plan,
        suite_env: &Changes,
        arguments: Option<Vec<OsString>>,
    ) -> Self {
        let Some(Step::Start { group, pools, .. }) = results::scheduler(plan, 1).next() else {
            return Self::default();
        };
        let needs = &plan.groups[group];
        let devices = Locks::new().likely_devices(needs, &pools);
        let test_env =
            test_env(&needs.env.edits(&devices), &devices, |name| suite_env.lookup(name));
        let started_with = difference(suite_env, &test_env, |name| std::env::var_os(name));
        let replaced =
            started_with.iter().map(|(name, _)| (name.into(), std::env::var_os(name))).collect();
        Self {
            started_with,
            replaced,
            devices,
            shuffle_seed: plan.selection.shuffle_seed,
            arguments,
        }
    }

    pub(crate) fn is_needed(&self) -> bool {
        !self.started_with.is_empty() || self.arguments.is_some()
    }

    /// Restarts the host with this state. Returns only on failure.
    pub fn exec(&self, host: &dyn Host) -> io::Result<()> {
        let mut env = self.started_with.clone();
        env.set(Self::VARIABLE, json::text(self)?);
        Err(host.restart(host::Restart { env, keeps_arguments: self.arguments.is_none() }))
    }

    /// Restricts each group that can run on the host's visible devices to exactly those devices.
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

/// Returns the suite's environment changes followed by the test's, without those that `original`
/// already satisfies.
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

/// The host's main thread, which serves as one worker after another.
pub(crate) struct InProcess {
    pipes: Pipes,
    /// The environment that the user gave.
    original: Arc<[(OsString, OsString)]>,
    started_with: Changes,
    /// Whether a test that calls `exit` may end the run with its own exit code.
    may_exit: bool,
    /// Set once a test has ended without unwinding, after which the host can run no other test.
    pub(super) is_stuck: bool,
    /// Set once a test has skipped in the host, which may have poisoned a lock.
    pub(super) has_skipped: bool,
}

impl InProcess {
    /// Borrows the host's main thread as a worker, and runs `supervise` meanwhile. The host then
    /// exits with the code that `supervise` returns, even if its main thread is stuck in a test.
    pub(crate) fn borrow(
        host: &dyn Host,
        RestartState { started_with, .. }: RestartState,
        may_exit: bool,
        supervise: impl FnOnce(Self) -> u8 + Send,
    ) -> io::Result<u8> {
        let original = std::env::vars_os().collect();
        host.lend_main_thread(Box::new(move |pipes| {
            supervise(Self {
                pipes,
                original,
                started_with,
                may_exit,
                is_stuck: false,
                has_skipped: false,
            })
        }))
    }

    /// Pins `launch` to the original environment and working directory, so that changes made by
    /// tests in the host do not leak into other processes.
    pub(crate) fn shield(&self, launch: &mut Launch) {
        launch.base_env = Some(Arc::clone(&self.original));
        launch.directory = std::env::current_dir().ok();
    }

    /// Whether the host can run a test that needs these environment changes: it must have started
    /// with them, and must not be stuck.
    pub(super) fn suits(&self, suite: &Changes, test: &Changes) -> bool {
        let original = |name: &str| {
            self.original.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
        };
        difference(suite, test, original) == self.started_with && !self.is_stuck
    }

    /// Makes the host's main thread a worker with this environment, and returns the connection to
    /// it.
    pub(super) fn start(&self, mut env: Changes, captures: bool) -> io::Result<Connection> {
        let Pipes { requests, replies, output } = &self.pipes;
        let output = captures.then(|| output.try_clone()).transpose()?;
        let mut connection =
            Connection::new(requests.try_clone()?, replies.try_clone()?, output, None, None)?;
        env.remove(RestartState::VARIABLE);
        connection.queue(&Request::Enter(Entry { env, captures, may_exit: self.may_exit }));
        Ok(connection)
    }

    /// Returns a function that runs a set-up or teardown hook in the host. The function takes the
    /// hook's position in the manifest, and returns the variables that the hook exports.
    pub(crate) fn hook_runner(
        &self,
        env: Changes,
    ) -> io::Result<impl FnMut(Stage, usize) -> Result<Changes, String>> {
        let mut connection = self.start(env, false)?;
        Ok(move |stage, position| {
            connection.send(&Request::Hook(stage, position));
            loop {
                match connection.poll(|_| ()).map_err(|error| error.to_string())? {
                    Some(WorkerEvent::Reply(Reply::Hooked(result))) => return result,
                    Some(_) => {}
                    None => connection.pause(None).map_err(|error| error.to_string())?,
                }
            }
        })
    }
}
