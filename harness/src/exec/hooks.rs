//! A run's set-up and teardown. They share one helper, which lives through the run, so a server
//! that set-up starts is there for the tests.

use std::fs::File;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::connection::{Connection, lifeline};
use super::fixture;
use super::helper::{Helper, with_output};
use crate::environment::{self, Changes};
use crate::plan::Plan;
use crate::protocol::{Reply, Request};
use crate::registry::{Hook, SETUPS, TEARDOWNS};
use crate::settings::Settings;
use crate::sys::{self, Signals};

pub(crate) struct Hooks {
    helper: Helper,
    limit: Option<Duration>,
    /// The helper's lifeline, if an earlier image of this process made it.
    lifeline: Option<File>,
    needs_teardown: bool,
    /// The variables for the tests.
    pub(crate) exports: Changes,
    /// Why the set-up failed, if it did.
    pub(crate) failure: Option<String>,
}

/// What the next image of this process needs to keep the set-up that this one did.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    exports: Changes,
    pipes: Vec<String>,
}

/// The positions of `hooks`, in the order of the source.
pub(super) fn in_order(hooks: &[&Hook]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..hooks.len()).collect();
    order.sort_unstable_by_key(|&position| hooks[position].place);
    order
}

impl Hooks {
    /// Runs the set-up, unless no test will run, or it has been run for us.
    pub(crate) fn begin(
        plan: &Plan,
        settings: &Settings,
        signals: &Signals,
        earlier: Option<Handover>,
    ) -> io::Result<Self> {
        let mut helper = Helper::new(settings);
        helper.capture = super::Launcher::captures(settings);
        let ctest_state = settings.flags.ctest_state.as_deref();
        let mut hooks = Self {
            helper,
            limit: settings.timeout(None),
            lifeline: None,
            needs_teardown: ctest_state.is_none() && !plan.groups.is_empty(),
            exports: Changes::default(),
            failure: None,
        };
        match (earlier, ctest_state) {
            (Some(handover), _) => hooks.take_over(handover)?,
            (None, Some(state)) => {
                hooks.exports = fixture::exports(state).map_err(io::Error::other)?
            }
            (None, None) if hooks.needs_teardown => hooks.failure = hooks.set_up(signals).err(),
            (None, None) => {}
        }
        // Nobody reads the helper's output while the tests run.
        if let Some(Err(error)) = hooks.helper.connection.as_mut().map(Connection::ignore_output) {
            hooks
                .failure
                .get_or_insert(format!("the run's set-up cannot be kept running: {error}"));
        }
        Ok(hooks)
    }

    /// Keeps the helper's pipes open across an `exec`.
    pub(crate) fn hand_over(&self) -> io::Result<Handover> {
        let mut handles = Vec::new();
        if let Some(pipes) = self.helper.connection.as_ref().and_then(Connection::handles) {
            handles.push(match &self.lifeline {
                Some(file) => sys::handle(file),
                None => sys::handle(&lifeline()?.1),
            });
            handles.extend(pipes);
        }
        handles.iter().try_for_each(|&handle| sys::keep_across_exec(handle, true))?;
        Ok(Handover {
            exports: self.exports.clone(),
            pipes: handles.into_iter().map(sys::token).collect(),
        })
    }

    fn take_over(&mut self, Handover { exports, pipes }: Handover) -> io::Result<()> {
        let files = pipes.iter().map(|token| sys::adopt(token)).collect::<io::Result<Vec<_>>>()?;
        let mut files = files.into_iter();
        self.lifeline = files.next();
        self.helper.connection = Connection::adopt(files);
        self.exports = exports;
        Ok(())
    }

    /// Stops at the first failure.
    fn set_up(&mut self, signals: &Signals) -> Result<(), String> {
        for position in in_order(&SETUPS) {
            self.call(&Request::Setup(position), signals)
                .map_err(|cause| failure("set-up", SETUPS[position], &cause))?;
        }
        Ok(())
    }

    /// Runs every teardown, last first, and gives their failures.
    pub(crate) fn tear_down(mut self, signals: &Signals) -> Vec<String> {
        if !self.needs_teardown {
            return Vec::new();
        }
        self.helper.env.extend(self.exports.iter());
        let run = |position: usize| {
            let result = self.call(&Request::Teardown(position), signals);
            result.err().map(|cause| failure("teardown", TEARDOWNS[position], &cause))
        };
        in_order(&TEARDOWNS).into_iter().rev().filter_map(run).collect()
    }

    fn call(&mut self, request: &Request, signals: &Signals) -> Result<(), String> {
        let (Reply::Hooked(result), output) =
            self.helper.call(request, self.limit, Some(signals))?
        else {
            unreachable!("a hook is answered with its result");
        };
        for (name, value) in result.map_err(|error| with_output(error, &output))? {
            if !environment::is_valid(&name, &value) {
                return Err(format!("it exports {name:?}, which the environment cannot hold"));
            }
            self.exports.set(&name, value);
        }
        Ok(())
    }
}

pub(super) fn failure(kind: &str, hook: &Hook, cause: &str) -> String {
    format!("the run's {kind} `{}` at {} failed: {cause}", hook.name, hook.place)
}
